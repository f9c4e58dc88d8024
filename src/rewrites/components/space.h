#pragma once

#include "primitives/builder.h"
#include "rewrites/components/partition.h"

// A tensor's indices are cut along each dimension, into cells. Its elements in one cell are a *piece*.

namespace rushlight::primitives::components {

struct Axis {
  Node* size = nullptr;
  /// Null if it is not cut.
  const Partition* partition = nullptr;
  /// It runs over edges, atoms or the like, and so comes first in a piece.
  bool is_rows = false;

  int64_t count() const { return partition != nullptr ? partition->count() : 1; }
};
using Space = std::vector<Axis>;

int64_t count_cells(const Space& space);
/// The number of the cell's part along each axis. Cells are numbered in row-major order.
std::vector<int64_t> coordinates_of(const Space& space, int64_t cell);

struct Cell {
  Cell(Builder& b, const Space& space, int64_t number);

  /// The map from the indices of its piece to what `map` gives for those of the whole tensor.
  IndexMap narrow(Builder& b, const IndexMap& map) const;

  /// For each axis: its part, and its dimension in the piece. That is -1 if the part has one index.
  std::vector<Part> parts;
  std::vector<int> places;
  Shape shape;
};

/// Some elements of one piece.
struct Location {
  int64_t cell = 0;
  Shape shape;
  /// To the indices of the piece.
  IndexMap map;
};

/// Where `map` takes the indices of `shape`. Empty unless that is all in one cell.
std::optional<Location> locate(Builder& b, const Space& space, const Shape& shape, const IndexMap& map);

/// The dimensions that a row of a map moves with.
std::vector<int> dimensions_in(const IndexRow& row);
/// For a map that takes each index of `from` to one of `to`, and reaches them all, the dimension of `from` in
/// each row. Dimensions of `from` may be left out.
std::optional<std::vector<int>> covering_dimensions(const IndexMap& map, const Shape& from, const Shape& to);
/// The dimensions of `from` that make up each of `to`, leaving out those of size 1. Empty unless `to` only
/// merges them.
std::optional<std::vector<std::vector<int>>> merged_dimensions(const Shape& from, const Shape& to);
/// For an index of a gather or a scatter that is an affine function of the place, that function.
std::optional<IndexRow> counting_row(Builder& b, Node* index, int rank);

}  // namespace rushlight::primitives::components
