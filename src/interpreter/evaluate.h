#pragma once

#include <span>
#include <vector>

#include "values/value.h"

namespace rushlight::runtime {

/// Runs one constant, operator or `py::` node of `module` on `inputs`, effects included, and gives one
/// value for each output. Throws what values/error.h lists, at the node's location.
std::vector<Value> evaluate(const ir::Module& module, const ir::Node& node, std::span<const Value> inputs);

}  // namespace rushlight::runtime
