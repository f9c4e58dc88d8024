#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <utility>

#include "primitives/program.h"

namespace rushlight::primitives {

/// What is being lowered has to stay with the interpreter. The message says why, for `explain`.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Eager raises an error here on every call that the guards let in.
struct Raises : Unsupported {
  explicit Raises(Status status)
      : Unsupported("eager raises an error here, or takes a rare path"), status(status) {}
  Status status;
};

inline void require(bool condition, const char* reason) {
  if (!condition) throw Unsupported(reason);
}

/// Adds to a program. It works out shapes, folds constants, shares equal nodes, puts invariants in the
/// prologue, and moves what depends only on the inputs out of loops.
class Builder {
 public:
  explicit Builder(Program& program);

  Node* constant(Element element, Word value);
  Node* integer(int64_t value) { return constant(Element::Int64, value); }
  Node* real(double value) { return constant(Element::Float64, to_word(value)); }
  Node* boolean(bool value) { return constant(Element::Bool, Word{value}); }
  /// `value` in the element type of `other`.
  Node* like(const Node* other, double value) { return cast(real(value), other->element); }
  Node* argument(int word, Element element, Word hint);
  Node* input(int word, Element element, Shape shape, Nodes strides, bool frozen);
  Node* iota(Node* size);

  /// Any pointwise primitive but Cast.
  Node* apply(Prim prim, Nodes operands);
  Node* cast(Node* x, Element element);
  Node* add(Node* a, Node* b) { return apply(Prim::Add, {a, b}); }
  Node* sub(Node* a, Node* b) { return apply(Prim::Sub, {a, b}); }
  Node* mul(Node* a, Node* b) { return apply(Prim::Mul, {a, b}); }
  Node* div(Node* a, Node* b) { return apply(Prim::Div, {a, b}); }
  Node* max(Node* a, Node* b) { return apply(Prim::Max, {a, b}); }
  Node* min(Node* a, Node* b) { return apply(Prim::Min, {a, b}); }
  Node* eq(Node* a, Node* b) { return apply(Prim::Eq, {a, b}); }
  Node* ne(Node* a, Node* b) { return apply(Prim::Ne, {a, b}); }
  Node* lt(Node* a, Node* b) { return apply(Prim::Lt, {a, b}); }
  Node* le(Node* a, Node* b) { return apply(Prim::Le, {a, b}); }
  Node* both(Node* a, Node* b) { return apply(Prim::And, {a, b}); }
  Node* either(Node* a, Node* b) { return apply(Prim::Or, {a, b}); }
  Node* invert(Node* a) { return apply(Prim::Not, {a}); }
  Node* where(Node* condition, Node* a, Node* b) { return apply(Prim::Where, {condition, a, b}); }
  Node* product(const Shape& sizes);
  /// `a / b` for sizes, cancelling common factors, so that (n * m) / m is n.
  Node* exact_quotient(Node* a, Node* b);

  IndexMap identity_map(int rank);
  /// The map that applies `inner` to an index of `rank` dimensions, and then `outer`.
  IndexMap compose(const IndexMap& outer, const IndexMap& inner, int rank);
  /// The map from indices of `to` to those of `from`, when a reshape only splits dimensions.
  std::optional<IndexMap> splitting_map(const Shape& from, const Shape& to);

  Node* view(Node* x, Shape shape, IndexMap map);
  /// Dimension `d` of `x` becomes dimension `axes[d]`. Sizes of 1 stretch.
  Node* spread(Node* x, Shape shape, const std::vector<int>& axes);
  /// The same, with the dimensions lined up at the right.
  Node* broadcast(Node* x, Shape shape);
  Node* reshape(Node* x, Shape shape);
  Node* gather(Node* x, Shape shape, const Nodes& indices);
  Node* concat(Nodes pieces, int axis);
  Node* update(Node* base, Node* value, IndexMap map);
  Node* scatter(Prim combine, Node* base, Node* value, const Nodes& indices);
  /// `axes` are ascending.
  Node* reduce(Prim combine, Node* x, std::vector<int> axes);
  Node* reduce_all(Prim combine, Node* x);
  Node* scan(Prim combine, Node* x, int axis);
  /// With its last two dimensions swapped.
  Node* transpose(Node* x);
  Node* zeros_like(const Node* x) { return broadcast(constant(x->element, 0), x->shape); }
  /// `node`, made again of what `change` gives for its operands. Not for a Track.
  Node* copy(const Node& node, const std::function<Node*(Node*)>& change);

  // Contractions and windows: contractions.cpp.
  /// It works out the result's map. `shape` is the free dimensions, or merges them.
  Node* contract(Node* left, Node* right, Shape shape, payload::Contraction contraction);
  /// ([batch..., m, k], [batch..., k, n]). `b` may have no batch.
  Node* matmul(Node* a, Node* b);
  Node* attend(Node* scores, Node* values, payload::Attention attention);
  /// A map from `rank` dimensions, whose rows take these.
  IndexMap picking_map(const std::vector<int>& dimensions, int rank);
  /// With so many of the scalar `fill` at each end of an axis. The amounts are invariant, and not negative.
  Node* pad(Node* x, int axis, Node* before, Node* after, Node* fill);
  /// Undoes windows, as col2im does. Element [p, k] of `axis` and the next is added at `stride * p + dilation
  /// * k` of one dimension of this size.
  Node* overlap_add(Node* x, int axis, Node* stride, Node* dilation, Node* size);

  // Procedures, and what goes with them: procedures.cpp.

