#pragma once

#include <optional>
#include <vector>

#include "primitives/node.h"

// Places in tensors, as polynomials. A variable is the id of a scalar node, or is negative: a loop's index.

namespace rushlight::schedule {

using primitives::Node;
using primitives::Polynomial;
using Index = std::vector<Polynomial>;

/// The first of each run of loop variables, which count down from there.
namespace variables {
inline constexpr int kKept = -1;
inline constexpr int kFolded = -101;
/// A block of a total, and a stretch of a long sum.
inline constexpr int kBlock = -201;
inline constexpr int kStretch = -202;
// Of a product.
inline constexpr int kRow = -1;
inline constexpr int kColumn = -2;
inline constexpr int kTerm = -3;
inline constexpr int kTask = -4;
inline constexpr int kBatch = -11;
/// Stands for any index that comes out of a tensor.
inline constexpr int kUnknown = -999;
/// For what the writer of loops computes on the way.
inline constexpr int kNamed = -1000;
}  // namespace variables

/// An index tensor that only counts stays a polynomial, so that whole rows are moved at once.
std::optional<Polynomial> counting_index(const Node& node, const Index& index);
/// An operand may be a scalar.
Index index_for(const Node& operand, const Index& index);
Index map_index(const primitives::IndexMap& map, const Index& index);
Polynomial row_major_offset(const primitives::Shape& shape, const Index& index);
/// Whether these strides are those of a contiguous tensor.
bool is_row_major(const primitives::Shape& shape, const primitives::Nodes& strides);

/// The sizes of the matrices in its last two dimensions.
inline Node* rows_of(const Node& node) { return node.shape[node.rank() - 2]; }
inline Node* columns_of(const Node& node) { return node.shape.back(); }
Index matrix_index(Index batch, const Polynomial& row, const Polynomial& column);

}  // namespace rushlight::schedule
