#include "schedule/coalesce.h"

#include <numeric>
#include <set>
#include <utility>

namespace rushlight::schedule {
namespace {

namespace payload = primitives::payload;
using primitives::Nodes;
using Live = std::set<int>;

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
  }

  std::vector<int> run() {
    // In order of what a copy would cost: updates and next turns are inside loops.
    for (Prim prim : {Prim::Update, Prim::Scatter, Prim::Repeat, Prim::Exit, Prim::Loop, Prim::Output}) {
      walk(program_.main, [&](const Node& node) {
        if (node.prim != prim) return;
        if (prim == Prim::Update || prim == Prim::Scatter || prim == Prim::Output)
          return join(node, *node.operands[0]);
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

  void join(const Node& first, const Node& second) {
    if (stages_.home(first) != Home::Memory || stages_.home(second) != Home::Memory ||
        second.prim == Prim::Input)
      return;
    const int kept = find(first.id);
    const int joined = find(second.id);
    if (kept == joined || program_.nodes[joined].prim == Prim::Output) return;
    if (std::ranges::any_of(conflicts_[joined], [&](int other) { return find(other) == kept; })) return;
    if (row_major_.contains(joined)) {
      if (first.prim == Prim::Output && !is_row_major(first.shape, strides_of(first))) return;
      row_major_.insert(kept);
    }
    leader_[joined] = kept;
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
    const bool in_place = (node.prim == Prim::Update || node.prim == Prim::Scatter) &&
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

  Live live_before(const primitives::Body& body, Live live) {
    for (auto place = body.nodes.rbegin(); place != body.nodes.rend(); ++place) {
      const Node& node = **place;
      if (stages_.home(node) == Home::Inline) continue;
      if (stages_.home(node) == Home::Memory) define_stage(node, live);
      if (node.prim == Prim::Exit) live = after_[node.as<payload::Target>().owner];
      if (node.prim == Prim::Repeat) live = at_head_[node.as<payload::Target>().owner];
      if (node.prim == Prim::When) live.merge(live_before(*body_of(node), {}));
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
  std::map<const Node*, Live> after_;
  std::map<const Node*, Live> at_head_;
};

}  // namespace

std::vector<int> coalesce_buffers(const primitives::Program& program, const Stages& stages) {
  return Coalescer(program, stages).run();
}

}  // namespace rushlight::schedule
