#include "lowering/rules/grouped_heads.h"

#include <numeric>

namespace rushlight::lowering {
namespace {

/// Scores are no further than this from their keys.
constexpr int kDeepest = 12;

/// The dimension of its operand that a view takes whole as `axis`, and for nothing else.
std::optional<int> source_of(const Node& view, int axis) {
  std::optional<int> found;
  for (int d = 0; const IndexRow& row : map_of(view)) {
    if (!row.steps[axis]->equals(0)) {
      const auto unused = std::ranges::count_if(row.steps, [](const Node* step) { return step->equals(0); });
      if (found || !row.steps[axis]->equals(1) || unused + 1 != view.rank() || !row.offset->equals(0) ||
          view.operands[0]->shape[d] != view.shape[axis])
        return std::nullopt;
      found = d;
    }
    ++d;
  }
  return found;
}

/// Whether `Builder::matmul` has made it, of two operands with the same batch.
bool is_batched_product(Builder& b, const Node& node) {
  const auto* sum = node.find<payload::Contraction>();
  const int rank = node.rank();
  if (sum == nullptr || sum->free != rank || std::ssize(sum->space) != rank + 1 || rank < 3) return false;
  std::vector<int> left(rank);
  std::iota(left.begin(), left.end(), 0);
  std::vector<int> right = left;
  left[rank - 1] = right[rank - 2] = rank;
  return sum->maps[0] == b.picking_map(left, rank + 1) && sum->maps[1] == b.picking_map(right, rank + 1);
}

class Splitter {
 public:
  Splitter(Builder& b, Node* repeats) : b_(b), repeats_(repeats) {}

  Node* split(Node* x, int axis, int depth = 0) {
    if (x->rank() == 0) return x;
    Node* made = without_copy(x, axis, depth);
    return made != nullptr ? made : b_.reshape(x, shape_of(*x, axis));
  }

 private:
  Shape shape_of(const Node& x, int axis) {
    Shape shape = x.shape;
    shape[axis] = b_.exact_quotient(shape[axis], repeats_);
    shape.insert(shape.begin() + axis + 1, repeats_);
    return shape;
  }

  /// Null unless it follows from a tensor that repeats.
  Node* without_copy(Node* x, int axis, int depth) {
    if (x->rank() == 0 || depth > kDeepest) return nullptr;
    const auto known = made_.find({x, axis});
    return known != made_.end() ? known->second : made_[{x, axis}] = make(x, axis, depth + 1);
  }

  Node* make(Node* x, int axis, int depth) {
    if (x->prim == Prim::Reshape) return repeats_along(*x, axis) == repeats_ ? x->operands[0] : nullptr;
    if (x->prim == Prim::View) return make_view(*x, axis, depth);
    const bool multiplies = axis < x->rank() - 2 && is_batched_product(b_, *x);
    if (!(multiplies || is_pointwise(x->prim)) ||
        std::ranges::none_of(x->operands, [&](Node* operand) { return without_copy(operand, axis, depth); }))
      return nullptr;
    Nodes operands;
    for (Node* operand : x->operands) operands.push_back(split(operand, axis, depth));
    if (multiplies) return b_.matmul(operands[0], operands[1]);
    return x->prim == Prim::Cast ? b_.cast(operands[0], x->element) : b_.apply(x->prim, operands);
  }

  Node* make_view(const Node& view, int axis, int depth) {
    const std::optional<int> d = source_of(view, axis);
    Node* source = d ? without_copy(view.operands[0], *d, depth) : nullptr;
    if (source == nullptr) return nullptr;
    IndexMap map = map_of(view);
    for (IndexRow& row : map) row.steps.insert(row.steps.begin() + axis + 1, b_.integer(0));
    IndexRow member = map[*d];
    std::swap(member.steps[axis], member.steps[axis + 1]);
    map.insert(map.begin() + *d + 1, member);
    return b_.view(source, shape_of(view, axis), map);
  }

  Builder& b_;
  Node* const repeats_;
  std::map<std::pair<const Node*, int>, Node*> made_;
};

}  // namespace

Node* repeats_along(const Node& x, int axis) {
  if (x.prim == Prim::Cast) return repeats_along(*x.operands[0], axis);
  if (x.prim == Prim::View) {
    const std::optional<int> d = source_of(x, axis);
    return d ? repeats_along(*x.operands[0], *d) : nullptr;
  }
  if (x.prim != Prim::Reshape) return nullptr;
  const Node& stretched = *x.operands[0];
  const Shape& sizes = stretched.shape;
  const bool repeats = stretched.prim == Prim::View && stretched.rank() == x.rank() + 1 &&
                       !uses_dimension(map_of(stretched), axis + 1) &&
                       std::equal(x.shape.begin(), x.shape.begin() + axis, sizes.begin()) &&
                       std::equal(x.shape.begin() + axis + 1, x.shape.end(), sizes.begin() + axis + 2);
  return repeats ? sizes[axis + 1] : nullptr;
}

Node* in_groups(Builder& b, Node* x, int axis, Node* repeats) { return Splitter(b, repeats).split(x, axis); }

}  // namespace rushlight::lowering
