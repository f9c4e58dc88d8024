#include "autodiff/sparse.h"

namespace rushlight::autodiff {
namespace {

using primitives::IndexMap;
using primitives::IndexRow;

/// For the index of a part, from that of its value.
IndexMap behind_slots(Builder& b, const IndexMap& map, size_t rank) {
  IndexMap all = b.picking_map({0, 1}, static_cast<int>(kSlots + rank));
  for (const IndexRow& row : map) {
    Nodes& steps = all.emplace_back(row).steps;
    steps.insert(steps.begin(), kSlots, b.integer(0));
  }
  return all;
}

/// A run of dimensions on each side of a reshape, with the same elements.
struct Stretch {
  Axes from;
  Axes to;
};

std::vector<Stretch> stretches_of(const Shape& from, const Shape& to) {
  std::vector<Stretch> stretches(1);
  primitives::Polynomial before = 1;
  primitives::Polynomial after = 1;
  int64_t before_hint = 1;
  int64_t after_hint = 1;
  for (int d = kSlots, k = kSlots; d < std::ssize(from) || k < std::ssize(to);) {
    const bool takes_from = k == std::ssize(to) || (d < std::ssize(from) && before_hint <= after_hint);
    Node* size = takes_from ? from[d++] : to[k++];
    if (is_one(size)) continue;
    (takes_from ? stretches.back().from : stretches.back().to).push_back((takes_from ? d : k) - 1);
    (takes_from ? before : after) = (takes_from ? before : after) * size->polynomial;
    (takes_from ? before_hint : after_hint) *= bound_of(size)->hint;
    if (before == after) stretches.emplace_back();
  }
  return stretches;
}

/// An index may have been stretched before it was wrapped or checked.
Node* slim_index(Builder& b, Node* index, int rank, int depth = 0) {
  constexpr int kDeepest = 4;
  const Slim slim(b);
  if (!is_pointwise(index->prim) || index->rank() == 0 || depth == kDeepest)
    return slim.of(index, kSlots, rank);
  Nodes operands;
  for (Node* operand : index->operands) operands.push_back(slim_index(b, operand, rank, depth + 1));
  return index->prim == Prim::Cast ? b.cast(operands[0], index->element) : slim.apply(index->prim, operands);
}

/// An owner stays affine through a gather that goes straight along the axes that it follows.
std::optional<IndexRow> picked_row(Builder& b, const Owner& owner, const Nodes& indices) {
  if (owner.table != nullptr || owner.counts_coordinates) return std::nullopt;
  const int rank = indices[0]->rank();
  IndexMap map(kSlots + indices.size(), {b.integer(0), Nodes(rank, b.integer(0))});
  for (int d = 0; d < std::ssize(indices); ++d) {
    if (!owner.follows(kSlots + d)) continue;
    const std::optional<IndexRow> row = counting_row(b, indices[d]);
    if (!row) return std::nullopt;
    map[kSlots + d] = *row;
  }
  return b.compose({owner.row}, map, rank)[0];
}

Shape without_axes(Shape shape, const Axes& axes) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) shape.erase(shape.begin() + *axis);
  return shape;
}

/// The same, laid out in memory with its last dimension innermost.
Node* in_row_major_order(Builder& b, Node* x) {
  if (!std::ranges::all_of(x->shape, &Node::invariant)) return x;
  Node* flat = b.reshape(x, {b.product(x->shape)});
  const std::optional<IndexMap> split = b.splitting_map(flat->shape, x->shape);
  return split ? b.view(flat, x->shape, *split) : x;
}

Axes past_slots(Axes axes) {
  for (int& axis : axes) axis += kSlots;
  return axes;
}

}  // namespace

