#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/value.h"

namespace rushlight::runtime {

/// Runs one constant, operator or `py::` node of `module` on `inputs`, effects included, and gives one
/// value for each output. Throws what runtime/error.h lists, at the node's location.
std::vector<Value> evaluate(const ir::Module& module, const ir::Node& node, std::span<const Value> inputs);

/// Empty for a value that no literal spells: a mutable one, a function, a tuple of some class.
std::optional<ir::Literal> to_literal(const Value& value);

}  // namespace rushlight::runtime
