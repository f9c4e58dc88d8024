#pragma once

#include "lowering/rules/rule.h"

// The nested tensors that nn.TransformerEncoder makes of a padded batch in eval mode. A whole method keeps
// one padded, as an opaque operand whose items are the batch and the length of each sequence.

namespace rushlight::lowering {

inline constexpr char kNested[] = "it is not decomposed for nested tensors";

inline bool is_nested(const Operand& operand) { return operand.opaque == kNested; }
/// Whether the operator only makes or takes such tensors.
bool is_for_nested(std::string_view name);
/// Nothing unless the call makes or takes one.
std::optional<Operand> call_on_nested(Tracer& tracer, const Spelling& given);
Operand nested_attribute(Tracer& tracer, const Operand& nested, std::string_view name);

}  // namespace rushlight::lowering