Jacobian Sparse::unit(const Node* input, int rows) const {
  const Shape shape = with_slots(input->shape);
  const int rank = static_cast<int>(shape.size());
  const auto row_major = [&](int end) {
    IndexRow row = {b_.integer(0), Nodes(rank, b_.integer(0))};
    Node* step = b_.integer(1);
    for (int d = end; d-- > kSlots + rows; step = b_.mul(step, shape[d])) {
      if (!is_one(shape[d])) row.steps[d] = step;
    }
    return row;
  };
  Part part{.owner = {.row = row_major(rank)}};
  Node* within = index_of(part.owner.row, shape);
  if (is_one(groups_)) {
    part.owner = run_from(b_.integer(0), groups_, rank);
  } else if (is_one(width_)) {
    part.slopes = lift(b_.like(input, 1), input->shape);
    return {input->shape, {part}};
  } else if (shape.back() == width_) {
    part.owner.row = row_major(rank - 1);
    within = slim_.of(b_.iota(width_), rank - 1, rank);
  } else {
    part.owner.counts_coordinates = part.is_unit = true;
    within = slim_.apply(Prim::Rem, {within, width_});
  }
  part.slopes = b_.cast(slim_.apply(Prim::Eq, {slim_.of(b_.iota(width_), 1, rank), within}), input->element);
  return {input->shape, {part}};
}

Jacobian Sparse::along(Node* direction) const {
  const Owner owner = run_from(b_.integer(0), groups_, kSlots + direction->rank());
  return {direction->shape, {{.owner = owner, .slopes = lift(direction, direction->shape)}}};
}

Node* Sparse::to_dense(const Jacobian& x) const {
  const Shape shape = with_slots(x.shape);
  Node* sum = nullptr;
  for (const Part& part : without_windows(x).parts) {
    Node* slopes = slim_.stretched(multiplied(widened(part, shape)).slopes, shape);
    sum = add_changes(b_, sum, part.is_negated ? b_.apply(Prim::Neg, {slopes}) : slopes);
  }
  return sum;
}

Jacobian Sparse::from_dense(Node* slopes) const {
  return {{slopes->shape.begin() + kSlots, slopes->shape.end()},
          {{.owner = run_from(b_.integer(0), groups_, slopes->rank()), .slopes = slopes}}};
}

Jacobian Sparse::add(Jacobian x, const Jacobian& y) const {
  if (x.parts.empty() || y.parts.empty()) return x.parts.empty() ? y : x;
  x = without_windows(std::move(x));
  std::ranges::copy(without_windows(y).parts, std::back_inserter(x.parts));
  return merged(std::move(x));
}

Jacobian Sparse::negate(Jacobian x) const {
  for (Part& part : x.parts) part.is_negated = !part.is_negated;
  return x;
}

Jacobian Sparse::scale(Jacobian x, Node* factor) const {
  x = without_windows(std::move(x));
  factor = lift(factor, x.shape);
  for (Part& part : x.parts) part.factor = part.factor != nullptr ? slim_.mul(part.factor, factor) : factor;
  return x;
}

Jacobian Sparse::mask(Jacobian x, Node* condition, bool keeps_where_true) const {
  x = without_windows(std::move(x));
  for (Part& part : x.parts) {
    // What is masked may not be finite, so a factor of 0 would not do.
    part = multiplied(part);
    Nodes operands = {lift(condition, x.shape), part.slopes, b_.like(part.slopes, 0)};
    if (!keeps_where_true) std::swap(operands[1], operands[2]);
    part.slopes = slim_.apply(Prim::Where, std::move(operands));
    part.is_unit = false;
  }
  return x;
}

Jacobian Sparse::cast(Jacobian x, primitives::Element element) const {
  for (Part& part : x.parts) {
    part = multiplied(part);
    part.slopes = b_.cast(part.slopes, element);
  }
  return x;
}

/// Its shapes and its map have the slots.
Part Sparse::view_part(Part part, const Shape& shape, const IndexMap& map) const {
  Shape own = shape;
  own[0] = part.slopes->shape[0];
  if (part.window) {
    part.window->axis = sole_dimension(map[part.window->axis]);
    own[part.window->axis] = part.window->length;
  }
  for (Node** tensor : {&part.slopes, &part.factor, &part.owner.table}) {
    if (*tensor != nullptr) *tensor = slim_.view(*tensor, own, map);
  }
  if (part.owner.table != nullptr) return part;
  part.owner.row = b_.compose({part.owner.row}, map, static_cast<int>(shape.size()))[0];
  settle_owner(part, shape);
  return part;
}

