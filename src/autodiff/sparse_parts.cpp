// The owners of parts, and the ways in which parts are put together.

#include "autodiff/sparse.h"

namespace rushlight::autodiff {
namespace {

using primitives::IndexRow;

/// The products of each two parts are summed, so more sparse ones than this are made dense.
constexpr ptrdiff_t kMostSparseParts = 4;

Shape extent_of(const Part& part) { return Slim::joint_shape({part.slopes, part.factor}); }

}  // namespace

Shape Sparse::with_slots(const Shape& shape) const {
  Shape all = {groups_, width_};
  all.insert(all.end(), shape.begin(), shape.end());
  return all;
}

Node* Sparse::lift(Node* value, const Shape& shape) const {
  return slim_.of(value, kSlots, kSlots + static_cast<int>(shape.size()));
}

Owner Sparse::run_from(Node* first, Node* count, int rank) const {
  Owner owner{.row = {first, Nodes(rank, b_.integer(0))}};
  if (!is_one(count)) owner.row.steps[0] = b_.integer(1);
  return owner;
}

Node* Sparse::index_of(const IndexRow& row, const Shape& shape) const {
  const int rank = static_cast<int>(shape.size());
  Node* index = b_.broadcast(row.offset, Shape(rank, b_.integer(1)));
  for (int d = 0; d < rank; ++d) {
    if (row.steps[d]->equals(0)) continue;
    Node* places = b_.iota(shape[d]);
    if (!row.steps[d]->equals(1)) places = b_.mul(places, row.steps[d]);
    places = slim_.of(places, d, rank);
    index = index->is_single() && row.offset->equals(0) ? places : slim_.apply(Prim::Add, {index, places});
  }
  return index;
}

/// Of a sparse part. `shape` has the slots.
Node* Sparse::table_of(const Owner& owner, const Shape& shape) const {
  if (owner.table != nullptr) return owner.table;
  Node* index = index_of(owner.row, shape);
  return owner.counts_coordinates ? slim_.apply(Prim::Div, {index, width_}) : index;
}

/// A view of a flat input, such as `x.view(-1, 3)`, may leave each group a dimension of its own.
void Sparse::settle_owner(Part& part, const Shape& shape) const {
  IndexRow& row = part.owner.row;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (is_one(shape[d])) row.steps[d] = b_.integer(0);
  }
  if (!part.owner.counts_coordinates || !row.offset->is_constant() ||
      !std::ranges::all_of(row.steps, &Node::is_constant))
    return;
  const int64_t width = width_->hint;
  IndexRow group = {b_.integer(row.offset->hint / width), Nodes(shape.size(), b_.integer(0))};
  IndexRow within = {b_.integer(row.offset->hint % width), group.steps};
  Node* last = within.offset;
  for (size_t d = 0; d < shape.size(); ++d) {
    const int64_t step = row.steps[d]->hint;
    if (step % width == 0) {
      group.steps[d] = b_.integer(step / width);
      continue;
    }
    if (step < 0 || !shape[d]->is_constant()) return;
    within.steps[d] = row.steps[d];
    last = b_.add(last, b_.integer(step * (shape[d]->hint - 1)));
  }
  if (last->hint >= width) return;
  part.owner = {.row = group};
  if (!std::exchange(part.is_unit, false)) return;
  Node* coordinates = slim_.of(b_.iota(width_), 1, static_cast<int>(shape.size()));
  part.slopes = b_.cast(slim_.apply(Prim::Eq, {coordinates, index_of(within, shape)}), part.slopes->element);
}

bool Sparse::is_dense(const Part& part) const { return is_one(groups_) || !is_one(part.slopes->shape[0]); }

bool Sparse::is_whole(const Part& part) const {
  return is_one(groups_) || (is_dense(part) && slim_.are_equal(part.slopes->shape[0], groups_));
}

Part Sparse::multiplied(Part part) const {
  if (part.factor == nullptr) return part;
  part.slopes = slim_.mul(part.slopes, std::exchange(part.factor, nullptr));
  part.is_unit = false;
  return part;
}

/// With a slot for every group.
Part Sparse::widened(Part part, const Shape& shape) const {
  if (is_whole(part)) return part;
  const int rank = part.slopes->rank();
  if (is_dense(part)) {
    part.slopes = slim_.assemble({{part.owner.row.offset, part.slopes->shape[0], part.slopes}}, 0, groups_);
  } else {
    part = multiplied(part);
    Node* is_own = slim_.apply(Prim::Eq, {slim_.of(b_.iota(groups_), 0, rank), table_of(part.owner, shape)});
    part.slopes = slim_.apply(Prim::Where, {is_own, part.slopes, b_.like(part.slopes, 0)});
  }
  part.owner = run_from(b_.integer(0), groups_, rank);
  part.is_unit = false;
  return part;
}

/// The sum of two with the same slots. It keeps the first one's sign apart.
Part Sparse::joined(const Part& first, const Part& second, const Shape& shape) const {
  const Prim prim = first.is_negated == second.is_negated ? Prim::Add : Prim::Sub;
  Part sum = first;
  if (first.slopes == second.slopes) {
    Node* one = b_.broadcast(b_.like(first.slopes, 1), Shape(shape.size(), b_.integer(1)));
    const auto factor_of = [&](const Part& part) { return part.factor != nullptr ? part.factor : one; };
    sum.factor = slim_.apply(prim, {factor_of(first), factor_of(second)});
    return sum;
  }
  sum = multiplied(first);
  sum.slopes = slim_.apply(prim, {sum.slopes, multiplied(second).slopes});
  sum.is_unit = false;
  return sum;
}

