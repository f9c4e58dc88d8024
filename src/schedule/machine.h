#pragma once

#include <algorithm>

#include "primitives/primitive.h"

namespace rushlight::schedule {

/// All that a schedule knows of what will run it. A code generator describes its own machines.
struct Machine {
  int vector_bytes = 0;
  int vector_registers = 0;
  /// The least work, in the units of primitives.def, that pays for handing it to another thread.
  int64_t thread_cost = 0;
  /// What stays in the nearest cache, and in the next.
  int64_t first_cache_bytes = 0;
  int64_t second_cache_bytes = 0;
  /// What a kernel's temporaries may take of a thread's stack.
  int64_t stack_bytes = 0;
  /// Whether a convolution may take fewer multiplications, at the price of some rounding.
  bool allows_winograd = true;

  /// Narrower elements take as many lanes as floats do, so that they mix with them.
  int lanes_for(primitives::Element element) const { return vector_bytes / std::max(4, info(element).bytes); }
};

}  // namespace rushlight::schedule