Jacobian Sparse::view(Jacobian x, const Shape& shape, const IndexMap& map) const {
  if (!x.parts.empty() && x.parts[0].window) {
    const int axis = x.parts[0].window->axis - kSlots;
    const int k = sole_dimension(map[axis]);
    const auto has_it = [&](const IndexRow& row) { return !row.steps[k]->equals(0); };
    if (k < 0 || !map[axis].offset->equals(0) || std::ranges::count_if(map, has_it) > 1 ||
        !slim_.are_equal(shape[k], x.shape[axis]))
      x = without_windows(std::move(x));
  }
  const IndexMap all = behind_slots(b_, map, shape.size());
  for (Part& part : x.parts) part = view_part(part, with_slots(shape), all);
  x.shape = shape;
  return x;
}

Jacobian Sparse::reshape(Jacobian x, const Shape& shape) const {
  if (x.shape == shape) return x;
  x = without_windows(std::move(x));
  const Shape from = with_slots(x.shape);
  const std::vector<Stretch> stretches = stretches_of(from, with_slots(shape));
  const auto reshaped = [&](Node* slim) {
    Shape before = slim->shape;
    Shape after(kSlots + shape.size(), b_.integer(1));
    std::copy_n(before.begin(), kSlots, after.begin());
    for (const Stretch& stretch : stretches) {
      if (std::ranges::all_of(stretch.from, [&](int d) { return is_one(slim->shape[d]); })) continue;
      for (const int d : stretch.from) before[d] = from[d];
      for (const int k : stretch.to) after[k] = shape[k - kSlots];
    }
    return b_.reshape(slim_.stretched(slim, before), after);
  };
  for (Part& part : x.parts) {
    part.slopes = reshaped(part.slopes);
    if (part.factor != nullptr) part.factor = reshaped(part.factor);
    Owner& owner = part.owner;
    bool stays_affine = owner.table == nullptr;
    Nodes steps(kSlots + shape.size(), b_.integer(0));
    for (const Stretch& stretch : stays_affine ? stretches : std::vector<Stretch>()) {
      if (std::ranges::none_of(stretch.from, [&](int d) { return owner.follows(d); })) continue;
      stays_affine &= stretch.from.size() == 1 && stretch.to.size() == 1;
      if (stays_affine) steps[stretch.to[0]] = owner.row.steps[stretch.from[0]];
    }
    if (stays_affine) {
      steps[0] = owner.row.steps[0];
      owner.row.steps = std::move(steps);
    } else {
      owner = {.table = reshaped(table_of(owner, from))};
      part.is_unit = false;
    }
  }
  x.shape = shape;
  return x;
}

/// The indices are slim, with one for each dimension of the value.
Node* Sparse::gather_slim(Node* x, const Nodes& indices) const {
  Shape shape(indices[0]->rank(), b_.integer(1));
  std::copy_n(x->shape.begin(), kSlots, shape.begin());
  Nodes used = {b_.broadcast(b_.integer(0), shape)};
  for (int d = kSlots; d < x->rank(); ++d) {
    if (!is_one(x->shape[d])) used.push_back(indices[d - kSlots]);
  }
  shape = Slim::joint_shape(used);
  if (used.size() == 1) return b_.reshape(x, shape);
  Nodes all;
  for (int d = 0; d < x->rank(); ++d) {
    all.push_back(is_one(x->shape[d]) ? b_.integer(0)
                  : d < kSlots        ? b_.places(shape, d)
                                      : slim_.stretched(indices[d - kSlots], shape));
  }
  return b_.gather(x, shape, all);
}