/// One part for pieces with the same owner, whose windows are in order.
Part Sparse::filled(const std::vector<Part>& pieces, const Shape& shape) const {
  Part whole = {.owner = pieces[0].owner, .is_negated = pieces[0].is_negated};
  const int axis = pieces[0].window->axis;
  std::vector<Slim::Piece> slopes;
  Node* covered = b_.integer(0);
  for (const Part& piece : pieces) {
    Node* value = multiplied(piece).slopes;
    if (piece.is_negated != whole.is_negated) value = b_.apply(Prim::Neg, {value});
    slopes.push_back({piece.window->start, piece.window->length, value});
    covered = b_.add(covered, piece.window->length);
  }
  whole.slopes = slim_.assemble(slopes, axis, shape[axis]);
  if (!whole.owner.follows(axis)) return whole;
  if (whole.owner.table != nullptr) {
    whole.owner.table =
        slim_.assemble({{slopes[0].start, slopes[0].length, whole.owner.table}}, axis, shape[axis]);
  } else if (!slim_.are_equal(covered, shape[axis])) {
    // Between the windows, the row may name no group.
    Node* table = slim_.apply(Prim::Max, {table_of(whole.owner, shape), b_.integer(0)});
    whole.owner = {.table = slim_.apply(Prim::Min, {table, b_.sub(groups_, b_.integer(1))})};
  }
  return whole;
}

Jacobian Sparse::without_windows(Jacobian x) const {
  if (x.parts.empty() || !x.parts[0].window) return x;
  std::vector<std::vector<Part>> lines;
  for (const Part& part : x.parts) {
    const auto continues = [&](const std::vector<Part>& line) {
      const Part& last = line.back();
      return last.owner == part.owner && last.slopes->shape[0] == part.slopes->shape[0] &&
             last.window->start != part.window->start &&
             (part.owner.table == nullptr || !part.owner.follows(part.window->axis));
    };
    const auto line = std::ranges::find_if(lines, continues);
    (line != lines.end() ? *line : lines.emplace_back()).push_back(part);
  }
  x.parts.clear();
  for (const std::vector<Part>& line : lines) x.parts.push_back(filled(line, with_slots(x.shape)));
  return merged(std::move(x));
}

/// Makes one of dense parts whose runs of groups meet, such as those of the two spins.
void Sparse::join_runs(std::vector<Part>& parts) const {
  for (size_t i = 0; i < parts.size(); ++i) {
    for (size_t j = 0; j < parts.size(); ++j) {
      const Part& low = parts[i];
      const Part& high = parts[j];
      if (i == j || !is_dense(low) || !is_dense(high) ||
          !Slim::covers(extent_of(low), extent_of(high), kSlots) ||
          !Slim::covers(extent_of(high), extent_of(low), kSlots) ||
          !slim_.are_equal(b_.add(low.owner.row.offset, low.slopes->shape[0]), high.owner.row.offset))
        continue;
      Node* upper = multiplied(high).slopes;
      if (high.is_negated != low.is_negated) upper = b_.apply(Prim::Neg, {upper});
      Part both = multiplied(low);
      both.slopes = b_.concat({both.slopes, upper}, 0);
      parts[i] = both;
      parts.erase(parts.begin() + static_cast<ptrdiff_t>(j));
      return join_runs(parts);
    }
  }
}

Jacobian Sparse::merged(Jacobian x) const {
  const Shape shape = with_slots(x.shape);
  std::vector<Part> parts;
  for (const Part& part : x.parts) {
    const auto is_alike = [&](const Part& other) {
      return other.owner == part.owner && slim_.are_equal(other.slopes->shape[0], part.slopes->shape[0]);
    };
    const auto alike = std::ranges::find_if(parts, is_alike);
    if (alike != parts.end()) {
      *alike = joined(*alike, part, shape);
    } else {
      parts.push_back(part);
    }
  }
  if (parts.size() > 1 && !is_one(groups_)) join_runs(parts);
  const bool are_many =
      std::ranges::count_if(parts, [&](const Part& part) { return !is_dense(part); }) > kMostSparseParts;
  // The first whole part takes in those that would make it no larger.
  const auto whole = std::ranges::find_if(parts, [&](const Part& part) { return is_whole(part); });
  if (whole != parts.end()) std::rotate(parts.begin(), whole, whole + 1);
  if (are_many) parts[0] = widened(parts[0], shape);
  x.parts.clear();
  for (const Part& part : parts) {
    Shape extent = extent_of(part);
    for (int d = kSlots; d < std::ssize(shape); ++d) extent[d] = part.owner.follows(d) ? shape[d] : extent[d];
    const bool joins = !x.parts.empty() && is_whole(x.parts[0]) &&
                       (are_many || is_whole(part) || Slim::covers(extent_of(x.parts[0]), extent, kSlots));
    if (joins) {
      x.parts[0] = joined(x.parts[0], widened(part, shape), shape);
    } else {
      x.parts.push_back(part);
    }
  }
  return x;
}

}  // namespace rushlight::autodiff
