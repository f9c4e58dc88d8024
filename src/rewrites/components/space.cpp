#include "rewrites/components/space.h"

namespace rushlight::primitives::components {
namespace {

/// Each axis's dimension in a piece that has these parts, and that piece's shape.
void arrange(Builder& b, const Space& space, const std::vector<Part>& parts, std::vector<int>& places,
             Shape& shape) {
  places.assign(space.size(), -1);
  for (const bool rows : {true, false}) {
    for (size_t d = 0; d < space.size(); ++d) {
      const bool is_cut = space[d].partition != nullptr;
      if (space[d].is_rows != rows || (is_cut ? parts[d].count == 1 : space[d].size->equals(1))) continue;
      places[d] = static_cast<int>(shape.size());
      shape.push_back(is_cut ? b.integer(parts[d].count) : space[d].size);
    }
  }
}

/// These spare the builder its polynomials, as there may be very many cells.
Node* scaled(Builder& b, Node* scalar, int64_t factor) {
  return scalar->is_constant() ? b.integer(scalar->hint * factor) : b.mul(scalar, b.integer(factor));
}
Node* summed(Builder& b, Node* x, Node* y) {
  return x->is_constant() && y->is_constant() ? b.integer(x->hint + y->hint) : b.add(x, y);
}

/// Rewrites a row to count in the part that it stays in, and gives that part's number.
std::optional<int> enter_part(Builder& b, const Partition& partition, const Shape& shape, IndexRow& row) {
  if (!row.offset->is_constant() || row.offset->hint < 0 || row.offset->hint >= partition.size())
    return std::nullopt;
  const int label = partition.label(row.offset->hint);
  const Part& part = partition.parts()[label];
  int64_t least = (row.offset->hint - part.first) / part.step;
  int64_t most = least;
  row.offset = b.integer(least);
  for (size_t k = 0; k < shape.size(); ++k) {
    Node*& step = row.steps[k];
    if (step->equals(0)) continue;
    if (!step->is_constant() || !shape[k]->is_constant() || step->hint % part.step != 0) return std::nullopt;
    step = b.integer(step->hint / part.step);
    (step->hint < 0 ? least : most) += step->hint * (shape[k]->hint - 1);
  }
  return least >= 0 && most < part.count ? std::optional(label) : std::nullopt;
}

}  // namespace

int64_t count_cells(const Space& space) {
  int64_t count = 1;
  for (const Axis& axis : space) count = std::min(count * axis.count(), int64_t{1} << 40);
  return count;
}

std::vector<int64_t> coordinates_of(const Space& space, int64_t cell) {
  std::vector<int64_t> coordinates(space.size());
  for (size_t d = space.size(); d-- > 0; cell /= space[d].count()) coordinates[d] = cell % space[d].count();
  return coordinates;
}

Cell::Cell(Builder& b, const Space& space, int64_t number) : parts(space.size()) {
  for (size_t d = space.size(); d-- > 0; number /= space[d].count()) {
    const Partition* partition = space[d].partition;
    parts[d] = partition != nullptr ? partition->parts()[number % partition->count()]
                                    : Part{.count = bound_of(space[d].size)->hint};
  }
  arrange(b, space, parts, places, shape);
}

IndexMap Cell::narrow(Builder& b, const IndexMap& map) const {
  IndexMap narrowed;
  narrowed.reserve(map.size());
  Node* zero = b.integer(0);
  for (const IndexRow& row : map) {
    IndexRow& made = narrowed.emplace_back(IndexRow{row.offset, Nodes(shape.size(), zero)});
    for (size_t k = 0; k < parts.size(); ++k) {
      if (row.steps[k]->equals(0)) continue;
      if (parts[k].first != 0) made.offset = summed(b, made.offset, scaled(b, row.steps[k], parts[k].first));
      if (places[k] >= 0) made.steps[places[k]] = scaled(b, row.steps[k], parts[k].step);
    }
  }
  return narrowed;
}

std::optional<Location> locate(Builder& b, const Space& space, const Shape& shape, const IndexMap& map) {
  Location location;
  IndexMap rows = map;
  std::vector<Part> parts(space.size());
  for (size_t d = 0; d < space.size(); ++d) {
    const Partition* partition = space[d].partition;
    if (partition == nullptr) continue;
    const std::optional<int> label = enter_part(b, *partition, shape, rows[d]);
    if (!label) return std::nullopt;
    location.cell = location.cell * partition->count() + *label;
    parts[d] = partition->parts()[*label];
  }
  std::vector<int> places;
  arrange(b, space, parts, places, location.shape);
  location.map.resize(location.shape.size());
  for (size_t d = 0; d < space.size(); ++d) {
    if (places[d] >= 0) location.map[places[d]] = std::move(rows[d]);
  }
  return location;
}

std::vector<int> dimensions_in(const IndexRow& row) {
  std::vector<int> dimensions;
  for (int k = 0; k < std::ssize(row.steps); ++k) {
    if (!row.steps[k]->equals(0)) dimensions.push_back(k);
  }
  return dimensions;
}

std::optional<std::vector<int>> covering_dimensions(const IndexMap& map, const Shape& from, const Shape& to) {
  std::vector<int> covering;
  for (size_t d = 0; d < map.size(); ++d) {
    if (to[d]->equals(1)) continue;
    const std::vector<int> moving = dimensions_in(map[d]);
    if (moving.size() != 1 || !map[d].offset->equals(0) || !map[d].steps[moving[0]]->equals(1) ||
        from[moving[0]] != to[d] || std::ranges::count(covering, moving[0]) > 0)
      return std::nullopt;
    covering.push_back(moving[0]);
  }
  return covering;
}

std::optional<std::vector<std::vector<int>>> merged_dimensions(const Shape& from, const Shape& to) {
  std::vector<std::vector<int>> groups(to.size());
  int next = 0;
  for (size_t d = 0; d < to.size(); ++d) {
    for (Polynomial covered = 1; covered != to[d]->polynomial; ++next) {
      if (next == std::ssize(from)) return std::nullopt;
      if (!from[next]->equals(1)) groups[d].push_back(next);
      covered = covered * from[next]->polynomial;
    }
  }
  const bool is_whole =
      std::all_of(from.begin() + next, from.end(), [](Node* size) { return size->equals(1); });
  return is_whole ? std::optional(std::move(groups)) : std::nullopt;
}

std::optional<IndexRow> counting_row(Builder& b, Node* index, int rank) {
  if (index->rank() == 0 && index->invariant) return IndexRow{index, Nodes(rank, b.integer(0))};
  if (index->prim == Prim::Iota) return b.identity_map(1)[0];
  if (index->prim == Prim::View && index->rank() == rank && index->operands[0]->prim == Prim::Iota)
    return map_of(*index)[0];
  return std::nullopt;
}

}  // namespace rushlight::primitives::components