Jacobian Sparse::gather(Jacobian x, const Shape& shape, const Nodes& indices) const {
  x = without_windows(std::move(x));
  const int rank = kSlots + static_cast<int>(shape.size());
  Nodes slim;
  for (Node* index : indices) slim.push_back(slim_index(b_, index, rank));
  for (Part& part : x.parts) {
    if (is_dense(part)) {
      part.owner = run_from(part.owner.row.offset, part.slopes->shape[0], rank);
    } else {
      const std::optional<IndexRow> row = picked_row(b_, part.owner, slim);
      part.owner = row ? Owner{.row = *row}
                       : Owner{.table = gather_slim(table_of(part.owner, with_slots(x.shape)), slim)};
    }
    part.slopes = gather_slim(part.slopes, slim);
    if (part.factor != nullptr) part.factor = gather_slim(part.factor, slim);
    part.is_unit = false;
  }
  x.shape = shape;
  return x;
}

Jacobian Sparse::concat(const std::vector<Jacobian>& pieces, const Shape& shape, int axis) const {
  Jacobian whole{shape};
  Node* start = b_.integer(0);
  for (const Jacobian& piece : pieces) {
    Node* length = piece.shape[axis];
    for (Part part : merged(without_windows(piece)).parts) {
      if (part.owner.counts_coordinates)
        part.owner = {.table = table_of(part.owner, with_slots(piece.shape))};
      IndexRow& row = part.owner.row;
      if (part.owner.table == nullptr)
        row.offset = b_.sub(row.offset, b_.mul(row.steps[kSlots + axis], start));
      part.is_unit = false;
      part.window = {kSlots + axis, start, length};
      whole.parts.push_back(std::move(part));
    }
    start = b_.add(start, length);
  }
  return whole;
}

/// Its shape and its axes have the slots. Those axes keep size 1.
Part Sparse::sum_part(Part part, Shape shape, Axes axes, Node* other, bool other_is_left) const {
  part = multiplied(std::move(part));
  part.is_unit = false;
  if (const std::optional<Part::Window> window = std::exchange(part.window, std::nullopt)) {
    shape[window->axis] = window->length;
    if (other != nullptr && !is_one(other->shape[window->axis]))
      other = b_.slice(other, window->axis, window->start, window->length);
  }
  if (std::ranges::any_of(axes, [&](int axis) { return part.owner.follows(axis); })) {
    const bool is_plain = part.owner.table == nullptr && !part.owner.counts_coordinates;
    if (const int axis = is_plain ? sole_dimension(part.owner.row) : -1; axis >= 0) {
      // No two terms of the sum are by the same coordinate.
      IndexMap swap = b_.identity_map(part.slopes->rank());
      std::swap(swap[0], swap[axis]);
      shape[0] = std::exchange(shape[axis], b_.integer(1));
      Shape run = (part.slopes = slim_.view(part.slopes, shape, swap))->shape;
      run[0] = shape[0];
      part.slopes = slim_.stretched(part.slopes, run);
      if (other != nullptr) other = slim_.view(other, shape, swap);
      part.owner = run_from(part.owner.row.offset, shape[0], part.slopes->rank());
      std::erase(axes, axis);
    } else {
      part = widened(part, shape);
    }
  }
  const bool is_of_input = !part.slopes->is_tracked() && part.slopes->batches == 0 &&
                           count_hint(part.slopes->shape) == width_->hint * width_->hint;
  part.slopes =
      other_is_left ? slim_.sum(other, part.slopes, shape, axes) : slim_.sum(part.slopes, other, shape, axes);
  // These are only a first layer's weights again, but are read for every point.
  if (is_of_input && part.slopes->prim == Prim::Contract) part.slopes = in_row_major_order(b_, part.slopes);
  return part;
}

Jacobian Sparse::sum(Jacobian x, const Axes& axes, Node* other, bool other_is_left) const {
  const Axes all = past_slots(axes);
  const auto can_stay = [&](const Part& part) {
    return part.window && std::ranges::count(all, part.window->axis) > 0 &&
           !part.owner.follows(part.window->axis);
  };
  if (!std::ranges::all_of(x.parts, can_stay)) x = without_windows(std::move(x));
  if (other != nullptr) other = lift(other, x.shape);
  // The largest product comes last, so that it takes the others in as it is stored.
  std::ranges::sort(x.parts, {}, [](const Part& part) {
    return count_hint(Slim::joint_shape({part.slopes, part.factor}));
  });
  for (Part& part : x.parts) part = sum_part(part, with_slots(x.shape), all, other, other_is_left);
  const IndexMap map = putting_back(b_, static_cast<int>(x.shape.size()), axes);
  const Shape kept = without_axes(x.shape, axes);
  return merged(view(std::move(x), kept, map));
}

