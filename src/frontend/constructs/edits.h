#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Changes to the containers that are kept at compile time.

struct Edit {
  /// It may take a key out or move one, or for a deque do more than replace an item.
  bool reshapes = true;
  /// Made again on the same items it does the same: it looks into nothing that can change.
  bool repeatable = false;
};

/// Calls a method of a built-in class on `arguments`, which begin with the container, and journals what it
/// has done, even if it then raises. Null when a token leaked.
Val edit_container(Context& cx, const Val& method, const Arguments& arguments, Edit edit);

}  // namespace rushlight::frontend
