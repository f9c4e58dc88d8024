#include "schedule/coalesce.h"

#include <numeric>
#include <set>
#include <utility>

namespace rushlight::schedule {
namespace {

namespace payload = primitives::payload;
using primitives::Nodes;
using Live = std::set<int>;

/// Whether it may leave its first piece where that is, in a buffer that has room to spare.
bool extends(const Node& node) {
  return node.prim == Prim::Concat && !node.operands[0]->shape[node.as<payload::Concat>().axis]->invariant;
}

/// A bit for each dimension that a value fills. No layout with more room there will do for it.
unsigned filled_by(const Node& node) {
  unsigned filled = 0;
  for (int d = 0; d < node.rank(); ++d) filled |= node.shape[d]->invariant ? 1U << d : 0;
  return filled;
}

class Coalescer {
 public:
  Coalescer(const primitives::Program& program, const Stages& stages)
      : program_(program), stages_(stages), leader_(program.nodes.size()), conflicts_(program.nodes.size()) {
    std::iota(leader_.begin(), leader_.end(), 0);
    Live outputs;
    walk(program.main, [&](const Node& node) {
      if (node.prim == Prim::Output) outputs.insert(node.id);
      if (node.prim == Prim::Reshape &&
          !merged_index(node.operands[0]->shape, node.shape, Index(node.operands[0]->rank())))
        row_major_.insert(node.id);
    });
    live_before(program.main, outputs);
    for (const Node* guard : program.guards) {
      if (guard->prim == Prim::Lt && guard->operands[0]->is_constant() && guard->operands[0]->is_index() &&
          guard->operands[0]->hint >= 0)
        positive_.insert(guard->operands[1]->id);
    }
  }

  std::vector<int> run() {
    // In order of what a copy would cost: updates and next turns are inside loops.
    for (Prim prim :
         {Prim::Update, Prim::Scatter, Prim::Concat, Prim::Repeat, Prim::Exit, Prim::Loop, Prim::Output}) {
      walk(program_.main, [&](const Node& node) {
        if (node.prim != prim || (prim == Prim::Concat && !extends(node))) return;
        if (receivers_of(node) == nullptr) return join(node, *node.operands[0]);
        const Nodes& receivers = *receivers_of(node);
        for (size_t i = 0; i < receivers.size(); ++i) join(*receivers[i], *node.operands[i]);
      });
    }
    for (int& id : leader_) id = find(id);
    return leader_;
  }

 private:
  int find(int id) const {
    while (leader_[id] != id) id = leader_[id];
    return id;
  }

  /// Whether the buffer of `host` can hold all that is in that of `guest`, with its own strides.
  bool has_room(int host, int guest, unsigned equal) const {
    const auto known = filled_.find(guest);
    const unsigned filled = known != filled_.end() ? known->second : filled_by(program_.nodes[guest]);
    const auto is_positive = [&](const auto& term) {
      return term.second > 0 &&
             std::ranges::all_of(term.first, [&](int id) { return positive_.contains(id); });
    };
    for (int d = 0; d < program_.nodes[host].rank(); ++d) {
      const Polynomial spare = bound_of(program_.nodes[host].shape[d])->polynomial -
                               bound_of(program_.nodes[guest].shape[d])->polynomial;
      if ((equal >> d & 1U) != 0 || spare.terms().empty()) continue;
      if ((filled >> d & 1U) != 0 || !std::ranges::all_of(spare.terms(), is_positive)) return false;
    }
    return true;
  }

  void join(const Node& first, const Node& second) {
    if (stages_.home(first) != Home::Memory || stages_.home(second) != Home::Memory ||
        second.prim == Prim::Input)
      return;
    int kept = find(first.id);
    int joined = find(second.id);
    if (kept == joined || program_.nodes[joined].prim == Prim::Output) return;
    // Guards make sizes equal that are written differently. Limits may really differ.
    const unsigned equal = filled_by(first) & filled_by(second);
    if (!has_room(kept, joined, equal)) std::swap(kept, joined);
    if (!has_room(kept, joined, equal)) return;
    if (std::ranges::any_of(conflicts_[joined], [&](int other) { return find(other) == kept; })) return;
    if (row_major_.contains(joined)) {
      if (first.prim == Prim::Output && !is_row_major(first.shape, strides_of(first))) return;
      row_major_.insert(kept);
    }
    leader_[joined] = kept;
    filled_.try_emplace(kept, filled_by(program_.nodes[kept])).first->second |=
        filled_.try_emplace(joined, filled_by(program_.nodes[joined])).first->second;
    conflicts_[kept].merge(conflicts_[joined]);
  }

