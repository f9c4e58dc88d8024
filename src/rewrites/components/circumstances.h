#pragma once

#include <functional>
#include <memory>
#include <string>

namespace rushlight::primitives {

/// What the passes may ask of the one who will call the program.
struct Circumstances {
  /// The memory of the Input in this word, from its first element to its last. Null unless the caller can see
  /// to it that every call has the same.
  std::function<std::shared_ptr<const std::string>(int word)> memory_of;
  /// Whether a call that fails a new guard gets another program.
  bool may_guard = false;
  /// The site of the checks that a value is finite, where its product with a zero has been left out.
  int finite_site = 0;
  bool is_for_gpu = false;
};

}  // namespace rushlight::primitives
