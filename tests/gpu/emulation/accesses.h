// Checks each load and store of a kernel: its bounds, its alignment, and that no other thread races with it.
#pragma once

#include "grid.h"

namespace emulation::accesses {

enum class Kind : uint8_t {
  Read,
  Write,
  Atomic,
  /// A compare-and-swap, whose loop begins with a plain read, and which may span its element's neighbours.
  Swap,
  /// A write that raced and changed nothing, as when all threads store one value.
  Agreed,
};

void begin_grid(const Grid& grid, Range stacks);
void begin_block();
void pass_barrier();
/// Lanes that shuffle have finished their reads, but need not see each other's writes.
void pass_meeting(unsigned warp, unsigned mask, bool orders_writes);

/// Comes before the access.
void check(const void* place, size_t bytes, Kind kind);
/// Judges the last write by what it left. It must come before another thread runs.
void settle();

}  // namespace emulation::accesses
