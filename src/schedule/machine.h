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
  /// What a kernel's temporaries may take of a thread's stack, and what one row of a nest may.
  int64_t stack_bytes = 0;
  int64_t row_stack_bytes = 0;
  /// Whether a multiply-add takes a factor from any lane of a register, so that one load serves several
  /// terms.
  bool multiplies_by_lane = false;
  /// Whether it multiplies pairs of bfloat16, and adds both products to a float.
  bool has_bfloat16_dots = false;
  /// Whether it sums the products of narrow ints in one instruction, which needs no spare registers.
  bool has_fused_dots = false;
  /// Whether that is only for bytes.
  bool lacks_pair_dots = false;
  /// Whether a tile gains from having several of its terms written out in each turn.
  bool unrolls_terms = true;
  /// If not 0, frozen weights are packed in panels this wide whatever the vectors, so that one copy of them
  /// serves all the machines that agree on it.
  int shared_panel_bytes = 0;
  /// Whether a convolution may take fewer multiplications, at the price of some rounding.
  bool allows_winograd = true;
  /// Of a GPU, which has teams of threads in place of vectors: the threads of each block. Its stack and its
  /// workspace are a block's shared memory.
  int block_threads = 0;

  bool is_gpu() const { return block_threads > 0; }

  /// Narrower elements take as many lanes as floats do, so that they mix with them.
  int lanes_for(primitives::Element element) const { return vector_bytes / std::max(4, info(element).bytes); }
};

}  // namespace rushlight::schedule
