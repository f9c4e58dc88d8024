#include "rewrites/sweeps/cluster.h"

#include <numeric>
#include <unordered_map>

namespace rushlight::primitives::sweeps {
namespace {

/// The shape that a node's loops go over, or null if they are not shared with others.
const Shape* domain_of(const Node& node) {
  if (node.prim == Prim::Deposit) return &node.operands[1]->shape;
  if (node.prim == Prim::Reduce) return &node.operands[0]->shape;
  return (is_pointwise(node.prim) || node.prim == Prim::Gather) && node.rank() > 0 ? &node.shape : nullptr;
}

/// A *family* is nodes over one shape that are joined by their values. It goes out in as few batches as the
/// other nodes between its members allow.
class Clusterer {
 public:
  explicit Clusterer(Body& body)
      : body_(body),
        nodes_(std::move(body.nodes)),
        needs_(nodes_.size()),
        families_(nodes_.size()),
        is_exit_(nodes_.size()),
        states_(nodes_.size()) {
    body.nodes.clear();
    std::unordered_map<const Node*, size_t> places;
    for (size_t n = 0; n < nodes_.size(); ++n) {
      const auto need = [&](const Node* other) {
        if (const auto found = places.find(other); found != places.end()) needs_[n].push_back(found->second);
      };
      std::ranges::for_each(nodes_[n]->operands, need);
      for_each_extent(*nodes_[n], need);
      places[nodes_[n]] = n;
    }
    find_families();
  }

  void run() {
    for (size_t n = 0; n < nodes_.size(); ++n) {
      if (nodes_[n]->prim == Prim::Deposit) emit_with_needs({n});
    }
  }

 private:
  enum class State : uint8_t { Waiting, Batched, Done };

  size_t find(size_t n) {
    while (families_[n] != n) n = families_[n] = families_[families_[n]];
    return n;
  }

  void find_families() {
    std::iota(families_.begin(), families_.end(), 0);
    std::unordered_map<size_t, size_t> first_users;
    for (size_t n = 0; n < nodes_.size(); ++n) {
      const Shape* domain = domain_of(*nodes_[n]);
      for (const size_t need : needs_[n]) {
        const Node& other = *nodes_[need];
        if (domain == nullptr || other.shape != *domain || other.prim == Prim::View) continue;
        const bool is_member = domain_of(other) != nullptr && other.prim != Prim::Reduce;
        families_[find(n)] = find(is_member ? need : first_users.try_emplace(need, n).first->second);
      }
    }
    for (size_t n = 0; n < nodes_.size(); ++n) families_[n] = find(n);
    for (size_t n = 0; n < nodes_.size(); ++n) {
      is_exit_[n] = nodes_[n]->prim == Prim::Deposit;
      for (const size_t need : needs_[n]) is_exit_[need] = is_exit_[need] || families_[need] != families_[n];
    }
  }

  /// These and all that they need, of what is not done, in order.
  std::vector<size_t> ancestors(std::vector<size_t> pending, std::optional<size_t> family) const {
    std::vector<size_t> found;
    std::vector<bool> seen(nodes_.size());
    while (!pending.empty()) {
      const size_t n = pending.back();
      pending.pop_back();
      if (seen[n] || states_[n] == State::Done || (family && families_[n] != *family)) continue;
      seen[n] = true;
      found.push_back(n);
      pending.insert(pending.end(), needs_[n].begin(), needs_[n].end());
    }
    std::ranges::sort(found);
    return found;
  }

  void emit_with_needs(const std::vector<size_t>& wanted) {
    for (const size_t n : ancestors(wanted, std::nullopt)) {
      if (states_[n] == State::Waiting && is_exit_[n]) emit_batch(n);
    }
  }

  /// What waits for a family by way of other nodes, for a batch that has begun, or for a family that is late.
  std::vector<bool> blocked_for(size_t family, const std::vector<bool>& is_late) const {
    std::vector<bool> blocked(nodes_.size());
    for (size_t n = 0; n < nodes_.size(); ++n) {
      if (states_[n] == State::Done) continue;
      const auto blocks = [&](size_t need) {
        return blocked[need] ||
               (families_[n] != family && families_[need] == family && states_[need] != State::Done);
      };
      blocked[n] =
          states_[n] == State::Batched || is_late[families_[n]] || std::ranges::any_of(needs_[n], blocks);
    }
    return blocked;
  }

  /// The members of a family whose values leave it, and that can go in its next batch. That takes in none
  /// that would force another family to go in two.
  std::vector<size_t> ready_exits(size_t family) const {
    std::vector<bool> is_late(nodes_.size());
    std::vector<bool> blocked = blocked_for(family, is_late);
    for (size_t n = 0; n < nodes_.size(); ++n) {
      if (blocked[n] && families_[n] != family) is_late[families_[n]] = true;
    }
    blocked = blocked_for(family, is_late);
    std::vector<size_t> exits;
    for (size_t n = 0; n < nodes_.size(); ++n) {
      if (families_[n] == family && states_[n] == State::Waiting && is_exit_[n] && !blocked[n])
        exits.push_back(n);
    }
    return exits;
  }

  /// All that `first` needs of other families is done.
  void emit_batch(size_t first) {
    const bool is_alone = domain_of(*nodes_[first]) == nullptr;
    const std::vector<size_t> batch =
        is_alone ? std::vector{first} : ancestors(ready_exits(families_[first]), families_[first]);
    for (const size_t n : batch) states_[n] = State::Batched;
    if (!is_alone) emit_with_needs(batch);
    for (const size_t n : batch) {
      states_[n] = State::Done;
      body_.nodes.push_back(nodes_[n]);
    }
  }

  Body& body_;
  const Nodes nodes_;
  /// By place.
  std::vector<std::vector<size_t>> needs_;
  std::vector<size_t> families_;
  std::vector<bool> is_exit_;
  std::vector<State> states_;
};

}  // namespace

void cluster(Body& body) { Clusterer(body).run(); }

}  // namespace rushlight::primitives::sweeps
