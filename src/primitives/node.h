#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <variant>
#include <vector>

#include "primitives/polynomial.h"
#include "primitives/primitive.h"

// One value or effect of a primitive program. primitives.def says what each kind means.

namespace rushlight::primitives {

struct Node;
struct Custom;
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

/// A cheaper way to a part of a tensor.
struct Summary {
  enum class Part : uint8_t {
    /// The sum along its last dimension.
    Sum,
    /// The diagonal of its last two.
    Diagonal,
    /// What is at `place` in its last dimensions.
    Entry,
    /// A sum of which it is term `place[0]`. The size whose id is `place[1]` counts the terms.
    Total,
  };
  Part part = Part::Sum;
  /// Null for none.
  Node* value = nullptr;
  std::vector<int64_t> place;
};

/// What a node has besides its operands. Pointwise nodes have none.
namespace payload {

/// Of an Argument or a Yield.
struct InWord {
  int word = 0;
};
struct Input {
  int word = 0;
  Nodes strides;
  /// Its memory is the same on every call.
  bool frozen = false;
};
struct Output {
  int number = 0;
  Nodes strides;
  /// Its value is a Concat that begins with an Input, whose elements the caller puts in the new tensor.
  bool extends = false;
};
struct View {
  IndexMap map;
  /// Only a view that changes nothing has one, and none in a finished program.
  Summary summary;
};
/// Of an Update or a Commit.
struct Write {
  IndexMap map;
};
struct Concat {
  int axis = 0;
};
/// Of a Scatter or a Deposit.
struct Scatter {
  Prim combine = Prim::Add;
};
/// Of a Reduce, or with one axis a Scan.
struct Fold {
  Prim combine = Prim::Add;
  std::vector<int> axes;
};
struct Contraction {
  /// The first `free` dimensions are the result's, in row-major order, though it may merge them. The rest are
  /// the *terms* of each sum.
  Shape space;
  int free = 0;
  /// No map has an offset, or a dimension in two rows. An operand's row is one dimension as it is, or two: a
  /// window and a place in it.
  std::array<IndexMap, 3> maps;
};
struct Attention {
  /// Whether there are so few rows for the keys, as in decoding, that the time goes in reading those.
  static bool has_few_rows(Node* rows, Node* keys);

  bool causal = false;
  bool strict = false;
};
struct Sort {
  /// Each leaves equal keys, and those that it does not sort, where eager's algorithm of that kind does.
  enum class Method : uint8_t {
    /// All the keys, by introsort.
    Whole,
    /// `topk`: by a heap or by introselect, and then in order.
    Top,
    /// The same, in any order.
    TopUnsorted,
    /// Only the last is in its place. By quickselect.
    Last,
  };
  static constexpr std::string_view kMethodNames[] = {"whole", "top", "top_unsorted", "last"};
  /// `topk` keeps a heap if it has so many keys for each that it wants.
  static constexpr int kKeysForEachInHeap = 64;

  Method method = Method::Whole;
  bool descending = false;
  /// Of equal keys, the earlier comes first.
  bool stable = false;
};
struct Track {
  /// Its slope is flat or a step, but autograd takes that to depend on it.
  bool kinked = false;
  /// Null unless its derivative is more than its formula's: see custom.h.
  std::shared_ptr<const Custom> custom;
};
struct Row {
  int batch = 0;
};
/// Of a When, a Block, a Loop or a Sweep.
struct Control {
  Body* body = nullptr;
  /// The Parameters that receive values: a Block's results, or what each turn of a Loop is given.
  Nodes receivers;
};
/// Of an Exit, a Repeat or a Parameter.
struct Target {
  Node* owner = nullptr;
};
/// Of a Check or a Fail.
using Failure = kernel::Outcome;

using Any = std::variant<std::monostate, InWord, Input, Output, View, Write, Concat, Scatter, Fold,
                         Contraction, Attention, Sort, Track, Row, Control, Target, Failure>;

/// The one that a node of this kind has, not yet filled in.
Any blank_for(Prim prim);

}  // namespace payload

struct Node {
  Prim prim = Prim::Constant;
  Element element = Element::Int64;
  Shape shape;
  Nodes operands;
  payload::Any payload;

  /// A *tracked* node has a Track among its ancestors, and is in no body. It records how its value can be
  /// differentiated, and this is the node that computes it. Null for any other.
  Node* plain = nullptr;
  /// A bit for each batch of which it depends on a Row.
  uint64_t batches = 0;

  /// Its place in Program::nodes.
  int id = 0;
  Body* parent = nullptr;
  /// A scalar that follows from the arguments alone. These make up the prologue.
  bool invariant = false;
  /// For a constant its value, and for another invariant its value in the call being lowered.
  Word hint = 0;
  /// For a size that is not invariant, an invariant that it never exceeds.
  Node* limit = nullptr;
  /// For a size that is a Parameter, what it is never below. Else -1.
  int least = -1;
  /// For a scalar int64, its value in terms of node ids.
  Polynomial polynomial;

  template <class Payload>
  Payload& as() {
    return std::get<Payload>(payload);
  }
  template <class Payload>
  const Payload& as() const {
    return std::get<Payload>(payload);
  }
  /// Null if it has another.
  template <class Payload>
  const Payload* find() const {
    return std::get_if<Payload>(&payload);
  }

  int rank() const { return static_cast<int>(shape.size()); }
  bool is_tracked() const { return plain != nullptr; }
  bool is_constant() const { return prim == Prim::Constant; }
  bool is_index() const { return element == Element::Int64 && shape.empty(); }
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
/// The hint of a pointwise node, from those of its operands.
Word fold_hints(const Node& node);
/// Whether some row of the map moves with dimension `k`.
bool uses_dimension(const IndexMap& map, int k);
/// For Add, Sub or Mul.
Polynomial arithmetic(Prim prim, const Polynomial& a, const Polynomial& b);

// What several kinds of payload have. Each is empty or null for a node without it.
const IndexMap& map_of(const Node& node);
const Nodes& strides_of(const Node& node);
Body* body_of(const Node& node);
const Summary* summary_of(const Node& node);
/// The Parameters that the operands of a Loop, a Repeat or an Exit become.
const Nodes* receivers_of(const Node& node);

template <class Visit>
void for_each_extent(const IndexMap& map, const Visit& visit) {
  for (const IndexRow& row : map) {
    visit(row.offset);
    for (Node* step : row.steps) visit(step);
  }
}

/// Calls `visit` on each scalar that describes the layout of `node`.
template <class Visit>
void for_each_extent(const Node& node, const Visit& visit) {
  for (Node* size : node.shape) visit(size);
  for (Node* stride : strides_of(node)) visit(stride);
  for_each_extent(map_of(node), visit);
  if (const auto* contraction = node.find<payload::Contraction>()) {
    for (Node* size : contraction->space) visit(size);
    for (const IndexMap& map : contraction->maps) for_each_extent(map, visit);
  }
}

}  // namespace rushlight::primitives