/// Of a whole part, for the group that `owner` gives each element.
Node* Sparse::slopes_at(const Part& dense, const Owner& owner, const Shape& shape) const {
  if (owner.table == nullptr && !owner.counts_coordinates) {
    IndexMap map = b_.identity_map(dense.slopes->rank());
    map[0] = owner.row;
    return slim_.view(dense.slopes, shape, std::move(map));
  }
  Node* table = table_of(owner, shape);
  Shape picked = Slim::joint_shape({dense.slopes, table});
  picked[0] = b_.integer(1);
  Nodes indices = {slim_.stretched(table, picked)};
  for (int d = 1; d < dense.slopes->rank(); ++d)
    indices.push_back(is_one(dense.slopes->shape[d]) ? b_.integer(0) : b_.places(picked, d));
  return b_.gather(dense.slopes, picked, indices);
}

/// Its shape and its axes have the slots. Null for zero.
Node* Sparse::dot_parts(Part x, Part y, const Shape& shape, const Axes& axes) const {
  const auto is_summed = [&](const Node* slim) {
    return slim != nullptr && std::ranges::any_of(axes, [&](int axis) { return !is_one(slim->shape[axis]); });
  };
  for (Part* part : {&x, &y}) {
    if (is_summed(part->factor)) *part = multiplied(*part);
  }
  Node* meet = nullptr;
  if (x.owner == y.owner && x.slopes->shape[0] == y.slopes->shape[0]) {
    // Their slots are the same.
  } else if (!is_dense(x) && !is_dense(y)) {
    meet = slim_.apply(Prim::Eq, {table_of(x.owner, shape), table_of(y.owner, shape)});
  } else if (is_dense(x) && is_dense(y)) {
    x = widened(x, shape);
    y = widened(y, shape);
  } else {
    Part& dense = is_dense(x) ? x : y;
    dense.slopes = slopes_at(widened(dense, shape), (is_dense(x) ? y : x).owner, shape);
  }
  const auto only_where_they_meet = [&](Node* slim) {
    return slim_.apply(Prim::Where, {std::exchange(meet, nullptr), slim, b_.like(slim, 0)});
  };
  if (is_summed(meet)) {
    Node*& slopes = Slim::covers(y.slopes->shape, meet->shape) ? y.slopes : x.slopes;
    slopes = only_where_they_meet(slopes);
  }
  Shape space = shape;
  space[0] = x.slopes->shape[0];
  Axes all = {0, 1};
  all.insert(all.end(), axes.begin(), axes.end());
  Node* sum = slim_.sum(x.slopes, y.slopes, space, all);
  for (Node* factor : {x.factor, y.factor}) {
    if (factor != nullptr) sum = slim_.mul(sum, factor);
  }
  if (meet != nullptr) sum = only_where_they_meet(sum);
  return x.is_negated != y.is_negated ? b_.apply(Prim::Neg, {sum}) : sum;
}

Node* Sparse::dot(const Jacobian& x, const Jacobian& y, const Axes& axes) const {
  const std::vector<Part> left = without_windows(x).parts;
  const std::vector<Part> right = without_windows(y).parts;
  const bool is_square = &x == &y;
  Node* total = nullptr;
  for (size_t i = 0; i < left.size(); ++i) {
    for (size_t j = is_square ? i : 0; j < right.size(); ++j) {
      Node* term = dot_parts(left[i], right[j], with_slots(x.shape), past_slots(axes));
      if (is_square && j > i) term = b_.add(term, term);
      total = total != nullptr ? slim_.apply(Prim::Add, {total, term}) : term;
    }
  }
  Axes gone = past_slots(axes);
  gone.insert(gone.begin(), {0, 1});
  const Shape shape = without_axes(x.shape, axes);
  return slim_.stretched(slim_.view(total, shape, putting_back(b_, total->rank(), gone)), shape);
}

}  // namespace rushlight::autodiff
