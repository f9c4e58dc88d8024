#pragma once

#include <deque>
#include <map>

#include "aot/plan.h"
#include "aot/weights.h"
#include "codegen/cpu/targets.h"
#include "loops/program.h"

namespace rushlight::aot {

/// A variant, scheduled for one processor.
struct Kernel {
  loops::Program program;
  int processor = 0;
  /// Each word that has a weight's address, and where that is in the Weights.
  std::vector<std::pair<int, int64_t>> weights;
  /// For each slot of its arena, the bytes of the buffers that take turns there. They are in terms of the ids
  /// of the variant's invariants.
  using Slots = std::vector<std::set<primitives::Polynomial>>;
  Slots slots;
  /// Each thread has so many bytes, and these slots.
  int64_t thread_bytes = 0;
  Slots private_slots;
};

struct Kernels {
  std::deque<Kernel> all;
  /// Two places in `all` for each processor. The second has no Winograd, which gives up on some values.
  std::map<const Variant*, std::vector<int>> of;
  /// Whether any is for a processor that has a base.
  bool has_dots = false;
};

/// Adds the weights that they read.
Kernels plan_kernels(const Plan& plan, const codegen::Target& target, bool allows_winograd, Weights& weights);

/// The Output nodes of a variant, by their numbers.
std::map<int, const primitives::Node*> outputs_of(const Variant& variant);

}  // namespace rushlight::aot
