#include "schedule/hosts.h"

#include "primitives/sweep.h"

namespace rushlight::schedule {
namespace {

/// In elements. A smaller buffer may be on the stack, where copies cost nothing once it is in registers.
constexpr int64_t kSmallestHost = 512;

}  // namespace

std::optional<Index> place_in(const Node& host, size_t operand, Index index) {
  if (host.prim == Prim::Output) return index;
  if (host.prim == Prim::Reshape) return merged_index(host.operands[0]->shape, host.shape, index);
  const int axis = host.as<primitives::payload::Concat>().axis;
  for (const Node* before : std::span(host.operands).first(operand))
    index[axis] = index[axis] + before->shape[axis]->polynomial;
  return index;
}

std::map<int, Guest> find_guests(const primitives::Program& program, const Stages& stages,
                                 const std::vector<int>& leaders) {
  std::vector<int> sharers(leaders.size());
  for (int leader : leaders) ++sharers[leader];
  // A buffer that holds other values in turn could be written too early, or written over.
  const auto is_alone = [&](const Node& node) { return sharers[leaders[node.id]] == 1; };
  const auto is_output = [&](const Node& node) {
    return sharers[leaders[node.id]] == 2 && program.nodes[leaders[node.id]].prim == Prim::Output;
  };
  std::map<int, Guest> guests;
  walk(program.main, [&](const Node& host) {
    if ((host.prim != Prim::Concat && host.prim != Prim::Reshape && host.prim != Prim::Output) ||
        stages.home(host) != Home::Memory || is_swept(host) ||
        !(is_alone(host) || (is_output(host) && host.prim != Prim::Output)) ||
        !std::ranges::all_of(host.shape, &Node::invariant) || count_hint(host.shape) <= kSmallestHost)
      return;
    for (size_t i = 0; i < host.operands.size(); ++i) {
      const Node& piece = *host.operands[i];
      const bool is_view = piece.prim == Prim::View && stages.home(piece) == Home::Inline;
      const Node& guest = is_view ? *piece.operands[0] : piece;
      if (stages.home(guest) != Home::Memory || guest.parent != host.parent || !is_alone(guest) ||
          guest.is_single() ||
          (guest.prim == Prim::Reshape && !place_in(guest, 0, Index(guest.operands[0]->rank()))))
        continue;
      // An output's layout is fixed. Only a product can suit its loops to that.
      if (host.prim == Prim::Output && stages.chain_of(guest) == nullptr) continue;
      std::optional<Index> index = variable_index(guest.shape, variables::kKept);
      if (is_view) index = permuted_index(piece, *index);
      if (index) index = place_in(host, i, *index);
      if (index) guests.try_emplace(guest.id, Guest{&host, i, *index});
    }
  });
  return guests;
}

std::vector<int> order_in_host(const Index& place, const std::vector<int>& order) {
  std::vector<int> mapped;
  for (int d : order) {
    const auto has = [&](const Polynomial& index) { return index.mentions(variables::kKept - d); };
    const auto found = std::ranges::find_if(place, has);
    if (found == place.end()) continue;
    std::erase(mapped, found - place.begin());
    mapped.push_back(static_cast<int>(found - place.begin()));
  }
  // A dimension of which the guest has one element goes where it would in row-major order.
  for (int d = 0; d < std::ssize(place); ++d) {
    if (std::ranges::count(mapped, d) == 0)
      mapped.insert(std::ranges::find_if(mapped, [&](int other) { return other > d; }), d);
  }
  return mapped;
}

}  // namespace rushlight::schedule