  void conflict(int a, int b) {
    if (a == b) return;
    conflicts_[a].insert(b);
    conflicts_[b].insert(a);
  }

  void define(const Nodes& values, Live& live) {
    for (const Node* value : values) {
      if (stages_.home(*value) == Home::Memory) live.insert(value->id);
    }
    for (const Node* value : values) {
      if (stages_.home(*value) != Home::Memory) continue;
      for (int other : live) conflict(value->id, other);
    }
    for (const Node* value : values) live.erase(value->id);
  }

  void define_stage(const Node& node, Live& live) {
    live.erase(node.id);
    for (int other : live) {
      if (node.prim != Prim::Output || other != node.operands[0]->id) conflict(node.id, other);
    }
    const bool in_place = (node.prim == Prim::Update || node.prim == Prim::Scatter || extends(node)) &&
                          stages_.home(*node.operands[0]) == Home::Memory;
    if (!in_place) {
      for (const auto& [id, same_index] : stages_.reads(node)) {
        if (!same_index) conflict(node.id, id);
      }
      return;
    }
    for (const Node* operand : std::span(node.operands).subspan(1)) {
      for (const auto& [id, same_index] : stages_.reads_through(*operand)) conflict(node.id, id);
    }
  }

  /// Its results are in use beside all that it reads.
  Live live_before_sweep(const Node& sweep, Live live) {
    live.merge(live_before(*body_of(sweep), {}));
    for (const auto& [id, same_index] : stages_.reads(sweep)) live.insert(id);
    define(sweep.as<payload::Control>().receivers, live);
    return live;
  }

  Live live_before(const primitives::Body& body, Live live) {
    for (auto place = body.nodes.rbegin(); place != body.nodes.rend(); ++place) {
      const Node& node = **place;
      if (stages_.home(node) == Home::Inline) continue;
      if (stages_.home(node) == Home::Memory) define_stage(node, live);
      if (node.prim == Prim::Exit) live = after_[node.as<payload::Target>().owner];
      if (node.prim == Prim::Repeat) live = at_head_[node.as<payload::Target>().owner];
      if (node.prim == Prim::When) live.merge(live_before(*body_of(node), {}));
      if (node.prim == Prim::Sweep) live = live_before_sweep(node, std::move(live));
      if (node.prim == Prim::Block || node.prim == Prim::Loop) {
        const auto& [inner, receivers] = node.as<payload::Control>();
        if (node.prim == Prim::Block) define(receivers, live);
        after_[&node] = live;
        do {
          live = live_before(*inner, {});
          if (node.prim == Prim::Loop) define(receivers, live);
        } while (node.prim == Prim::Loop && std::exchange(at_head_[&node], live) != live);
      }
      for (const auto& [id, same_index] : stages_.reads(node)) {
        // An input shares with nothing, and a network has many.
        if (program_.nodes[id].prim != Prim::Input) live.insert(id);
      }
    }
    return live;
  }

  const primitives::Program& program_;
  const Stages& stages_;
  std::vector<int> leader_;
  std::vector<std::set<int>> conflicts_;
  std::set<int> row_major_;
  /// By leader: the dimensions that some value in its buffer fills.
  std::map<int, unsigned> filled_;
  /// The invariants that a guard keeps above 0.
  std::set<int> positive_;
  std::map<const Node*, Live> after_;
  std::map<const Node*, Live> at_head_;
};

}  // namespace

std::vector<int> coalesce_buffers(const primitives::Program& program, const Stages& stages) {
  return Coalescer(program, stages).run();
}

}  // namespace rushlight::schedule