  /// Its operands have one batch. `own` is the rest of its shape.
  Node* procedure(Prim prim, Nodes operands, const Shape& own, payload::Any settings = {});
  /// The x for which `t` x = `b`, reading only one triangle of `t`.
  Node* substitute(Node* t, Node* b, bool is_upper);
  /// Of square matrices. The second is the logarithm of the size of each one's determinant.
  Node* inverse(Node* a);
  Node* log_determinant(Node* a);
  /// `length` elements of an axis, `step` apart.
  Node* slice(Node* x, int axis, Node* start, Node* length, int64_t step = 1);
  /// Dimension `from` goes to `to`, and the others keep their order.
  Node* move_axis(Node* x, int from, int to);
  Node* flip(Node* x, int axis) {
    return slice(x, axis, sub(x->shape[axis], integer(1)), x->shape[axis], -1);
  }
  /// Each element's index along an axis.
  Node* places(const Shape& shape, int axis) { return spread(iota(shape[axis]), shape, {axis}); }
  /// The indices of a gather or a scatter that goes to `positions` along an axis, and straight along the
  /// others.
  Nodes indices_along(Node* positions, int axis);
  Node* take_along(Node* x, Node* positions, int axis) {
    return gather(x, positions->shape, indices_along(positions, axis));
  }
  /// For matrices of this shape, each element's column less its row.
  Node* diagonals(const Shape& shape);
  /// Matrices with zeros below diagonal `first`, or above diagonal `last`.
  Node* upper(Node* x, int64_t first = 0) {
    return where(le(integer(first), diagonals(x->shape)), x, like(x, 0));
  }
  Node* lower(Node* x, int64_t last = 0) {
    return where(le(diagonals(x->shape), integer(last)), x, like(x, 0));
  }
  Node* with_unit_diagonal(Node* x) { return where(eq(diagonals(x->shape), integer(0)), like(x, 1), x); }

  // For derivatives and batches: tracking.cpp.
  Node* track(Node* x, const Nodes& others = {});
  /// `value`, with the derivatives of `formula`.
  Node* differentiate_as(Node* value, Node* formula, bool kinked = false);
  /// `value`, whose derivative by `x` is 1 where `passes` holds, and 0 elsewhere.
  Node* gate(Node* value, Node* x, Node* passes, bool kinked = false);
  Node* row(Node* x, int batch);
  /// `x`, but that a use of only that part takes the summary.
  Node* summarize(Node* x, Summary summary);
  /// Makes a condition on each row of the open batches into one on them all.
  std::function<Node*(Node*)> for_every_row;

  /// What it is never below, as far as Node::least shows.
  int64_t least_of_size(const Node* size) const;
  /// The truth of an invariant in the call being lowered. A guard keeps it so for later calls.
  bool decide(Node* condition);
  /// Likewise for the value of an invariant.
  Word fix(Node* scalar);
  /// Ends the call with `failure` unless `condition` holds for every element.
  void check(Node* condition, Status failure);
  void fail(Status failure);
  /// The site that those are given.
  int site = 0;
  /// If it is set, it may take a check on a computed scalar over, and says whether it has.
  std::function<bool(Node* condition, Status failure)> divert;
  /// Keeps only the first guards, once all that the others protected has been rewound.
  void forget_guards(size_t count);

  /// A node that is in no body yet.
  Node* make(Node node);
  /// Puts it at the end of `body`, or of the current one.
  Node* append(Node* node, Body* body = nullptr);
  /// Gives `owner` a body, which is the current one until `close`. Then `owner` is appended.
  void open(Node* owner);
  void close();
  /// Moves the current body's nodes from `first` on into a body for `owner`, which takes their place.
  void wrap(Node* owner, size_t first);
  /// A loop of `count` turns. `turn` is given each one's number and values, and gives the next one's, the
  /// last of which are the result.
  Nodes repeat(Node* count, Nodes values, const std::function<Nodes(Node*, const Nodes&)>& turn);
  Body& current() const { return *open_.back(); }
  bool visible(const Node* node) const;
  bool in_loop() const;

  struct Mark {
    size_t depth;
    size_t nodes;
  };
  Mark mark() const { return {open_.size(), program_.nodes.size()}; }
  /// Forgets what was added since `mark`, but for invariants and guards.
  void rewind(Mark mark);
  Program& program() const { return program_; }

 private:
  Node* intern(Node node);
  Body* place_for(const Node& node);
  Node* simplify(Prim prim, const Nodes& operands);
  Node* integer_arithmetic(Prim prim, Node* a, Node* b);
  Node* rebuild(const Polynomial& polynomial);
  Shape merged_towards(const Shape& from, const Shape& to);
  Node* intern_tracked(Node node);
  /// `x`, with size 1 in each dimension of the batch that all of `operands` are only stretched over.
  Node* unstretched(Node* x, const Nodes& operands, int batch_rank);
  Node* spell_out(Prim prim, Node* x);
  /// The contraction of what is left of its operands without their scales, times those. Null if they have
  /// none.
  Node* contract_unscaled(const Nodes& operands, const Shape& shape, const payload::Contraction& contraction);

  Program& program_;
  std::vector<Body*> open_;
  /// By the bytes of a key that says all of a node.
  std::unordered_map<std::string, Node*> shared_;
  std::map<std::pair<Element, Word>, Node*> constants_;
  std::map<Polynomial, Node*> integers_;
  std::set<const Node*> guarded_;
  /// The values that are the same wherever they are computed.
  std::set<const Node*> movable_;
  bool has_summaries_ = false;
};

}  // namespace rushlight::primitives
