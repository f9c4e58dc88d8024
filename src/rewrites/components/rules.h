#pragma once

#include "rewrites/components/pieces.h"

namespace rushlight::primitives::components {

/// Makes the pieces of a node from those of its operands. Each gives nothing where the cuts do not suit it.
class Rules {
 public:
  Rules(Algebra& algebra, Store& store);

  std::optional<Pieces> make(const Node& node, const Cuts::Spaces& spaces);

 private:
  using Sums = Store::Sums;

  std::optional<Pieces> make_pieces(const Node& node, const Cuts::Spaces& spaces);
  Pieces pointwise(const Node& node, const Space& space);
  Pieces reduce(const Node& node, const Cuts::Spaces& spaces);
  Pieces gather(const Node& node, const Space& space);
  std::optional<Pieces> concat(const Node& node, const Cuts::Spaces& spaces);
  std::optional<Pieces> update(const Node& node, const Cuts::Spaces& spaces);
  std::optional<Pieces> scatter(const Node& node, const Cuts::Spaces& spaces);
  /// For a space that merges some of their axes.
  std::optional<Pieces> merge(const Pieces& given, const Space& space, Element element);

  /// With a value for each cell, however few axes it varies along.
  Pieces read_all(Node* node, const Space& space, Sums sums);
  /// Takes a value of this shape in, at the places that `map` gives.
  bool write(Pieces& base, Value value, const Shape& shape, const IndexMap& map, Prim combine,
             Element element);
  bool write_all(Pieces& base, Node* value, const Space& space, const IndexMap& map);
  Value combined(Prim combine, const Value& x, const Value& y, const Shape& shape, Element element);

  /// The map of a gather or a scatter in one cell. The rows that the data give are left at 0.
  struct Picks {
    IndexMap map;
    /// The dimensions of those, and their indices.
    std::vector<int> dimensions;
    Nodes indices;
  };
  std::vector<Picks> picks_of(const Node& node, const Space& space);

  // Products: products.cpp.
  /// How a product may read its two operands.
  std::array<Sums, 2> sums_for_product(const Node& node) const;
  /// For a Mul, or a Contract whose terms are all cut into single indices. The first `free` axes remain.
  Pieces multiply(const Node& node, const Space& space, int free, const std::array<IndexMap, 2>& maps);
  Pieces contract(const Node& node, const Space& space);

  Algebra& algebra_;
  Builder& b_;
  Store& store_;
  /// See signs.h.
  const std::vector<bool> keeps_signs_;
};

}  // namespace rushlight::primitives::components
