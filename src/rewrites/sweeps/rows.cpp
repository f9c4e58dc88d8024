#include "rewrites/sweeps/rows.h"

namespace rushlight::primitives {
namespace {

std::optional<int> row_of(std::span<const IndexRow> map, int k) {
  const auto found = std::ranges::find_if(map, [&](const IndexRow& row) { return !row.steps[k]->equals(0); });
  return found != map.end() ? std::optional(static_cast<int>(found - map.begin())) : std::nullopt;
}

}  // namespace

Rows::Rows(const Program& program) {
  for (const Node* guard : program.guards) {
    if (guard->prim != Prim::Eq || !guard->operands[0]->is_index()) continue;
    const Polynomial a = settled(guard->operands[0]);
    const Polynomial b = settled(guard->operands[1]);
    if (a != b) equals_.emplace(a, b);
  }
}

Polynomial Rows::settled(const Node* size) const {
  Polynomial value = size->polynomial;
  for (auto next = equals_.find(value); next != equals_.end(); next = equals_.find(value))
    value = next->second;
  return value;
}

bool Rows::are_equal(const Node* size, const Node* other) const {
  return size == other || settled(size) == settled(other);
}

/// The dimension that is all of a row, if one is.
std::optional<int> Rows::sole_dimension(const IndexRow& row, const Shape& space, const Node* size) const {
  std::optional<int> found;
  for (int k = 0; k < std::ssize(space); ++k) {
    if (row.steps[k]->equals(0) || space[k]->equals(1)) continue;
    if (found || !row.steps[k]->equals(1) || !are_equal(space[k], size)) return std::nullopt;
    found = k;
  }
  return row.offset->equals(0) ? found : std::nullopt;
}

std::optional<int> Rows::through(const IndexMap& map, const Shape& space, int k, const Node& operand) const {
  const std::optional<int> d = row_of(map, k);
  if (!d) return kNoAxis;
  const bool is_alone = !row_of(std::span(map).subspan(*d + 1), k);
  return is_alone && sole_dimension(map[*d], space, operand.shape[*d]) == k ? d : std::nullopt;
}

/// The dimension along which an index counts from 0 to this size, if it does no more.
std::optional<int> Rows::counted_dimension(const Node& index, const Node* size) const {
  if (index.prim == Prim::Iota) return are_equal(index.shape[0], size) ? std::optional(0) : std::nullopt;
  if (index.prim != Prim::View || index.operands[0]->prim != Prim::Iota) return std::nullopt;
  return sole_dimension(map_of(index)[0], index.shape, size);
}

std::optional<int> Rows::operand_axis(const Node& node, size_t i, int axis) const {
  const Node& operand = *node.operands[i];
  if (operand.rank() == 0) return kNoAxis;
  if (is_pointwise(node.prim)) return axis;
  if (is_procedure(node.prim))
    return axis < node.rank() - own_rank(node.prim) ? std::optional(axis) : std::nullopt;
  switch (node.prim) {
    case Prim::View:
      return through(map_of(node), node.shape, axis, operand);
    case Prim::Contract: {
      const auto& sum = node.as<payload::Contraction>();
      const std::optional<int> k = sole_dimension(sum.maps[2][axis], sum.space, node.shape[axis]);
      return k ? through(sum.maps[i], sum.space, *k, operand) : std::nullopt;
    }
    case Prim::Gather:
      for (int d = 0; i == 0 && d < operand.rank(); ++d) {
        if (counted_dimension(*node.operands[1 + d], operand.shape[d]) == axis) return d;
      }
      return i == 0 ? kNoAxis : axis;
    case Prim::Scatter: {
      const std::optional<int> k = counted_dimension(*node.operands[2 + axis], node.shape[axis]);
      return k && i == 0 ? axis : k;
    }
    case Prim::Update: {
      const Shape& space = node.operands[1]->shape;
      const std::optional<int> k = sole_dimension(map_of(node)[axis], space, node.shape[axis]);
      if (!k || through(map_of(node), space, *k, node) != axis) return std::nullopt;
      return i == 0 ? axis : k;
    }
    case Prim::Reshape: {
      const auto count_before = [](const Node& x, int end) {
        Polynomial count = 1;
        for (int d = 0; d < end; ++d) count = count * x.shape[d]->polynomial;
        return count;
      };
      for (int d = 0; d < operand.rank(); ++d) {
        if (are_equal(operand.shape[d], node.shape[axis]) &&
            count_before(operand, d) == count_before(node, axis))
          return d;
      }
      return std::nullopt;
    }
    case Prim::Reduce:
      for (int folded : node.as<payload::Fold>().axes) axis += folded <= axis ? 1 : 0;
      return axis;
    case Prim::Scan:
      return node.as<payload::Fold>().axes[0] != axis ? std::optional(axis) : std::nullopt;
    case Prim::Concat:
      return node.as<payload::Concat>().axis != axis ? std::optional(axis) : std::nullopt;
    case Prim::Attend:
      return axis < node.rank() - 2 ? std::optional(axis) : std::nullopt;
    default:
      return std::nullopt;
  }
}

std::optional<std::vector<int>> Rows::operand_axes(const Node& node, int axis) const {
  if (node.operands.empty() || info(node.prim).family >= Family::Transform) return std::nullopt;
  std::vector<int> axes;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const std::optional<int> along = operand_axis(node, i, axis);
    if (!along) return std::nullopt;
    axes.push_back(*along);
  }
  return axes;
}

std::optional<std::vector<int>> Rows::folded_axes(const Node& node, int axis) const {
  if (node.prim == Prim::Reduce) {
    const bool folds = std::ranges::binary_search(node.as<payload::Fold>().axes, axis);
    return folds ? std::optional(std::vector{axis}) : std::nullopt;
  }
  if (const auto* sum = node.find<payload::Contraction>(); sum != nullptr && axis >= sum->free) {
    const std::optional<int> left = through(sum->maps[0], sum->space, axis, *node.operands[0]);
    const std::optional<int> right = through(sum->maps[1], sum->space, axis, *node.operands[1]);
    return left && right ? std::optional(std::vector{*left, *right}) : std::nullopt;
  }
  if (node.prim != Prim::Scatter) return std::nullopt;
  std::vector<int> axes = {kNoAxis};
  for (const Node* operand : std::span(node.operands).subspan(1))
    axes.push_back(operand->rank() > 0 ? axis : kNoAxis);
  return axes;
}

Node* Rows::part_of(Builder& b, const Node& node, int axis, Node* rows, Nodes operands) const {
  Node part = node;
  part.shape[axis] = rows;
  part.operands = std::move(operands);
  if (auto* sum = std::get_if<payload::Contraction>(&part.payload))
    sum->space[sole_dimension(sum->maps[2][axis], sum->space, node.shape[axis]).value()] = rows;
  // An index that counts the rows starts again.
  if (const int d = node.prim == Prim::Gather ? operand_axis(node, 0, axis).value() : kNoAxis; d != kNoAxis)
    part.operands[1 + d] = b.places(part.shape, axis);
  if (node.prim == Prim::Scatter)
    part.operands[2 + axis] = b.places(part.operands[1]->shape, operand_axis(node, 1, axis).value());
  // Rows that come first lie one after another, however many there are.
  if (node.prim == Prim::Reshape && !rows->invariant && axis == 0 && operand_axis(node, 0, 0) == 0)
    return b.append(b.make({part.prim, part.element, part.shape, part.operands}));
  return b.copy(part, std::identity());
}

}  // namespace rushlight::primitives
