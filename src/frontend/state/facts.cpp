#include "frontend/state/facts.h"

#include <algorithm>

#include "frontend/values/choices.h"

namespace rushlight::frontend {
namespace {

/// Whether two facts about `value` cannot both hold. A null one says nothing.
bool contradict(const ir::Value* value, const Val& a, const Val& b) {
  if (!a || !b) return false;
  if (PyBool_Check(a.ptr()) && PyBool_Check(b.ptr())) return !a.is(b);
  const Staged* first = as<Staged>(a);
  const Staged* second = as<Staged>(b);
  const auto narrows = [&](const Staged* one) {
    return one != nullptr && one->value == value && one->options.empty();
  };
  return narrows(first) && narrows(second) && !first->type.kinds.may_be(second->type.kinds);
}

void follow_links(Context& cx, const ir::Value* value, const Val& replacement) {
  const auto [first, last] = cx.links.equal_range(value);
  for (auto entry = first; entry != last; ++entry) {
    const Link& link = entry->second;
    const Val choice = known_of(cx, link.choice);
    const Staged* open = as_choice(choice);
    if (open == nullptr || open->value != as_choice(link.choice)->value) continue;
    Staged::Options options = open->options;
    std::erase_if(options, [&](const Staged::Option& option) {
      return std::ranges::none_of(link.edges, [&](const auto& edge) {
        return (edge.tag == option.tag || edge.tag == Link::kAnyTag) &&
               !contradict(value, edge.fact, replacement);
      });
    });
    if (!options.empty() && options.size() < open->options.size())
      assume(cx, open->value, make_choice(open->value, std::move(options)));
  }
}

}  // namespace

void assume(Context& cx, const ir::Value* value, const Val& replacement) {
  Cell*& cell = cx.facts[value];
  if (cell == nullptr) cell = cx.flow.make_cell({.role = Cell::Role::Fact, .subject = value});
  cx.flow.write(cell, replacement);
  follow_links(cx, value, replacement);
}

void link_to_facts(Context& cx, const Val& choice, const std::deque<Edge>& edges,
                   const std::vector<int64_t>& tags) {
  for (const auto& [cell, fact] : edges[0].writes) {
    if (cell->role != Cell::Role::Fact) continue;
    Link link{choice};
    bool tells_apart = false;
    for (size_t i = 0; i < edges.size(); ++i) {
      const auto written = std::ranges::find(edges[i].writes, cell, &std::pair<Cell*, Val>::first);
      link.edges.push_back({tags[i], written != edges[i].writes.end() ? written->second : Val()});
      tells_apart |= contradict(cell->subject, fact, link.edges.back().fact);
    }
    if (tells_apart) cx.links.emplace(cell->subject, std::move(link));
  }
}

Val known_of(Context& cx, const Val& choice) {
  const Staged& all = *as_choice(choice);
  const auto fact = cx.facts.find(all.value);
  if (fact == cx.facts.end() || !fact->second->value) return choice;
  const Val& known_as = fact->second->value;
  const Staged* fewer = as_choice(known_as);
  return fewer == nullptr || fewer->options.size() < all.options.size() ? known_as : choice;
}

}  // namespace rushlight::frontend
