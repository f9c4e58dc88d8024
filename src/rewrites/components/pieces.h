#pragma once

#include "rewrites/components/algebra.h"
#include "rewrites/components/cuts.h"

namespace rushlight::primitives::components {

/// A value for each cell of a space.
struct Pieces {
  Space space;
  std::vector<Value> values;
};

/// Holds the tensors that have been made piece by piece, and finds any elements of any tensor.
class Store {
 public:
  /// Whether a reader takes pieces that are still sums.
  enum class Sums : uint8_t { Computed, Kept };

  Store(Algebra& algebra, const Cuts& cuts) : algebra_(algebra), b_(algebra.b), cuts_(cuts) {}

  void put(const Node& node, Pieces pieces);
  /// Whether it, or what it is a view of, is no longer in the program.
  bool has(const Node& node) const { return tensors_.contains(source_of(&node)); }
  int64_t count_pieces(const Node& node) const;
  /// The most factors in a term of its sums, or 0 if it has none.
  size_t degree_of(const Node& node) const;

  /// The elements that `map` gives for the indices of `shape`.
  Value fetch(Node* node, const Shape& shape, IndexMap map, Sums sums);
  /// The same for each cell of a space. The axes that the elements do not vary along get size 1.
  Pieces read(Node* node, const Space& space, IndexMap map, Sums sums);
  Pieces read(Node* node, const Space& space, Sums sums) {
    return read(node, space, b_.identity_map(node->rank()), sums);
  }
  /// What `read` has given for a cell of the space that it was asked for, in that cell's shape.
  Value in_cell(const Pieces& pieces, const Space& space, int64_t number, const Cell& cell);
  /// Dimension `d` of the value becomes dimension `axes[d]`.
  Value spread(const Value& value, const Shape& shape, const std::vector<int>& axes);
  /// One node that has this shape.
  Node* node_of(const Value& value, const Shape& shape, Element element);
  /// Puts the pieces together, if there are any.
  Node* whole(Node* node);

  /// Runs `fill`, and forgets what it has computed or put together.
  void in_body(const std::function<void()>& fill);

  /// The words of the inputs whose elements have been taken.
  std::set<int> assumed;

 private:
  struct Tensor {
    Pieces pieces;
    size_t degree = 0;
  };

  Value constant(const Node& source, const Constants::Table& table, int64_t place);
  std::optional<std::vector<Value>> read_table(const Node& source, const Space& space, const IndexMap& map);
  const std::vector<Value>& computed(const Node& node);
  Node* assemble(const Node& node, const Space& space, const std::vector<Value>& values);

  Algebra& algebra_;
  Builder& b_;
  const Cuts& cuts_;
  std::unordered_map<const Node*, Tensor> tensors_;
  std::unordered_map<const Node*, std::shared_ptr<const std::vector<Value>>> computed_;
  std::unordered_map<const Node*, Node*> wholes_;
};

}  // namespace rushlight::primitives::components
