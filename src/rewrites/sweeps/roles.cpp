#include "rewrites/sweeps/roles.h"

namespace rushlight::primitives::sweeps {
namespace {

/// In elements of a row.
constexpr int64_t kLeastWorthSorting = 16;
/// Each task has a copy of a total.
constexpr int64_t kLargestTotal = 1 << 16;

/// A convolution has schedules of its own, for whole images.
bool has_windows(const Node& node) {
  const auto* sum = node.find<payload::Contraction>();
  const auto slides = [](const IndexRow& row) {
    return std::ranges::count_if(row.steps, [](const Node* step) { return step->equals(1); }) > 1;
  };
  return sum != nullptr && sum->space.size() > 3 &&
         (std::ranges::any_of(sum->maps[0], slides) || std::ranges::any_of(sum->maps[1], slides));
}

}  // namespace

Roles::Roles(const Stretch& stretch, const Rows& rows, const Axis& axis)
    : stretch(stretch), rows(rows), axis(axis) {
  assign_all();
  for (int key = 0; key < std::ssize(key_widths); ++key) {
    if (key_widths[key] < kLeastWorthSorting) minor_keys_.insert(key);
  }
  if (!minor_keys_.empty()) assign_all();
}

void Roles::assign_all() {
  members_.clear();
  std::ranges::fill(key_widths, 0);
  for (const Node* node : stretch.nodes) {
    Member& member = members_[node] = classify(*node);
    if (member.role == Role::Send) key_widths[member.key] += member.width;
    for (const Node* whole : wholes_for(*node)) member.level = std::max(member.level, level_of_whole(whole));
    for (size_t i = 0; i < node->operands.size(); ++i) {
      if (is_inner(*node, i)) member.level = std::max(member.level, of(node->operands[i]).level);
    }
  }
}

const Member& Roles::of(const Node* node) const {
  static const Member kOutside;
  const auto* target = node->prim == Prim::Parameter ? node->find<payload::Target>() : nullptr;
  const auto found = members_.find(target != nullptr ? target->owner : node);
  return found != members_.end() ? found->second : kOutside;
}

bool Roles::is_inner(const Node& node, size_t operand) const {
  const Member& member = of(&node);
  const Member& other = of(node.operands[operand]);
  return member.role != Role::Outside && other.role == Role::Row && member.along[operand] == other.axis;
}

int Roles::level_of_whole(const Node* node) const {
  int level = 0;
  for (; of(node).role == Role::Send; node = node->operands[0]) level = std::max(level, of(node).level + 1);
  return std::max(level, of(node).level + (of(node).role == Role::Outside ? 0 : 1));
}

Nodes Roles::wholes_for(const Node& node) const {
  Nodes wholes = stretch.needs(node);
  // A sum need not wait for what it is added to.
  const bool defers_base =
      of(&node).role == Role::Send && node.as<payload::Scatter>().combine != Prim::Update;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const auto found = std::ranges::find(wholes, node.operands[i]);
    if (found != wholes.end() && (is_inner(node, i) || (i == 0 && defers_base))) wholes.erase(found);
  }
  return wholes;
}

int64_t Roles::per_row(const Shape& shape) const {
  return std::max<int64_t>(count_hint(shape) / std::max<int64_t>(bound_of(axis.size)->hint, 1), 1);
}

bool Roles::has_inner(const Node& node, const Member& member) const {
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const Member& operand = of(node.operands[i]);
    if (operand.role == Role::Row && operand.axis == member.along[i]) return true;
  }
  return false;
}

std::optional<Member> Roles::as_row(const Node& node) const {
  const auto place = axis.places.lower_bound({node.id, 0});
  if (place == axis.places.end() || place->first != node.id) return std::nullopt;
  const std::optional<std::vector<int>> along = rows.operand_axes(node, place->second);
  if (!along || has_windows(node)) return std::nullopt;
  Member member{.role = Role::Row, .axis = place->second, .along = *along, .width = per_row(node.shape)};
  const bool is_light = node.prim == Prim::View || (!is_float(node.element) && member.width == 1);
  return is_light && !has_inner(node, member) ? Member{} : member;
}

int Roles::key_of(const Node& scatter, int rows_axis) {
  const std::optional<int> d = key_dimension(scatter, rows_axis);
  if (!d) return -1;
  const Node& index = *scatter.operands[2 + *d];
  if (!axis.places.contains({index.id, rows_axis}) || of(&index).role != Role::Outside) return -1;
  const Node& source = index.prim == Prim::View ? *index.operands[0] : index;
  std::vector<Polynomial> map = {scatter.shape[*d]->polynomial};
  for (int k = 0; k < source.rank(); ++k) {
    const bool is_view = index.prim == Prim::View;
    map.push_back(is_view ? map_of(index)[k].offset->polynomial : 0);
    map.push_back(is_view ? map_of(index)[k].steps[rows_axis]->polynomial : k == rows_axis ? 1 : 0);
  }
  const int key = keys_.try_emplace({source.id, map}, keys_.size()).first->second;
  key_widths.resize(keys_.size());
  return minor_keys_.contains(key) ? -1 : key;
}

std::optional<Member> Roles::as_sum(const Node& node) {
  if (is_narrow_float(node.element) || node.is_index() || has_windows(node)) return std::nullopt;
  if (node.prim == Prim::Scatter) {
    const Node& value = *node.operands[1];
    for (int d = 0; d < value.rank(); ++d) {
      if (const int key = key_of(node, d); key >= 0)
        return Member{Role::Send, d, rows.folded_axes(node, d).value(), 0, per_row(value.shape), key};
    }
    return std::nullopt;
  }
  const auto* sum = node.find<payload::Contraction>();
  if ((sum == nullptr && node.prim != Prim::Reduce) || count_hint(node.shape) > kLargestTotal)
    return std::nullopt;
  for (int d = 0; d < std::ssize(sum != nullptr ? sum->space : node.operands[0]->shape); ++d) {
    const std::optional<std::vector<int>> along = rows.folded_axes(node, d);
    if (!along) continue;
    Member member{.role = Role::Total, .axis = d, .along = *along, .width = count_hint(node.shape)};
    if (has_inner(node, member)) return member;
  }
  return std::nullopt;
}

Member Roles::classify(const Node& node) {
  const std::optional<Member> row = as_row(node);
  return row ? *row : as_sum(node).value_or(Member{});
}

int64_t Roles::cost_of(const Node& node) const {
  // An element that is moved alone, and the sum across a vector.
  constexpr int64_t kLoneElement = 24;
  constexpr int64_t kSumAcross = 64;
  constexpr int64_t kShortestRow = 4;
  const int64_t width = of(&node).width;
  switch (node.prim) {
    case Prim::View:
      return 0;
    case Prim::Contract:
      return per_row(node.as<payload::Contraction>().space) + 2 * per_row(node.shape);
    case Prim::Attend:
      return per_row(node.operands[0]->shape) * (bound_of(node.shape.back())->hint + info(Prim::Exp).cost);
    case Prim::Reduce:
      return 2 * per_row(node.operands[0]->shape) + (of(&node).role == Role::Row ? kSumAcross : 0);
    case Prim::Gather:
    case Prim::Scatter:
      return width < kShortestRow ? kLoneElement * width : 3 * width + kLoneElement;
    default:
      return width * info(node.prim).cost * (is_procedure(node.prim) ? kLoneElement : 1);
  }
}

}  // namespace rushlight::primitives::sweeps
