#pragma once

#include <algorithm>
#include <deque>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "primitives/polynomial.h"
#include "primitives/primitive.h"

// A functional program over tensors, in SSA form with structured control. See primitives.def.

namespace rushlight::primitives {

struct Node;
using Nodes = std::vector<Node*>;
using Shape = Nodes;

/// An affine function between indices: to[d] = rows[d].offset + the sum over k of rows[d].steps[k] * from[k].
struct IndexRow {
  Node* offset = nullptr;
  Nodes steps;
  bool operator==(const IndexRow&) const = default;
};
using IndexMap = std::vector<IndexRow>;

struct Body {
  /// Null at the top.
  Node* owner = nullptr;
  Nodes nodes;
};

struct Node {
  Prim prim = Prim::Constant;
  Element element = Element::Int64;
  Shape shape;
  Nodes operands;

  // What primitives.def names.
  int index = 0;
  Prim combine = Prim::Add;
  std::vector<int> axes;
  IndexMap map;
  Nodes strides;
  Body* body = nullptr;
  Node* target = nullptr;
  Nodes parameters;
  Nodes results;
  /// An Input whose memory is the same on every call.
  bool frozen = false;

  /// A *tracked* node has a Track among its ancestors, and is in no body. It records how its value can be
  /// differentiated, and this is the node that computes it. Null for any other.
  Node* plain = nullptr;
  /// For a Track: its slope is flat or a step, but autograd takes that to depend on it.
  bool kinked = false;
  /// A bit for each batch of which it depends on a Row.
  uint64_t batches = 0;
  /// For a View that changes nothing: a cheaper way to a part of it. With `index` 2 this is the diagonal of
  /// its last two dimensions, and with 1 the sum along its last.
  Node* summary = nullptr;

  /// Its place in Program::nodes.
  int id = 0;
  Body* parent = nullptr;
  /// A scalar that follows from the arguments alone. These make up the prologue.
  bool invariant = false;
  /// For a constant its value, and for another invariant its value in the call being lowered.
  Word hint = 0;
  /// For a size that is not invariant, an invariant that it never exceeds.
  Node* limit = nullptr;
  /// For a scalar int64, its value in terms of node ids.
  Polynomial polynomial;

  int rank() const { return static_cast<int>(shape.size()); }
  bool is_tracked() const { return plain != nullptr; }
  bool is_constant() const { return prim == Prim::Constant; }
  bool equals(Word value) const { return is_constant() && hint == value; }
  /// Known to have exactly one element.
  bool is_single() const {
    return std::ranges::all_of(shape, [](const Node* size) { return size->equals(1); });
  }
};

inline Node* plain_of(Node* node) { return node->is_tracked() ? node->plain : node; }
inline Node* bound_of(Node* size) { return size->invariant ? size : size->limit; }
/// How many elements a shape has in the call being lowered, at most.
int64_t count_hint(const Shape& shape);

/// Calls `visit` on each scalar that describes the layout of `node`.
template <class Visit>
void for_each_extent(const Node& node, const Visit& visit) {
  for (Node* size : node.shape) visit(size);
  for (Node* stride : node.strides) visit(stride);
  for (const IndexRow& row : node.map) {
    visit(row.offset);
    for (Node* step : row.steps) visit(step);
  }
}

/// Calls `visit` on every node under `body`, each before the nodes inside it.
template <class Visit>
void walk(const Body& body, const Visit& visit) {
  for (Node* node : body.nodes) {
    visit(*node);
    if (node->body != nullptr) walk(*node->body, visit);
  }
}

struct Program {
  Program() = default;
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  /// The invariants, then the conditions on them under which the rest is right.
  Body prologue;
  Nodes guards;
  Body main;

  std::deque<Node> nodes;
  std::deque<Body> bodies;
};

/// Drops what no effect or guard needs, parameters and results included.
void remove_dead_code(Program& program);

/// Whether the guards hold for a call with these words. Machine code tests the same, faster.
bool guards_hold(const Program& program, std::span<const Word> words);

}  // namespace rushlight::primitives
