#pragma once

#include <memory>
#include <set>
#include <string>

#include "ir/module.h"
#include "values/value.h"

// Most tensors of a module keep their sizes, and many their elements. Kernels count on both, and test it on
// each call, until a slot has been seen to change.

namespace rushlight::runtime::jit {

struct SlotChanges {
  /// Those that the module's own code stores to.
  static SlotChanges expected_in(const ir::Module& module);

  /// The slots whose tensors have had other sizes or strides, and other elements.
  std::set<int> resized;
  std::set<int> rewritten;
};

/// A copy of a plain tensor's memory, from its first element to its last. Null unless it is small or seems to
/// be mostly zero, since a kernel has no use for any other.
std::shared_ptr<const std::string> copy_memory(const Value& tensor);
bool has_memory(const Value& tensor, const std::string& copy);

}  // namespace rushlight::runtime::jit
