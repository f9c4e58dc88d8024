#include "rewrites/components/pieces.h"

#include "rewrites/components/factor.h"

namespace rushlight::primitives::components {
namespace {

/// What is multiplied by a constant with so many elements is kept as sums. With a smaller one, the program's
/// own order of products is good enough.
constexpr size_t kLargeConstant = 1000;
/// Where more pieces must be put together again, as for a result of the region, cutting does not pay.
constexpr int64_t kMostAssembled = 128;

/// Makes it a map to what `node` is a view of.
Node* see_through(Builder& b, Node* node, IndexMap& map, size_t rank) {
  for (; node->prim == Prim::View; node = node->operands[0])
    map = b.compose(map_of(*node), map, static_cast<int>(rank));
  return node;
}

}  // namespace

void Store::put(const Node& node, Pieces pieces) {
  size_t degree = 0;
  for (const Value& value : pieces.values) {
    if (value.node != nullptr) continue;
    for (const Term& term : *value.sum) degree = std::max({degree, term.factors.size(), size_t{1}});
  }
  tensors_[&node] = {std::move(pieces), degree};
}

int64_t Store::count_pieces(const Node& node) const {
  return has(node) ? std::ssize(tensors_.at(source_of(&node)).pieces.values) : 1;
}

size_t Store::degree_of(const Node& node) const {
  return has(node) && !computed_.contains(source_of(&node)) ? tensors_.at(source_of(&node)).degree : 0;
}

const std::vector<Value>& Store::computed(const Node& node) {
  const Tensor& tensor = tensors_.at(&node);
  if (tensor.degree == 0) return tensor.pieces.values;
  if (const auto found = computed_.find(&node); found != computed_.end()) return *found->second;
  std::vector<Value> values = tensor.pieces.values;
  std::map<Shape, std::vector<size_t>, ByIds> by_shape;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].node == nullptr)
      by_shape[Cell(b_, tensor.pieces.space, static_cast<int64_t>(i)).shape].push_back(i);
  }
  for (const auto& [shape, cells] : by_shape) {
    std::vector<Sum> sums;
    for (size_t i : cells) sums.push_back(*values[i].sum);
    for (size_t k = 0; Node * made : factor(algebra_, std::move(sums), node.element))
      values[cells[k++]] = {made};
  }
  return *(computed_[&node] = std::make_shared<const std::vector<Value>>(std::move(values)));
}

Value Store::constant(const Node& source, const Constants::Table& table, int64_t place) {
  const Word word = table.elements[place];
  if (!is_float(source.element) || table.elements.size() < kLargeConstant || to_real(word) == 0)
    return {b_.constant(source.element, word)};
  return {.sum = std::make_shared<const Sum>(Sum{{.scale = to_real(word)}})};
}

std::optional<std::vector<Value>> Store::read_table(const Node& source, const Space& space,
                                                    const IndexMap& map) {
  const auto found = cuts_.tables.find(&source);
  if (found == cuts_.tables.end()) return std::nullopt;
  bool fits = std::ranges::all_of(space, [](const Axis& axis) { return axis.size->equals(axis.count()); });
  for_each_extent(map, [&](const Node* extent) { fits &= extent->is_constant(); });
  if (!fits) return std::nullopt;
  const std::vector<int64_t> strides = row_major_strides(source.shape);
  int64_t first = 0;
  std::vector<int64_t> counts;
  std::vector<int64_t> steps(space.size());
  for (const Axis& axis : space) counts.push_back(axis.count());
  for (size_t d = 0; d < map.size(); ++d) {
    first += strides[d] * map[d].offset->hint;
    for (size_t k = 0; k < steps.size(); ++k) steps[k] += strides[d] * map[d].steps[k]->hint;
  }
  const Constants::Table& table = *found->second;
  const Value zero{b_.constant(source.element, 0)};
  std::vector<Value> values;
  for (int64_t place : offsets_of(first, counts, steps)) {
    if (place < 0 || place >= std::ssize(table.elements)) return std::nullopt;
    values.push_back(table.elements[place] == 0 ? zero : constant(source, table, place));
  }
  assumed.insert(table.words.begin(), table.words.end());
  return values;
}

Value Store::fetch(Node* node, const Shape& shape, IndexMap map, Sums sums) {
  node = see_through(b_, node, map, shape.size());
  if (const auto found = tensors_.find(node); found != tensors_.end()) {
    const Pieces& pieces = found->second.pieces;
    if (const std::optional<Location> location = locate(b_, pieces.space, shape, map)) {
      const bool keeps = sums == Sums::Kept && !computed_.contains(node);
      return algebra_.view((keeps ? pieces.values : computed(*node))[location->cell], shape, location->map);
    }
  }
  return algebra_.view(Value{whole(node)}, shape, map);
}

