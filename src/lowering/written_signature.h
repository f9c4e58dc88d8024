#pragma once

#include "lowering/signature.h"

namespace rushlight::lowering {

/// A signature from text, with one spelling for each parameter of a function and for each slot:
///
///   float32[2,n,m<=512]         a contiguous tensor, whose sizes are numbers or symbols
///   float32[n=100]              with the example for decisions. Else that is the bound, or 64
///   float32[n,3] strides=[1,64] requires_grad
///   float32[2,2]=[1,0,0,0.5]    for a slot, with its elements in row-major order
///   int=3, float=0.5, bool      a number that the kernel takes, with an example if wished
///   None, "text"                constants
///   (int, float32[n])           a tuple, or in square brackets a list
///   (int, int64[k]) -> bool     a function of the host's. A tensor that it takes may be `int64[...]`, of any
///   shape
class WrittenSignature final : public Signature {
 public:
  /// Throws std::invalid_argument, which names the spelling and what is wrong with it.
  WrittenSignature(const ir::Module& module, const ir::Function& function,
                   std::span<const std::string> parameters, std::span<const std::string> slots);

  ValueForm describe(const Source& source, std::span<const int> path) const override;
  std::shared_ptr<const std::string> memory_of(const Source& /*source*/, int slot) const override {
    return slots_.at(slot).memory;
  }

  struct Tree {
    ValueForm form;
    std::vector<Tree> items;
    /// Of a tensor whose elements are given.
    std::shared_ptr<const std::string> memory;
  };
  /// What a spelling is for.
  struct Place {
    std::string name;
    ir::Type type;
  };
  /// One spelling for each place. It throws as the constructor does.
  static std::vector<Tree> read(std::span<const std::string> spellings, std::span<const Place> places);

 private:
  const ir::Function& function_;
  std::vector<Tree> parameters_;
  std::vector<Tree> slots_;
};

}  // namespace rushlight::lowering
