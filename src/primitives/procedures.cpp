// The parts of the builder that make procedures, and that pick rows and triangles for them.

#include "primitives/builder.h"

namespace rushlight::primitives {

Node* Builder::unstretched(Node* x, const Nodes& operands, int batch_rank) {
  Shape shape = x->shape;
  for (int d = 0; d < batch_rank; ++d) {
    const auto ignores = [&](const Node* one) {
      return one->prim == Prim::View && !uses_dimension(map_of(*one), d);
    };
    if (std::ranges::all_of(operands, ignores)) shape[d] = integer(1);
  }
  return view(x, std::move(shape), identity_map(x->rank()));
}

Node* Builder::procedure(Prim prim, Nodes operands, const Shape& own, payload::Any settings) {
  const Nodes given = operands;
  const int batch_rank = given[0]->rank() - own_rank(prim);
  const auto shape_after = [&](const Node* operand) {
    Shape shape(operand->shape.begin(), operand->shape.begin() + batch_rank);
    shape.insert(shape.end(), own.begin(), own.end());
    return shape;
  };
  // A matrix that a whole batch shares is factored once.
  for (Node*& operand : operands) operand = unstretched(operand, given, batch_rank);
  Node* made = intern({.prim = prim,
                       .element = prim == Prim::Sort ? Element::Int64 : given[0]->element,
                       .shape = shape_after(operands[0]),
                       .operands = operands,
                       .payload = std::move(settings)});
  return broadcast(made, shape_after(given[0]));
}

Node* Builder::substitute(Node* t, Node* b, bool is_upper) {
  const int rows = b->rank() - 2;
  if (is_upper) return flip(substitute(flip(flip(t, rows), rows + 1), flip(b, rows), false), rows);
  return procedure(Prim::Substitute, {t, b}, {b->shape[rows], b->shape.back()});
}

Node* Builder::inverse(Node* a) {
  if (a->is_tracked())
    return intern({.prim = Prim::Inverse, .element = a->element, .shape = a->shape, .operands = {a}});
  const int last = a->rank() - 1;
  Node* size = a->shape[last];
  Node* factors = procedure(Prim::Lu, {a}, {a->shape[last - 1], add(size, integer(2))});
  Node* packed = slice(factors, last, integer(0), size);
  Node* columns = broadcast(cast(iota(size), a->element), a->shape);
  Node* permutation = cast(eq(slice(factors, last, size, size, 0), columns), a->element);
  return substitute(packed, substitute(with_unit_diagonal(packed), permutation, false), true);
}

Node* Builder::log_determinant(Node* a) {
  const Shape batch(a->shape.begin(), a->shape.end() - 2);
  if (a->is_tracked())
    return intern({.prim = Prim::LogDeterminant, .element = a->element, .shape = batch, .operands = {a}});
  const int rows = a->rank() - 2;
  Node* factors = procedure(Prim::Lu, {a}, {a->shape[rows], add(a->shape.back(), integer(2))});
  IndexMap diagonal = identity_map(rows + 1);
  diagonal.push_back(diagonal.back());
  Node* pivots = view(factors, {a->shape.begin(), a->shape.end() - 1}, std::move(diagonal));
  return reduce(Prim::Add, apply(Prim::Log, {apply(Prim::Abs, {pivots})}), {rows});
}

Node* Builder::slice(Node* x, int axis, Node* start, Node* length, int64_t step) {
  Shape shape = x->shape;
  shape[axis] = length;
  IndexMap map = identity_map(x->rank());
  map[axis].offset = start;
  map[axis].steps[axis] = integer(step);
  return view(x, std::move(shape), std::move(map));
}

Node* Builder::move_axis(Node* x, int from, int to) {
  Shape shape = x->shape;
  shape.erase(shape.begin() + from);
  shape.insert(shape.begin() + to, x->shape[from]);
  std::vector<int> axes;
  for (int d = 0; d < x->rank(); ++d) {
    const int without = d > from ? d - 1 : d;
    axes.push_back(d == from ? to : without >= to ? without + 1 : without);
  }
  return spread(x, std::move(shape), axes);
}

Nodes Builder::indices_along(Node* positions, int axis) {
  Nodes indices;
  for (int d = 0; d < positions->rank(); ++d)
    indices.push_back(d == axis ? positions : places(positions->shape, d));
  return indices;
}

Node* Builder::diagonals(const Shape& shape) {
  const int last = static_cast<int>(shape.size()) - 1;
  return sub(places(shape, last), places(shape, last - 1));
}

}  // namespace rushlight::primitives
