#include "rewrites/components/rules.h"

#include "rewrites/components/signs.h"

namespace rushlight::primitives::components {
namespace {

/// A product whose operands are whole is not cut into more pieces than this, unless that puts its channels
/// next to each other.
constexpr int64_t kMostProducts = 16;

Shape sizes_of(const Space& space) {
  Shape shape;
  for (const Axis& axis : space) shape.push_back(axis.size);
  return shape;
}

/// What the parts of some neighbouring axes make of the axis that merges them.
std::optional<Part> merged_part(const Space& space, const Cell& cell, const std::vector<int>& group) {
  Part merged;
  int64_t stride = 1;
  for (size_t k = group.size(); k-- > 0; stride *= space[group[k]].size->hint) {
    const Part& part = cell.parts[group[k]];
    merged.first += stride * part.first;
    if (part.count == 1) continue;
    if (merged.count == 1) merged.step = stride * part.step;
    if (stride * part.step != merged.step * merged.count) return std::nullopt;
    merged.count *= part.count;
  }
  return merged;
}

}  // namespace

Rules::Rules(Algebra& algebra, Store& store)
    : algebra_(algebra), b_(algebra.b), store_(store), keeps_signs_(find_signed_zeros(b_.program())) {}

std::optional<Pieces> Rules::make(const Node& node, const Cuts::Spaces& spaces) {
  std::optional<Pieces> pieces = make_pieces(node, spaces);
  const auto* fold = node.find<payload::Fold>();
  const bool sums = node.prim == Prim::Contract || (fold != nullptr && fold->combine == Prim::Add);
  if (!pieces || !sums || !keeps_signs_[node.id] || !is_float(node.element)) return pieces;
  // A sum starts from +0.0, so that it is never -0.0.
  for (int64_t number = 0; Value & value : pieces->values) {
    Node* total = store_.node_of(value, Cell(b_, pieces->space, number++).shape, node.element);
    value = {algebra_.apply(Prim::Add, {b_.like(&node, 0), total}, node.element)};
  }
  return pieces;
}

std::optional<Pieces> Rules::make_pieces(const Node& node, const Cuts::Spaces& spaces) {
  if (is_pointwise(node.prim)) return pointwise(node, spaces.own);
  if (node.prim == Prim::Gather) return gather(node, spaces.own);
  if (node.prim == Prim::Reduce) return reduce(node, spaces);
  if (node.prim == Prim::Concat) return concat(node, spaces);
  if (node.prim == Prim::Update) return update(node, spaces);
  if (node.prim == Prim::Scatter) return scatter(node, spaces);
  const Space& inner = spaces.inner[0];
  if (node.prim == Prim::Reshape)
    return merge(read_all(node.operands[0], inner, Sums::Kept), spaces.own, node.element);
  const auto& sum = node.as<payload::Contraction>();
  const auto is_single = [](const Axis& axis) { return axis.size->equals(axis.count()); };
  if (std::all_of(inner.begin() + sum.free, inner.end(), is_single))
    return merge(multiply(node, inner, sum.free, {sum.maps[0], sum.maps[1]}), spaces.own, node.element);
  if (count_cells(inner) > kMostProducts && spaces.own.back().partition == nullptr &&
      store_.count_pieces(*node.operands[0]) * store_.count_pieces(*node.operands[1]) == 1)
    return std::nullopt;
  return merge(contract(node, inner), spaces.own, node.element);
}

Pieces Rules::read_all(Node* node, const Space& space, Sums sums) {
  const Pieces given = store_.read(node, space, sums);
  Pieces pieces{space};
  for (int64_t number = 0; number < count_cells(space); ++number)
    pieces.values.push_back(store_.in_cell(given, space, number, {b_, space, number}));
  return pieces;
}

Pieces Rules::pointwise(const Node& node, const Space& space) {
  const bool skips_zeros = is_float(node.element) && !keeps_signs_[node.id];
  if (skips_zeros && count_cells(space) > 1 && node.prim == Prim::Mul) {
    const auto map = [&](size_t i) { return b_.identity_map(node.operands[i]->rank()); };
    return multiply(node, space, node.rank(), {map(0), map(1)});
  }
  const bool is_linear =
      skips_zeros && (node.prim == Prim::Add || node.prim == Prim::Sub || node.prim == Prim::Neg);
  std::vector<Pieces> in;
  for (Node* operand : node.operands)
    in.push_back(read_all(operand, space, is_linear ? Sums::Kept : Sums::Computed));
  Pieces pieces{space};
  for (size_t i = 0; i < in[0].values.size(); ++i) {
    Nodes operands;
    for (const Pieces& operand : in) operands.push_back(operand.values[i].node);
    Value last = in.back().values[i];
    const Value& first = in[0].values[i];
    if (std::ranges::count(operands, nullptr) == 0 && !(is_linear && (last.is_zero() || first.is_zero()))) {
      pieces.values.push_back({algebra_.apply(node.prim, std::move(operands), node.element)});
      continue;
    }
    const std::pair<Value, Value> negated{{b_.like(&node, -1)}, last};
    if (node.prim != Prim::Add && !last.is_zero()) last = algebra_.dot({&negated, 1}, node.element);
    pieces.values.push_back(node.prim == Prim::Neg ? last : algebra_.add(first, last, node.element));
  }
  return pieces;
}

Value Rules::combined(Prim combine, const Value& x, const Value& y, const Shape& shape, Element element) {
  if (combine == Prim::Add && is_float(element)) return algebra_.add(x, y, element);
  return {algebra_.apply(combine, {store_.node_of(x, shape, element), store_.node_of(y, shape, element)},
                         element)};
}

Pieces Rules::reduce(const Node& node, const Cuts::Spaces& spaces) {
  const auto& [combine, axes] = node.as<payload::Fold>();
  const Space& space = spaces.inner[0];
  const bool keeps_sums = combine == Prim::Add && std::ranges::all_of(axes, [&](int d) {
                            return space[d].size->equals(space[d].count());
                          });
  const Pieces given = read_all(node.operands[0], space, keeps_sums ? Sums::Kept : Sums::Computed);
  // For each result, the pieces of one shape are combined before they are folded.
  struct Group {
    Value total;
    Shape shape;
    std::vector<int> folded;
  };
  std::vector<std::map<std::vector<int64_t>, Group>> groups(count_cells(spaces.own));
  for (int64_t number = 0; number < std::ssize(given.values); ++number) {
    const Cell cell(b_, space, number);
    const std::vector<int64_t> coordinates = coordinates_of(space, number);
    int64_t place = 0;
    std::vector<int64_t> counts;
    std::vector<int> folded;
    for (int d = 0; d < std::ssize(space); ++d) {
      if (!std::ranges::binary_search(axes, d)) {
        place = place * space[d].count() + coordinates[d];
        continue;
      }
      counts.push_back(cell.parts[d].count);
      if (cell.places[d] >= 0) folded.push_back(cell.places[d]);
    }
    std::ranges::sort(folded);
    const Value& value = given.values[number];
    const auto [found, is_new] = groups[place].try_emplace(counts, Group{value, cell.shape, folded});
    Value& total = found->second.total;
    if (!is_new) total = combined(combine, total, value, cell.shape, node.element);
  }
  Pieces pieces{spaces.own};
  for (const auto& parts : groups) {
    const Shape kept = Cell(b_, spaces.own, std::ssize(pieces.values)).shape;
    std::optional<Value> total;
    for (const auto& [counts, group] : parts) {
      auto [value, shape, folded] = group;
      if (!folded.empty() && !(combine == Prim::Add && value.is_zero()))
        value = {b_.reduce(combine, store_.node_of(value, shape, node.element), folded)};
      total = total ? combined(combine, *total, value, kept, node.element) : value;
    }
    pieces.values.push_back(total.value_or(Value()));
  }
  return pieces;
}

std::vector<Rules::Picks> Rules::picks_of(const Node& node, const Space& space) {
  const Shape& sizes = node.operands[0]->shape;
  const int rank = static_cast<int>(space.size());
  IndexMap map;
  std::map<int, Pieces> given;
  for (Node* index : std::span(node.operands).last(sizes.size())) {
    const int d = static_cast<int>(map.size());
    const std::optional<IndexRow> row = counting_row(b_, index, rank);
    map.push_back(row.value_or(IndexRow{b_.integer(0), Nodes(rank, b_.integer(0))}));
    if (!row && !sizes[d]->equals(1)) given[d] = read_all(index, space, Sums::Computed);
  }
  std::vector<Picks> all;
  for (int64_t number = 0; number < count_cells(space); ++number) {
    Picks& picks = all.emplace_back(Picks{Cell(b_, space, number).narrow(b_, map)});
    for (const auto& [d, pieces] : given) {
      Node* index = pieces.values[number].node;
      if (index->is_constant() && sizes[d]->is_constant() && index->hint >= 0 &&
          index->hint < sizes[d]->hint) {
        picks.map[d].offset = index;
      } else {
        picks.dimensions.push_back(d);
        picks.indices.push_back(index);
      }
    }
  }
  return all;
}

Pieces Rules::gather(const Node& node, const Space& space) {
  Node* source = node.operands[0];
  Pieces pieces{space};
  for (const Picks& picks : picks_of(node, space)) {
    const Shape shape = Cell(b_, space, std::ssize(pieces.values)).shape;
    if (picks.indices.empty()) {
      pieces.values.push_back(store_.fetch(source, shape, picks.map, Sums::Computed));
      continue;
    }
    // It picks from a tensor that has the dimensions that the data index, and then those that are counted.
    Shape from;
    Nodes indices = picks.indices;
    std::vector<int> counted;
    for (int d : picks.dimensions) from.push_back(source->shape[d]);
    for (int k = 0; k < std::ssize(shape); ++k) {
      if (!uses_dimension(picks.map, k)) continue;
      counted.push_back(k);
      from.push_back(shape[k]);
      indices.push_back(b_.places(shape, k));
    }
    IndexMap map;
    for (const IndexRow& row : picks.map) {
      IndexRow& made = map.emplace_back(IndexRow{row.offset, Nodes(picks.dimensions.size(), b_.integer(0))});
      for (int k : counted) made.steps.push_back(row.steps[k]);
    }
    for (size_t k = 0; k < picks.dimensions.size(); ++k) map[picks.dimensions[k]].steps[k] = b_.integer(1);
    Node* table = store_.fetch(source, from, std::move(map), Sums::Computed).node;
    pieces.values.push_back({table->rank() == 0 ? table : b_.gather(table, shape, indices)});
  }
  return pieces;
}

bool Rules::write(Pieces& base, Value value, const Shape& shape, const IndexMap& map, Prim combine,
                  Element element) {
  const std::optional<Location> location = locate(b_, base.space, shape, map);
  if (!location) return false;
  Value& piece = base.values[location->cell];
  const auto covering = covering_dimensions(location->map, shape, location->shape);
  if (covering && covering->size() == shape.size()) {
    std::vector<int> axes(shape.size());
    for (int d = 0; d < std::ssize(axes); ++d) axes[(*covering)[d]] = d;
    value = store_.spread(value, location->shape, axes);
    piece = combine == Prim::Update ? value : combined(combine, piece, value, location->shape, element);
    return true;
  }
  if (combine != Prim::Update)
    value = combined(combine, algebra_.view(piece, shape, location->map), value, shape, element);
  if (!value.is_zero() || value.node != piece.node)
    piece = {b_.update(store_.node_of(piece, location->shape, element), store_.node_of(value, shape, element),
                       location->map)};
  return true;
}

bool Rules::write_all(Pieces& base, Node* value, const Space& space, const IndexMap& map) {
  const Pieces given = read_all(value, space, Sums::Kept);
  for (int64_t number = 0; number < std::ssize(given.values); ++number) {
    const Cell cell(b_, space, number);
    if (!write(base, given.values[number], cell.shape, cell.narrow(b_, map), Prim::Update, value->element))
      return false;
  }
  return true;
}

std::optional<Pieces> Rules::concat(const Node& node, const Cuts::Spaces& spaces) {
  if (count_cells(spaces.own) == 1) return std::nullopt;
  Pieces pieces{spaces.own, std::vector(count_cells(spaces.own), Value{b_.constant(node.element, 0)})};
  IndexMap map = b_.identity_map(node.rank());
  const int axis = node.as<payload::Concat>().axis;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    if (!write_all(pieces, node.operands[i], spaces.inner[i], map)) return std::nullopt;
    map[axis].offset = b_.add(map[axis].offset, node.operands[i]->shape[axis]);
  }
  return pieces;
}

