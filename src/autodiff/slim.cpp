#include "autodiff/slim.h"

#include <numeric>

namespace rushlight::autodiff {
namespace {

using primitives::IndexMap;
using primitives::IndexRow;

Axes counting(int first, int count) {
  Axes axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

}  // namespace

int sole_dimension(const IndexRow& row) {
  const auto moves = [](const Node* step) { return !step->equals(0); };
  const auto step = std::ranges::find_if(row.steps, moves);
  const bool is_sole = std::ranges::count_if(row.steps, moves) == 1 && (*step)->equals(1);
  return is_sole ? static_cast<int>(step - row.steps.begin()) : -1;
}

std::optional<IndexRow> counting_row(Builder& b, const Node* index) {
  if (index->prim == Prim::Iota) return b.identity_map(1)[0];
  if (index->prim == Prim::View && index->operands[0]->prim == Prim::Iota) return map_of(*index)[0];
  return std::nullopt;
}

IndexMap putting_back(Builder& b, int rank, const Axes& axes) {
  const int kept = rank - static_cast<int>(axes.size());
  IndexMap map = b.identity_map(kept);
  for (const int axis : axes) map.insert(map.begin() + axis, {b.integer(0), Nodes(kept, b.integer(0))});
  return map;
}

Node* Slim::of(Node* x, int leading, int rank) const {
  Shape shape(rank, b_.integer(1));
  const bool is_view = x->prim == Prim::View && summary_of(*x) == nullptr;
  for (int d = 0; d < x->rank(); ++d) {
    if (!is_view || uses_dimension(map_of(*x), d)) shape[leading + d] = x->shape[d];
  }
  return b_.view(x, std::move(shape), b_.picking_map(counting(leading, x->rank()), rank));
}

Node* Slim::view(Node* x, const Shape& shape, IndexMap map) const {
  for (int d = 0; d < x->rank(); ++d) {
    if (is_one(x->shape[d])) map[d] = {b_.integer(0), Nodes(shape.size(), b_.integer(0))};
  }
  Shape slim = shape;
  for (int k = 0; k < std::ssize(shape); ++k) {
    if (!uses_dimension(map, k)) slim[k] = b_.integer(1);
  }
  return b_.view(x, std::move(slim), std::move(map));
}

Node* Slim::stretched(Node* x, const Shape& shape) const { return b_.broadcast(x, shape); }

Shape Slim::joint_shape(const Nodes& nodes) {
  Shape shape;
  for (const Node* node : nodes) {
    if (node == nullptr) continue;
    if (shape.empty()) shape = node->shape;
    for (int d = 0; d < node->rank(); ++d) {
      if (is_one(shape[d])) shape[d] = node->shape[d];
    }
  }
  return shape;
}

bool Slim::covers(const Shape& wide, const Shape& narrow, int first) {
  for (size_t d = first; d < wide.size(); ++d) {
    if (is_one(wide[d]) && !is_one(narrow[d])) return false;
  }
  return true;
}

Node* Slim::apply(Prim prim, Nodes operands) const {
  const Shape shape = joint_shape(operands);
  for (Node*& operand : operands) operand = stretched(operand, shape);
  return b_.apply(prim, std::move(operands));
}

bool Slim::are_equal(Node* x, Node* y) const {
  return x == y || (x->invariant && y->invariant && x->hint == y->hint && b_.decide(b_.eq(x, y)));
}

Node* Slim::folded(Node* x, const Axes& axes) const {
  if (axes.empty()) return x;
  Shape shape = x->shape;
  Axes kept = counting(0, x->rank());
  for (const int axis : axes) {
    shape[axis] = b_.integer(1);
    std::erase(kept, axis);
  }
  return b_.spread(b_.reduce(Prim::Add, x, axes), std::move(shape), kept);
}

Node* Slim::contracted(Node* x, Node* y, const Axes& axes) const {
  const int rank = x->rank();
  payload::Contraction sum{.space = joint_shape({x, y}), .free = rank};
  Axes places = counting(0, rank);
  for (const int axis : axes) {
    places[axis] = static_cast<int>(sum.space.size());
    sum.space.push_back(std::exchange(sum.space[axis], b_.integer(1)));
  }
  Nodes operands = {x, y};
  for (size_t i = 0; i < operands.size(); ++i) {
    // Each dimension of an operand must be one of the space's.
    Shape shape;
    Axes taken, dropped;
    for (int d = 0; d < rank; ++d) {
      if (is_one(operands[i]->shape[d])) {
        dropped.push_back(d);
      } else {
        shape.push_back(operands[i]->shape[d]);
        taken.push_back(places[d]);
      }
    }
    operands[i] = b_.view(operands[i], std::move(shape), putting_back(b_, rank, dropped));
    sum.maps[i] = b_.picking_map(taken, static_cast<int>(sum.space.size()));
  }
  Shape shape(sum.space.begin(), sum.space.begin() + rank);
  return b_.contract(operands[0], operands[1], std::move(shape), std::move(sum));
}

Node* Slim::sum(Node* x, Node* y, const Shape& shape, const Axes& axes) const {
  Node* repeats = b_.integer(1);
  Axes of_both, of_x, of_y;
  for (const int axis : axes) {
    const bool in_x = !is_one(x->shape[axis]);
    const bool in_y = y != nullptr && !is_one(y->shape[axis]);
    if (in_x || in_y) {
      (in_x && in_y ? of_both : in_x ? of_x : of_y).push_back(axis);
    } else {
      repeats = b_.mul(repeats, shape[axis]);
    }
  }
  x = folded(x, of_x);
  if (y != nullptr) {
    y = folded(y, of_y);
    // Tiles pay only where each element of both is used several times.
    const bool is_product = !of_both.empty() && !covers(x->shape, y->shape) && !covers(y->shape, x->shape);
    x = is_product ? contracted(x, y, of_both) : folded(mul(x, y), of_both);
  }
  return is_one(repeats) ? x : mul(x, b_.cast(repeats, x->element));
}

Node* Slim::assemble(const std::vector<Piece>& pieces, int axis, Node* size) const {
  Nodes values;
  for (const Piece& piece : pieces) values.push_back(piece.value);
  Shape shape = joint_shape(values);
  Node* zero = b_.constant(values[0]->element, 0);
  values.clear();
  Node* end = b_.integer(0);
  const auto add = [&](Node* value, Node* length) {
    shape[axis] = length;
    values.push_back(stretched(value, shape));
    end = b_.add(end, length);
  };
  const auto fill_up_to = [&](Node* place) {
    if (are_equal(end, place)) return;
    // No tensor is empty.
    b_.decide(b_.lt(end, place));
    add(zero, b_.sub(place, end));
  };
  for (const Piece& piece : pieces) {
    fill_up_to(piece.start);
    add(piece.value, piece.length);
  }
  fill_up_to(size);
  Node* whole = b_.concat(std::move(values), axis);
  shape[axis] = size;
  return b_.view(whole, std::move(shape), b_.identity_map(whole->rank()));
}

}  // namespace rushlight::autodiff