Pieces Store::read(Node* node, const Space& space, IndexMap map, Sums sums) {
  node = see_through(b_, node, map, space.size());
  Pieces pieces{space};
  for (int k = 0; k < std::ssize(space); ++k) {
    if (!uses_dimension(map, k)) pieces.space[k] = {b_.integer(1)};
  }
  if (std::optional<std::vector<Value>> values = read_table(*node, pieces.space, map)) {
    pieces.values = std::move(*values);
    for (Value& value : pieces.values) {
      if (sums == Sums::Computed && value.node == nullptr) value = {b_.like(node, value.sum->front().scale)};
    }
    return pieces;
  }
  for (int64_t number = 0, count = count_cells(pieces.space); number < count; ++number) {
    const Cell cell(b_, pieces.space, number);
    pieces.values.push_back(fetch(node, cell.shape, cell.narrow(b_, map), sums));
  }
  return pieces;
}

Value Store::spread(const Value& value, const Shape& shape, const std::vector<int>& axes) {
  const bool stays = axes.size() == shape.size() && std::ranges::is_sorted(axes);
  if (stays || axes.empty() || (value.node != nullptr && value.node->rank() == 0)) return value;
  return algebra_.view(value, shape, b_.picking_map(axes, static_cast<int>(shape.size())));
}

Value Store::in_cell(const Pieces& pieces, const Space& space, int64_t number, const Cell& cell) {
  const std::vector<int64_t> coordinates = coordinates_of(space, number);
  int64_t place = 0;
  std::vector<int> axes;
  for (size_t k = 0; k < space.size(); ++k) {
    if (pieces.space[k].size->equals(1)) continue;
    place = place * space[k].count() + coordinates[k];
    if (cell.places[k] >= 0) axes.push_back(cell.places[k]);
  }
  std::ranges::sort(axes);
  return spread(pieces.values[place], cell.shape, axes);
}

Node* Store::node_of(const Value& value, const Shape& shape, Element element) {
  Node* node = value.node != nullptr ? value.node : factor(algebra_, {*value.sum}, element)[0];
  return node->rank() == 0 ? b_.broadcast(node, shape) : node;
}

Node* Store::assemble(const Node& node, const Space& space, const std::vector<Value>& values) {
  require(
      std::ranges::count_if(values, [](const Value& value) { return !value.is_zero(); }) <= kMostAssembled,
      kTooLong);
  Node* made = b_.zeros_like(&node);
  for (int64_t number = 0; number < std::ssize(values); ++number) {
    if (values[number].node->equals(0)) continue;
    const Cell cell(b_, space, number);
    Node* piece = node_of(values[number], cell.shape, node.element);
    if (values.size() > 1) {
      made = b_.update(made, piece, cell.narrow(b_, b_.identity_map(node.rank())));
      continue;
    }
    std::vector<int> axes(cell.shape.size());
    for (int d = 0; d < node.rank(); ++d) {
      if (cell.places[d] >= 0) axes[cell.places[d]] = d;
    }
    made = b_.view(piece, node.shape, b_.picking_map(axes, node.rank()));
  }
  return made;
}

Node* Store::whole(Node* node) {
  if (!has(*node) || node->is_index()) return node;
  if (const auto found = wholes_.find(node); found != wholes_.end()) return found->second;
  Node* made = nullptr;
  const auto spaces = cuts_.spaces.find(node);
  if (node->prim != Prim::View) {
    made = assemble(*node, tensors_.at(node).pieces.space, computed(*node));
  } else if (spaces == cuts_.spaces.end() || count_cells(spaces->second.own) == 1 ||
             count_cells(spaces->second.own) > count_pieces(*node)) {
    made = node_of(fetch(node, node->shape, b_.identity_map(node->rank()), Sums::Computed), node->shape,
                   node->element);
  } else {
    const Space& space = spaces->second.own;
    const Pieces pieces = read(node, space, Sums::Computed);
    std::vector<Value> values;
    for (int64_t number = 0; number < count_cells(space); ++number)
      values.push_back(in_cell(pieces, space, number, {b_, space, number}));
    made = assemble(*node, space, values);
  }
  return wholes_[node] = made;
}

void Store::in_body(const std::function<void()>& fill) {
  auto computed = computed_;
  auto wholes = wholes_;
  fill();
  computed_ = std::move(computed);
  wholes_ = std::move(wholes);
}

}  // namespace rushlight::primitives::components
