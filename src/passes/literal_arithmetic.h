#pragma once

#include <optional>
#include <span>

#include "ir/literal.h"
#include "ir/op.h"

namespace rushlight::passes {

/// Python's result of `op` on literals. Empty where Python would raise, and for the cases that are left
/// to the run time, such as powers and strings.
std::optional<ir::Literal> compute(ir::Op op, std::span<const ir::Literal* const> operands);

/// The position that `index` names in a tuple of `size` items.
std::optional<size_t> item_position(const ir::Literal& index, size_t size);

}  // namespace rushlight::passes
