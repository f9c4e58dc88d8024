// The parts of the builder that make contractions, and that pad for windows or add them up.

#include <numeric>

#include "primitives/builder.h"

namespace rushlight::primitives {
namespace {

bool is_one(const Node* size) { return size->equals(1); }

std::vector<int> counting(int first, int end) {
  std::vector<int> numbers(end - first);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

}  // namespace

IndexMap Builder::picking_map(const std::vector<int>& dimensions, int rank) {
  IndexMap map(dimensions.size(), {integer(0), Nodes(rank, integer(0))});
  for (size_t d = 0; d < map.size(); ++d) map[d].steps[dimensions[d]] = integer(1);
  return map;
}

Node* Builder::contract(Node* left, Node* right, Shape shape, payload::Contraction contraction) {
  if (is_narrow_float(left->element)) {
    Node* wide = cast(left, Element::Float32);
    return cast(contract(wide, cast(right, wide->element), std::move(shape), std::move(contraction)),
                left->element);
  }
  const Shape& space = contraction.space;
  const int rank = static_cast<int>(space.size());
  const Shape free(space.begin(), space.begin() + contraction.free);
  const bool sums = !std::all_of(space.begin() + contraction.free, space.end(), is_one);
  if (!sums || std::ranges::all_of(free, is_one) || !is_float(left->element)) {
    Node* products = mul(view(left, space, contraction.maps[0]), view(right, space, contraction.maps[1]));
    return reshape(sums ? reduce(Prim::Add, products, counting(contraction.free, rank)) : products,
                   std::move(shape));
  }
  if (Node* scaled = contract_unscaled({left, right}, shape, contraction)) return scaled;
  const IndexMap merging =
      shape == free ? identity_map(contraction.free) : splitting_map(shape, free).value();
  contraction.maps[2] = compose(merging, picking_map(counting(0, contraction.free), rank), rank);
  return intern({.prim = Prim::Contract,
                 .element = left->element,
                 .shape = std::move(shape),
                 .operands = {left, right},
                 .payload = std::move(contraction)});
}

Node* Builder::matmul(Node* a, Node* b) {
  const int free = a->rank();
  Shape shape = a->shape;
  shape.back() = b->shape.back();
  Shape space = shape;
  // A frozen weight is packed ahead only if its loops have constant extents.
  Node* terms = b->shape[b->rank() - 2];
  space.push_back(terms->is_constant() ? terms : a->shape.back());
  std::vector<int> left = counting(0, free);
  left.back() = free;
  std::vector<int> right = counting(0, b->rank() - 2);
  right.insert(right.end(), {free, free - 1});
  return contract(a, b, std::move(shape),
                  {std::move(space), free, {picking_map(left, free + 1), picking_map(right, free + 1)}});
}

Node* Builder::attend(Node* scores, Node* values, payload::Attention attention) {
  Shape shape = scores->shape;
  shape.back() = values->shape.back();
  return intern({.prim = Prim::Attend,
                 .element = scores->element,
                 .shape = std::move(shape),
                 .operands = {scores, values},
                 .payload = attention});
}

Node* Builder::pad(Node* x, int axis, Node* before, Node* after, Node* fill) {
  Nodes pieces;
  const auto add_margin = [&](Node* amount) {
    Shape shape = x->shape;
    shape[axis] = amount;
    if (decide(lt(integer(0), amount))) pieces.push_back(broadcast(fill, std::move(shape)));
  };
  add_margin(before);
  pieces.push_back(x);
  add_margin(after);
  return concat(std::move(pieces), axis);
}

/// Each element of the result gathers what falls on it, so that no two threads or lanes write one place.
Node* Builder::overlap_add(Node* x, int axis, Node* stride, Node* dilation, Node* size) {
  Node* zero = integer(0);
  Node* one = integer(1);
  Node* nothing = constant(x->element, 0);
  const int rank = x->rank();
  Node* windows = x->shape[axis];
  Shape shape = x->shape;
  if (!is_one(stride) && !is_one(dilation)) {
    shape[axis + 1] = add(mul(sub(shape[axis + 1], one), dilation), one);
    IndexMap apart = identity_map(rank);
    apart[axis + 1].steps[axis + 1] = std::exchange(dilation, one);
    x = update(broadcast(nothing, shape), x, std::move(apart));
  }
  // With places in a window counted as stride * lap + phase, lap m of window p falls on stride p + m.
  const auto strides_in = [&](Node* length) { return div(add(length, sub(stride, one)), stride); };
  Node* width = shape[axis + 1];
  Node* laps = width == stride ? one : strides_in(width);
  Node* count = size == mul(windows, stride) ? windows : strides_in(size);
  Node* reach = mul(sub(laps, one), dilation);
  x = pad(x, axis + 1, zero, sub(mul(laps, stride), width), nothing);
  x = pad(x, axis, reach, sub(count, windows), nothing);

  shape[axis] = count;
  shape[axis + 1] = stride;
  shape.push_back(laps);
  IndexMap map = picking_map(counting(0, rank), rank + 1);
  map[axis].offset = reach;
  map[axis].steps[rank] = sub(zero, dilation);
  map[axis + 1].steps[rank] = stride;
  Node* gathered = view(x, shape, std::move(map));
  shape.pop_back();
  // A lone lap needs no sum, and so no pass over memory.
  Node* sums = is_one(laps) ? reshape(gathered, shape) : reduce(Prim::Add, gathered, {rank});

  shape.erase(shape.begin() + axis + 1);
  shape[axis] = mul(count, stride);
  Node* whole = reshape(sums, shape);
  shape[axis] = size;
  return view(whole, std::move(shape), identity_map(rank - 1));
}

}  // namespace rushlight::primitives
