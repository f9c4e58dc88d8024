#pragma once

#include <span>
#include <string_view>

#include "ir/graph.h"
#include "operators/row.h"

// The table of operators. Ask it for a fact, and not a node for its name.

namespace rushlight::operators {

/// The row of an operator of ATen, named without "aten::". That of a spelling in place is made from the plain
/// operator's. An operator with no row gets one that has no names and promises nothing.
Row row_of(std::string_view name);
/// The same, for "aten::add" or "torchvision::nms".
Row row_of_qualified(std::string_view name);
/// The same, for an operator node or a read of a tensor's attribute. Any other node has no row.
Row row_of(const ir::Node& node);

/// "add" for "aten::add". Empty outside ATen.
std::string_view aten_name(std::string_view qualified);
/// Whether a name, qualified or not, is spelled as one that changes its first argument: `add_` or `__iand__`.
bool is_in_place(std::string_view name);

/// In the order of their files.
std::span<const Row> operator_rows();
std::span<const Row> attribute_rows();

}  // namespace rushlight::operators
