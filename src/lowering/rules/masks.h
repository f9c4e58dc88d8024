#pragma once

#include "lowering/rules/rule.h"

// Operators whose results have sizes that depend on the data. A whole method takes them all in. A region
// takes some, where it can take their sizes as counts: see lowering/counts.h.

namespace rushlight::lowering {

/// Whether all calls of the operator are such.
bool selects_by_data(std::string_view name);
/// Whether a region can take such a call here.
bool selects_by_count(const Tracer& tracer, std::string_view name);
/// Null unless this call is such, and can be taken.
const Rule* selecting_rule(const Tracer& tracer, const Spelling& call);

/// Packed sequences as [steps, batch, ...], and as bools which of the first two indices they have.
struct Unpacked {
  Node* steps = nullptr;
  Node* is_inside = nullptr;
};
Unpacked unpack_steps(Tracer& tracer, Node* data, Node* batch_sizes, Node* steps, Node* batch, Node* fill);

/// A subscript of the tensor, with the positions of each mask's true elements for that mask.
Operand without_masks(Tracer& tracer, const Tensor& tensor, const Operand& index);

}  // namespace rushlight::lowering
