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
/// The dimensions of a contraction's space.
inline constexpr int kSpace = -301;
/// A panel of a product's columns, and a column in it.
inline constexpr int kPanel = -401;
inline constexpr int kLane = -402;
/// The same for the rows of a left operand that is packed.
inline constexpr int kRowPanel = -403;
inline constexpr int kRowInPanel = -404;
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

/// Each dimension's own variable, from `first` down, and 0 for one of size 1.
Index variable_index(const primitives::Shape& shape, int first);
/// The index in `to` of the element at `index` of `from`, if the one shape only merges dimensions of the
/// other.
std::optional<Index> merged_index(const primitives::Shape& from, const primitives::Shape& to,
                                  const Index& index);
/// The index in a View of the element at `index` of its operand, if it only permutes that.
std::optional<Index> permuted_index(const Node& view, const Index& index);
Index with(Index index, int variable, const Polynomial& value);

inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
/// The length of the fewest, most even pieces of at most `most` that cover `count`.
inline int64_t even_piece(int64_t count, int64_t most) { return divide_up(count, divide_up(count, most)); }

}  // namespace rushlight::schedule
