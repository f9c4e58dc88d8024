#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <vector>

#include "lowering/region.h"
#include "values/value.h"

namespace rushlight::runtime::jit {

using lowering::History;

/// Makes copies of tensors. On a GPU they are filled together, since a launch for each would cost more than
/// the region does.
class Copier {
 public:
  /// It may have no elements until `finish`.
  at::Tensor copy_of(const at::Tensor& tensor);
  void finish();

 private:
  struct Batch {
    std::vector<at::Tensor> copies;
    std::vector<at::Tensor> originals;
  };
  std::map<c10::ScalarType, Batch> batches_;
};

/// An input of a region, kept for a backward pass that computes the region again. Meanwhile the tensor may
/// be written through `data` or NumPy, which its version does not show, or be given other memory.
class KeptInput {
 public:
  /// `is_private` says that nothing else can reach a tensor's memory.
  KeptInput(const Value& value, History::Keeping keeping, bool is_private, Copier& copier);

  /// As the forward pass saw it. A tensor that requires grad is a leaf.
  const Value& value() const { return value_; }
  /// Whether it has been changed since, in a way that eager's backward pass may notice. On a GPU, also
  /// whether compiled code may have done so.
  bool has_changed() const;
  /// Whether its bytes may have changed all the same, since they are on a GPU and have not been compared.
  bool is_unchecked() const { return is_copy_ && original_.defined() && !memory_.is_cpu(); }
  /// What it has now and what it had, as dense tensors of one layout.
  std::pair<at::Tensor, at::Tensor> now_and_before() const;
  /// A new leaf with the elements that the forward pass saw. If the input `has_changed`, it has memory of its
  /// own. If not, autograd may save it, and then notices later writes to the input.
  at::Tensor stand_in(bool has_changed) const;
  /// Does to a stand-in what has been done to the input.
  void repeat_change(const at::Tensor& stand_in) const;

 private:
  Value value_;
  // Only for an input that eager may have saved: the tensor, an alias of what it was, and its version then.
  at::Tensor original_;
  at::Tensor memory_;
  int64_t version_ = 0;
  uint32_t hidden_writes_ = 0;
  bool is_copy_ = false;
};

}  // namespace rushlight::runtime::jit
