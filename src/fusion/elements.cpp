#include "fusion/elements.h"

#include <numeric>

#include "fusion/coalesce.h"

namespace rushlight::fusion {
namespace {

constexpr int64_t kAccessCost = 4;
/// Stands for any index that comes out of a tensor.
constexpr int kUnknownIndex = Writer::kFirstNamed + 1;

}  // namespace

std::optional<Polynomial> counting_index(const Node& node, const Index& index) {
  if (node.prim == Prim::Iota) return index[0];
  if (node.prim == Prim::View && node.operands[0]->prim == Prim::Iota) return map_index(node.map, index)[0];
  return std::nullopt;
}

Index index_for(const Node& operand, const Index& index) { return operand.rank() == 0 ? Index{} : index; }

Polynomial Layout::offset_of(const Index& index) const {
  Polynomial offset;
  for (size_t d = 0; d < index.size(); ++d) offset = offset + index[d] * strides[d];
  return offset;
}

Index map_index(const primitives::IndexMap& map, const Index& index) {
  Index mapped;
  for (const primitives::IndexRow& row : map) {
    Polynomial& sum = mapped.emplace_back(row.offset->polynomial);
    for (size_t k = 0; k < index.size(); ++k) sum = sum + row.steps[k]->polynomial * index[k];
  }
  return mapped;
}

Polynomial row_major_offset(const primitives::Shape& shape, const Index& index) {
  Polynomial offset;
  for (size_t d = 0; d < index.size(); ++d) offset = offset * shape[d]->polynomial + index[d];
  return offset;
}

Elements::Elements(const primitives::Program& program, Writer& writer)
    : writer(writer),
      stages(program),
      memory(writer),
      program_(program),
      leaders_(coalesce_buffers(program, stages)) {
  for (size_t id = 0; id < leaders_.size(); ++id) {
    if (std::cmp_not_equal(leaders_[id], id)) shared_.insert(leaders_[id]);
  }
}

Layout Elements::new_layout(const Node& like, std::vector<int> order) {
  for (int d = 0; d < like.rank(); ++d) {
    if (std::ranges::find(order, d) == order.end()) order.push_back(d);
  }
  Layout layout{.strides = Index(like.rank())};
  Polynomial count = 1;
  for (auto d = order.rbegin(); d != order.rend(); ++d) {
    layout.strides[*d] = count;
    count = count * bound_of(like.shape[*d])->polynomial;
  }
  layout.buffer = memory.add_temporary(like.element, count, count_hint(like.shape));
  return layout;
}

Layout& Elements::layout_of(const Node& node, const std::vector<int>& order) {
  if (!has_layout(node)) set_layout(node, new_layout(node, owns_buffer(node) ? order : std::vector<int>{}));
  return layouts_.at(leaders_[node.id]);
}

Id Elements::load(int buffer, const Polynomial& offset) {
  if (const auto found = forwarded_.find(buffer); found != forwarded_.end()) return found->second;
  memory.touch(buffer);
  return writer.load(buffer, offset);
}

void Elements::store(int buffer, const Polynomial& offset, Id value) {
  memory.touch(buffer);
  writer.store(buffer, offset, value);
}

Id Elements::get(const Node& node, const Index& index) {
  if (stages.home(node) == Home::Register) return writer.bound(node.id);
  const std::pair key(node.id, index);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  if (stages.home(node) == Home::Inline) return known_[key] = compute(node, index);
  const Layout& layout = layout_of(node);
  return known_[key] = load(layout.buffer, layout.offset_of(index));
}

Index Elements::pick(std::span<Node* const> indices, const Index& index) {
  Index picked;
  for (const Node* operand : indices) {
    const auto counted = counting_index(*operand, index);
    picked.push_back(counted ? *counted : writer.name(get(*operand, index_for(*operand, index))));
  }
  return picked;
}

Id Elements::compute(const Node& node, const Index& index) {
  if (node.prim == Prim::Iota) return writer.every_lane(index[0]);
  const Node& source = *node.operands[0];
  if (node.prim == Prim::View) return get(source, map_index(node.map, index));
  if (node.prim == Prim::Reshape) return load(layout_of(source).buffer, row_major_offset(node.shape, index));
  if (node.prim == Prim::Gather) return get(source, pick(std::span(node.operands).subspan(1), index));
  std::vector<Id> operands;
  for (const Node* operand : node.operands) operands.push_back(get(*operand, index_for(*operand, index)));
  return node.prim == Prim::Cast ? writer.cast(operands[0], node.element) : writer.apply(node.prim, operands);
}

Survey Elements::survey(const Node& node, const Index& index, bool computing) {
  Survey survey{.cost = kAccessCost};
  Seen seen;
  if (computing) {
    survey_operands(node, index, survey, seen);
  } else {
    survey_use(node, index, survey, seen);
  }
  return survey;
}

void Elements::survey_use(const Node& node, const Index& index, Survey& survey, Seen& seen) {
  if (stages.home(node) == Home::Register || !seen.emplace(node.id, index).second) return;
  if (working_type(node.element) == Element::Float32 || node.element == Element::Int32)
    survey.narrowest = node.element;
  if (stages.home(node) == Home::Inline) return survey_operands(node, index, survey, seen);
  const Layout& layout = layout_of(node);
  survey.accesses.push_back({layout.buffer, index, layout.offset_of(index)});
  survey.cost += kAccessCost;
}

void Elements::survey_operands(const Node& node, const Index& index, Survey& survey, Seen& seen) {
  survey.cost += info(node.prim).cost;
  if (node.prim == Prim::Iota) return survey.accesses.push_back({.offset = index[0]});
  const Node& source = *node.operands[0];
  if (node.prim == Prim::View) return survey_use(source, map_index(node.map, index), survey, seen);
  if (node.prim == Prim::Reshape) {
    return survey.accesses.push_back(
        {.buffer = layout_of(source).buffer, .offset = row_major_offset(node.shape, index)});
  }
  Index picked;
  for (const Node* operand : std::span(node.operands).subspan(node.prim == Prim::Gather ? 1 : 0)) {
    survey_use(*operand, index_for(*operand, index), survey, seen);
    picked.push_back(counting_index(*operand, index).value_or(Polynomial::variable(kUnknownIndex)));
  }
  if (node.prim == Prim::Gather) survey_use(source, picked, survey, seen);
}

int64_t Elements::hint(const Polynomial& polynomial) const {
  uint64_t sum = 0;
  for (const auto& [monomial, factor] : polynomial.terms()) {
    uint64_t term = factor;
    for (int id : monomial) term *= id >= 0 && node(id).invariant ? node(id).hint : 0;
    sum += term;
  }
  return static_cast<int64_t>(sum);
}

bool Elements::is_invariant(const Polynomial& polynomial) const {
  return std::ranges::all_of(polynomial.terms(), [&](const auto& term) {
    return std::ranges::all_of(term.first, [&](int id) { return id >= 0 && node(id).invariant; });
  });
}

}  // namespace rushlight::fusion