std::optional<Pieces> Rules::update(const Node& node, const Cuts::Spaces& spaces) {
  Pieces pieces = read_all(node.operands[0], spaces.own, Sums::Kept);
  if (!write_all(pieces, node.operands[1], spaces.inner[0], map_of(node))) return std::nullopt;
  return pieces;
}

std::optional<Pieces> Rules::scatter(const Node& node, const Cuts::Spaces& spaces) {
  const Prim combine = node.as<payload::Scatter>().combine;
  const Space& space = spaces.inner[0];
  Pieces pieces = read_all(node.operands[0], spaces.own, Sums::Computed);
  const Pieces given = read_all(node.operands[1], space, Sums::Computed);
  for (int64_t number = 0; Picks & picks : picks_of(node, space)) {
    const Shape shape = Cell(b_, space, number).shape;
    const Value& value = given.values[number++];
    if (combine == Prim::Add && value.is_zero()) continue;
    Node* taken = store_.node_of(value, shape, node.element);
    const auto overlaps = [](const IndexRow& row) { return dimensions_in(row).size() > 1; };
    if (picks.indices.empty()) {
      // The elements that meet are folded first.
      Shape kept;
      std::vector<int> folded;
      for (int k = static_cast<int>(shape.size()); k-- > 0;) {
        if (uses_dimension(picks.map, k)) {
          kept.insert(kept.begin(), shape[k]);
          continue;
        }
        folded.insert(folded.begin(), k);
        for (IndexRow& row : picks.map) row.steps.erase(row.steps.begin() + k);
      }
      if (std::ranges::any_of(picks.map, overlaps) || (combine == Prim::Update && !folded.empty()) ||
          !write(pieces, folded.empty() ? value : Value{b_.reduce(combine, taken, folded)}, kept, picks.map,
                 combine, node.element))
        return std::nullopt;
      continue;
    }
    // What the data index gets dimensions after those of the value.
    Shape reach = shape;
    for (int d : picks.dimensions) {
      reach.push_back(node.shape[d]);
      for (int row = 0; row < node.rank(); ++row)
        picks.map[row].steps.push_back(b_.integer(row == d ? 1 : 0));
    }
    std::optional<Location> location = locate(b_, spaces.own, reach, picks.map);
    if (!location) return std::nullopt;
    Nodes indices;
    for (IndexRow& row : location->map) {
      const std::vector<int> moving = dimensions_in(row);
      row.steps.resize(shape.size());
      indices.push_back(!moving.empty() && moving[0] >= std::ssize(shape)
                            ? picks.indices[moving[0] - shape.size()]
                            : b_.view(b_.iota(location->shape[indices.size()]), shape, {row}));
    }
    Value& piece = pieces.values[location->cell];
    piece = {b_.scatter(combine, store_.node_of(piece, location->shape, node.element), taken, indices)};
  }
  return pieces;
}

