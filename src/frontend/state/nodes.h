#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

using Inputs = std::vector<ir::Value*>;
using Attributes = std::vector<std::pair<std::string, ir::Literal>>;
inline Attributes named(const char* attribute, const std::string& text) {
  return {{attribute, ir::Literal::of_str(text)}};
}

/// Those of a `MakeObject`.
Attributes object_attributes(const std::string& type, std::vector<ir::Literal> fields);

/// A node at the expression being evaluated, counted against the budget. It stands in no region yet.
ir::Node* make_node(Context& cx, ir::Op op, Inputs inputs, ir::Effects effects, Attributes attributes = {});

}  // namespace rushlight::frontend
