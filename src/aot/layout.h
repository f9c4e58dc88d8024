#pragma once

#include "aot/interface.h"
#include "aot/kernels.h"
#include "aot/runtime/table.h"

// Where a library keeps things in the host's state and workspace.

namespace rushlight::aot {

/// A variant is not tried while this axis of a variable has outgrown `size`. The variable has room for one
/// call's growth past that, since the size that a kernel stores is known only once it has had its effect.
struct Limit {
  size_t variable = 0;
  size_t axis = 0;
  int64_t size = 0;
};

using Limits = std::map<const Variant*, std::vector<Limit>>;

struct StateLayout {
  /// As in table::Variable.
  struct Place {
    int64_t word = 0;
    int64_t sides[2] = {};
    int64_t room = 0;
  };

  std::vector<Place> variables;
  /// Its first word, or 0 if nothing is random.
  int64_t generator = 0;
  /// With the stamp, which is all that an empty state has.
  int64_t words = 1;
  /// Whether a variable has no bound, and so is in memory from the allocator.
  bool allocates = false;
  Limits limits;

  bool is_empty() const { return words == 1; }
};

/// As in table::Library.
struct Workspace {
  int64_t result_bytes = 0;
  int64_t scratch_bytes = 0;
  int64_t thread_bytes = 0;

  /// Without the threads' parts, and with room to align it.
  int64_t shared_bytes() const { return table::kAlignment + 2 * result_bytes + scratch_bytes; }
};

struct Layout {
  StateLayout state;
  /// Empty unless every size has a bound.
  std::optional<Workspace> workspace;
  /// If it is empty, why.
  std::string lack;
};

/// Bounds each size that a call allocates or stores, over all calls in any order.
Layout lay_out(const Plan& plan, const Interface& interface, const Kernels& kernels,
               const codegen::Target& target);

/// The variable that a kernel writes this output straight into, or -1.
int variable_of(const Variant& variant, int output);

/// How many words a call of the variant has before those that record its outputs, and how many with them.
int own_word_count(const Variant& variant, const Kernels& kernels);
int word_count(const Method& method, const Kernels& kernels);

/// Of a variable's first value.
int64_t first_bytes(const Variable& variable);

}  // namespace rushlight::aot
