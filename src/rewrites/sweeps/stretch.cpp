#include "rewrites/sweeps/stretch.h"

namespace rushlight::primitives::sweeps {
namespace {

/// A sweep stands for its results.
Node* maker_of(Node* value) {
  const auto* target = value->prim == Prim::Parameter ? value->find<payload::Target>() : nullptr;
  return target != nullptr && target->owner->prim == Prim::Sweep ? target->owner : value;
}

template <class Visit>
void for_each_use(const Node& node, const Visit& visit) {
  const auto visit_own = [&](const Node& own) {
    for (Node* operand : own.operands) visit(maker_of(operand));
    for_each_extent(own, visit);
    if (const auto* control = own.find<payload::Control>()) {
      for (const Node* receiver : control->receivers) for_each_extent(*receiver, visit);
    }
  };
  visit_own(node);
  if (const Body* body = body_of(node)) walk(*body, visit_own);
}

/// A test of a float says nothing of any index or size.
bool may_guard_memory(const Node& check) {
  const Node& condition = *check.operands[0];
  return check.as<payload::Failure>().status != Status::RarePath ||
         info(condition.prim).family != Family::Predicate || !is_float(condition.operands[0]->element);
}

bool may_stray(const Node& node) {
  bool strays = node.prim == Prim::Gather || node.prim == Prim::Scatter || node.prim == Prim::Bucket ||
                node.prim == Prim::Sweep;
  for_each_extent(node, [&](const Node* extent) { strays |= !extent->invariant; });
  return strays;
}

bool ends_stretch(const Node* node) {
  return (info(node->prim).family == Family::Control && node->prim != Prim::Sweep) ||
         node->prim == Prim::Commit || node->prim == Prim::Fail;
}

bool has_work(const Node* node) { return node->prim == Prim::Contract || node->prim == Prim::Scatter; }

void visit_body(Program& program, Body& body, const std::function<bool(Stretch&)>& visit) {
  for (ptrdiff_t first = 0; first < std::ssize(body.nodes); ++first) {
    const auto end = [&] { return std::find_if(body.nodes.begin() + first, body.nodes.end(), ends_stretch); };
    while (std::any_of(body.nodes.begin() + first, end(), has_work)) {
      Stretch stretch(program, body, {body.nodes.begin() + first, end()});
      if (!visit(stretch)) break;
    }
    first = end() - body.nodes.begin();
    if (Body* inner = first < std::ssize(body.nodes) ? body_of(*body.nodes[first]) : nullptr)
      visit_body(program, *inner, visit);
  }
}

}  // namespace

void for_each_stretch(Program& program, const std::function<bool(Stretch&)>& visit) {
  const size_t count = program.nodes.size();
  visit_body(program, program.main, visit);
  if (program.nodes.size() != count) remove_dead_code(program);
}

Stretch::Stretch(Program& program, Body& body, Nodes nodes)
    : program(program),
      body(body),
      nodes(std::move(nodes)),
      members_(this->nodes.begin(), this->nodes.end()),
      first_(std::ranges::find(body.nodes, this->nodes.front()) - body.nodes.begin()),
      length_(this->nodes.size()) {
  Node* check = nullptr;
  for (Node* node : this->nodes) {
    const bool guards = node->prim == Prim::Check && may_guard_memory(*node);
    if (check != nullptr && (guards || may_stray(*node))) checks_[node] = check;
    if (guards) check = node;
  }
  for (const Node* later : std::span(body.nodes).subspan(first_ + length_))
    for_each_use(*later, [&](const Node* used) { handed_on_.insert(used); });
}

Node* Stretch::check_before(const Node& node) const {
  const auto found = checks_.find(&node);
  return found != checks_.end() ? found->second : nullptr;
}

Node* Stretch::check_for(const std::vector<const Node*>& users) const {
  std::unordered_set<const Node*> checks;
  for (const Node* user : users) {
    checks.insert(check_before(*user));
    for (const Node* operand : user->operands) checks.insert(check_before(*operand));
  }
  const auto last =
      std::find_if(nodes.rbegin(), nodes.rend(), [&](const Node* node) { return checks.contains(node); });
  return last != nodes.rend() ? *last : nullptr;
}

Nodes Stretch::needs(const Node& node) const {
  Nodes needed;
  if (Node* check = check_before(node)) needed.push_back(check);
  for_each_use(node, [&](Node* used) {
    if (used != &node && contains(used)) needed.push_back(used);
  });
  return needed;
}

void Stretch::add(Node* check, const std::function<void()>& build) {
  Nodes& built = program.main.nodes;
  const size_t before = built.size();
  build();
  for (Node* node : std::span(built).subspan(before)) {
    node->parent = &body;
    nodes.push_back(node);
    members_.insert(node);
    if (check != nullptr && may_stray(*node)) checks_[node] = check;
  }
  built.resize(before);
}

void Stretch::finish(const Replacements& replacements) {
  const auto begin = body.nodes.begin() + static_cast<ptrdiff_t>(first_);
  const Body rest{.nodes = {begin + static_cast<ptrdiff_t>(length_), body.nodes.end()}};
  body.nodes.erase(begin, body.nodes.end());
  const auto replace = [&](Node& node) {
    for (Node*& operand : node.operands) {
      if (const auto found = replacements.find(operand); found != replacements.end()) operand = found->second;
    }
  };
  walk({.nodes = nodes}, replace);
  walk(rest, replace);

  Nodes roots;
  std::ranges::copy_if(nodes, std::back_inserter(roots),
                       [](const Node* node) { return info(node->prim).family == Family::Effect; });
  for (const Node* later : rest.nodes) std::ranges::copy(needs(*later), std::back_inserter(roots));
  std::unordered_set<const Node*> live;
  while (!roots.empty()) {
    const Node* node = roots.back();
    roots.pop_back();
    if (live.insert(node).second) std::ranges::copy(needs(*node), std::back_inserter(roots));
  }

  // Each keeps its place, but that what it needs is brought before it.
  std::unordered_map<const Node*, size_t> places;
  for (const Node* node : nodes) places.emplace(node, places.size());
  std::vector<std::pair<Node*, bool>> pending;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) pending.emplace_back(*node, false);
  while (!pending.empty()) {
    const auto [node, is_ready] = pending.back();
    pending.pop_back();
    if (is_ready) body.nodes.push_back(node);
    if (is_ready || live.erase(node) == 0) continue;
    pending.emplace_back(node, true);
    Nodes needed = needs(*node);
    std::ranges::sort(needed, std::greater(), [&](const Node* one) { return places.at(one); });
    for (Node* one : needed) pending.emplace_back(one, false);
  }
  body.nodes.insert(body.nodes.end(), rest.nodes.begin(), rest.nodes.end());
}

}  // namespace rushlight::primitives::sweeps
