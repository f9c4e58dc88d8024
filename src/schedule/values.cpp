#include "schedule/values.h"

#include <utility>

#include "schedule/coalesce.h"

namespace rushlight::schedule {
namespace {

constexpr int64_t kAccessCost = 4;

}  // namespace

Values::Values(const primitives::Program& program, Schedule& schedule)
    : machine(schedule.machine),
      stages(program, machine),
      memory(schedule),
      schedule_(schedule),
      leaders_(coalesce_buffers(program, stages)),
      guests_(find_guests(program, stages, leaders_)) {
  for (const auto& [id, guest] : guests_) lodged_.emplace(guest.host->id, guest.operand);
  for (size_t id = 0; id < leaders_.size(); ++id) {
    if (std::cmp_not_equal(leaders_[id], id)) shared_.insert(leaders_[id]);
  }
}

void Values::set_external(const Node& node, Buffer buffer) {
  buffer.element = node.element;
  Layout& layout = layouts_[leaders_[node.id]] = {.buffer = memory.add(std::move(buffer))};
  for (const Node* stride : strides_of(node)) layout.strides.push_back(stride->polynomial);
}

Layout Values::new_layout(const Node& like, std::vector<int> order) {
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

Layout Values::layout_in_host(const Node& node, const Guest& guest, const std::vector<int>& order) {
  std::vector<int> own = order;
  for (int d = 0; order.empty() && d < node.rank(); ++d) own.push_back(d);
  const Layout& host = layout_of(*guest.host, order_in_host(guest.place, own));
  Polynomial offset = host.offset_of(guest.place);
  Layout layout;
  for (int d = 0; d < node.rank(); ++d) {
    layout.strides.push_back(offset.coefficient(variables::kKept - d));
    offset = offset.without(variables::kKept - d);
  }
  layout.buffer = memory.add_inside(host.buffer, offset);
  return layout;
}

Layout& Values::layout_of(const Node& node, const std::vector<int>& wanted) {
  const int leader = leaders_[node.id];
  if (layouts_.contains(leader)) return layouts_.at(leader);
  std::vector<int> order = wanted;
  if (const std::optional<int> dense = stages.dense_dimension(node)) {
    for (int d = 0; d < node.rank(); ++d) {
      if (std::ranges::count(order, d) == 0) order.insert(wanted.empty() ? order.end() : order.begin(), d);
    }
    std::erase(order, *dense);
    order.push_back(*dense);
  }
  if (const auto guest = guests_.find(node.id); guest != guests_.end())
    return layouts_[leader] = layout_in_host(node, guest->second, order);
  // Where sizes vary, the leader has the greatest limits.
  const Node& largest = std::ranges::all_of(node.shape, &Node::invariant) ? node : this->node(leader);
  return layouts_[leader] = new_layout(largest, owns_buffer(node) ? order : std::vector<int>{});
}

bool Values::is_free(const Node& node) const {
  if (layouts_.contains(leaders_[node.id]) || !owns_buffer(node)) return false;
  const auto guest = guests_.find(node.id);
  return guest == guests_.end() || is_free(*guest->second.host);
}

Operand Values::locate(const Node& node, const Index& index) {
  const Access access = survey(node, index, false).accesses.at(0);
  return {access.buffer, access.offset};
}

Survey Values::survey(const Node& node, const Index& index, bool computing) {
  Survey survey{.cost = kAccessCost};
  Seen seen;
  if (computing) {
    survey_operands(node, index, survey, seen);
  } else {
    survey_use(node, index, survey, seen);
  }
  return survey;
}

void Values::survey_use(const Node& node, const Index& index, Survey& survey, Seen& seen) {
  if (stages.home(node) == Home::Register || !seen.emplace(node.id, index).second) return;
  if (working_type(node.element) == Element::Float32 ||
      (is_signed_int(node.element) && node.element != Element::Int64))
    survey.narrowest = node.element;
  if (stages.home(node) == Home::Inline) return survey_operands(node, index, survey, seen);
  const Layout& layout = layout_of(node);
  survey.accesses.push_back({layout.buffer, index, layout.offset_of(index), false, &node});
  survey.cost += kAccessCost;
}

void Values::survey_operands(const Node& node, const Index& index, Survey& survey, Seen& seen) {
  // Its step gives the sum.
  if (node.prim == Prim::Contract) return;
  survey.cost += info(node.prim).cost;
  survey.has_long_chain |= node.prim >= Prim::Exp && node.prim <= Prim::RoughErf;
  if (node.prim == Prim::Iota) return survey.accesses.push_back({.offset = index[0]});
  const Node& source = *node.operands[0];
  if (node.prim == Prim::View) return survey_use(source, map_index(map_of(node), index), survey, seen);
  if (node.prim == Prim::Reshape) {
    return survey.accesses.push_back(
        {.buffer = layout_of(source).buffer, .offset = row_major_offset(node.shape, index)});
  }
  Index picked;
  for (const Node* operand : std::span(node.operands).subspan(node.prim == Prim::Gather ? 1 : 0)) {
    survey_use(*operand, index_for(*operand, index), survey, seen);
    picked.push_back(counting_index(*operand, index).value_or(Polynomial::variable(variables::kUnknown)));
  }
  if (node.prim == Prim::Gather) survey_use(source, picked, survey, seen);
}

int64_t Values::hint(const Polynomial& polynomial) const {
  uint64_t sum = 0;
  for (const auto& [monomial, factor] : polynomial.terms()) {
    uint64_t term = factor;
    for (int id : monomial) term *= id >= 0 && node(id).invariant ? node(id).hint : 0;
    sum += term;
  }
  return static_cast<int64_t>(sum);
}

bool Values::is_invariant(const Polynomial& polynomial) const {
  return std::ranges::all_of(polynomial.terms(), [&](const auto& term) {
    return std::ranges::all_of(term.first, [&](int id) { return id >= 0 && node(id).invariant; });
  });
}

void Values::touch(const Node& node) {
  for (const auto& [id, same_index] : stages.reads_through(node))
    memory.touch(layout_of(this->node(id)).buffer);
}

bool Values::may_thread(const Polynomial& cost) const {
  return !memory.in_sweep() && cost.constant().value_or(machine.thread_cost + 1) > machine.thread_cost;
}

void Values::finish() {
  memory.place();
  for (const Node& each : schedule_.program->nodes) {
    schedule_.homes.push_back(stages.home(each));
    if (const auto layout = layouts_.find(leaders_[each.id]); layout != layouts_.end())
      schedule_.layouts[each.id] = layout->second;
  }
}

}  // namespace rushlight::schedule
