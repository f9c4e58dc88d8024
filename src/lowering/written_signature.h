#pragma once

#include "lowering/signature.h"

namespace rushlight::lowering {

/// A signature from text, with one spelling for each parameter of a function and for each slot:
///
///   float32[2,n=100,m<=512]   a contiguous tensor. A size is a number, or a name for a symbol. That may have
///   an
///                             example to take decisions for, which is 64 or else its bound.
///   float32[n,3] strides=[1,64] requires_grad
///   int=3, float=0.5, bool=True   a number that is an argument of the kernel, with an example if wished
///   None, "text"              constants
///   (int, float32[n])         a tuple, or in square brackets a list
class WrittenSignature final : public Signature {
 public:
  /// Throws std::invalid_argument, which names the spelling and what is wrong with it.
  WrittenSignature(const ir::Module& module, const ir::Function& function,
                   std::span<const std::string> parameters, std::span<const std::string> slots);

  ValueForm describe(const Source& source, std::span<const int> path) const override;

  struct Tree {
    ValueForm form;
    std::vector<Tree> items;
  };

 private:
  const ir::Function& function_;
  std::vector<Tree> parameters_;
  std::vector<Tree> slots_;
};

}  // namespace rushlight::lowering