std::optional<Pieces> Rules::merge(const Pieces& given, const Space& space, Element element) {
  const auto groups = merged_dimensions(sizes_of(given.space), sizes_of(space));
  if (!groups || count_cells(space) != std::ssize(given.values)) return std::nullopt;
  Pieces pieces{space, given.values};
  for (int64_t number = 0; number < std::ssize(given.values); ++number) {
    const Cell from(b_, given.space, number);
    int64_t place = 0;
    for (size_t d = 0; d < space.size(); ++d) {
      const Partition* partition = space[d].partition;
      const auto is_cut = [&](int k) { return given.space[k].partition != nullptr; };
      if (partition == nullptr && std::ranges::any_of((*groups)[d], is_cut)) return std::nullopt;
      if (partition == nullptr) continue;
      const std::optional<Part> part = merged_part(given.space, from, (*groups)[d]);
      if (!part || partition->parts()[partition->label(part->first)] != *part) return std::nullopt;
      place = place * partition->count() + partition->label(part->first);
    }
    Value& value = pieces.values[place] = given.values[number];
    if (value.node != nullptr && value.node->rank() == 0) continue;
    // The dimensions that merge are put next to each other, in the order of the new piece.
    const Cell to(b_, space, place);
    Shape ordered;
    std::vector<int> axes(from.shape.size());
    for (int position = 0; position < std::ssize(to.shape); ++position) {
      for (int k : (*groups)[std::ranges::find(to.places, position) - to.places.begin()]) {
        if (from.places[k] < 0) continue;
        axes[from.places[k]] = static_cast<int>(ordered.size());
        ordered.push_back(from.shape[from.places[k]]);
      }
    }
    value = store_.spread(value, ordered, axes);
    if (ordered.size() != to.shape.size())
      value = {b_.reshape(store_.node_of(value, ordered, element), to.shape)};
  }
  return pieces;
}

}  // namespace rushlight::primitives::components
