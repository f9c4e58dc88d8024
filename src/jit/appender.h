#pragma once

#include "jit/team.h"
#include "jit/variants.h"

namespace rushlight::runtime::jit {

/// Finds memory for the results of a region's appends, in one run. A result goes on in the room of the tensor
/// that it extends, where it can. Else that tensor is copied: to a new room if this append keeps growing one
/// tensor, and otherwise to an ordinary tensor.
class Appender {
 public:
  /// Chooses the capacity of each result, and puts it in its word. It changes nothing else, as the kernel's
  /// guards have not been tested yet.
  Appender(Variant& variant, const Found& found, Word* words);

  struct Result {
    Value tensor;
    char* data = nullptr;
  };
  /// The result of an append, with the first part of its elements in place. `share` runs work on threads,
  /// given its grain.
  Result make(int number, c10::IntArrayRef sizes, c10::ScalarType dtype,
              c10::function_ref<void(Work, Word)> share) const;

 private:
  Variant& variant_;
  const Found& found_;
  const Word* words_;
};

}  // namespace rushlight::runtime::jit
