#include "lowering/gpu_limits.h"

#include <unordered_set>

#include "lowering/lowering.h"
#include "lowering/rules/cuda.h"
#include "operators/table.h"

namespace rushlight::lowering {
namespace {

/// One warp scans a line, so longer lines keep the GPU busy only if there are many.
constexpr int64_t kLongestLoneScan = 4096;
constexpr int64_t kManyLines = 1024;

constexpr const char* kWouldWait = "it would make the host wait for the GPU, which eager does not";

/// Finds whether a scalar depends on elements that the host has not been given.
class Sight {
 public:
  explicit Sight(bool has_items = true) : has_items_(has_items) {}

  /// Until then, what a loop or a block receives counts as seen.
  void follow_jumps(const Program& program) {
    walk(program.main, [&](const Node& node) {
      const Nodes* receivers = receivers_of(node);
      for (size_t i = 0; receivers != nullptr && i < receivers->size(); ++i)
        arrivals_[(*receivers)[i]].push_back(node.operands[i]);
    });
  }

  bool is_unseen(Node* scalar) {
    std::unordered_set<const Node*> visited;
    for (Nodes pending = {scalar}; !pending.empty();) {
      const Node* node = pending.back();
      pending.pop_back();
      if (node->invariant || (has_items_ && node->prim == Prim::Item) || cleared_.contains(node) ||
          !visited.insert(node).second)
        continue;
      if (node->prim == Prim::Input || !node->is_single()) return true;
      const Nodes& sources = node->prim == Prim::Parameter ? arrivals_[node] : node->operands;
      pending.insert(pending.end(), sources.begin(), sources.end());
    }
    cleared_.merge(visited);
    return false;
  }

 private:
  bool has_items_;
  std::unordered_map<const Node*, Nodes> arrivals_;
  std::unordered_set<const Node*> cleared_;
};

bool is_for_host(const Node& node) {
  return node.prim == Prim::Check || node.prim == Prim::When || node.prim == Prim::Yield;
}

/// Whether eager's kernel would stop with a failed assertion where this check fails.
bool may_assert(const Node& check, const ir::Node* maker) {
  if (check.prim != Prim::Check || maker == nullptr) return false;
  const Status status = check.as<payload::Failure>().status;
  if (maker->op == ir::Op::GetItem || maker->op == ir::Op::SetItem) return status == Status::BadIndex;
  return maker->op == ir::Op::Operator && cuda_asserts(operators::aten_name(maker->kind()), status);
}

const ir::Node* maker_of(const Node& node, std::span<const ir::Node* const> sites) {
  return node.prim == Prim::Check ? sites[node.as<payload::Failure>().site] : nullptr;
}

bool is_long_and_lone(Builder& b, const Node& scan) {
  Shape lines;
  std::ranges::transform(scan.shape, std::back_inserter(lines), bound_of);
  Node* length = std::exchange(lines[scan.as<payload::Fold>().axes[0]], b.integer(1));
  return b.decide(
      b.both(b.lt(b.integer(kLongestLoneScan), length), b.lt(b.product(lines), b.integer(kManyLines))));
}

/// Why a GPU is not to run this primitive, or null.
const char* obstacle_to(const Modes& modes, Tracer& tracer, const Node& node) {
  if (is_procedure(node.prim) || node.prim == Prim::Attend || node.prim == Prim::Bucket)
    return "on a GPU, it or its derivative takes an algorithm that only the library has";
  if (node.prim == Prim::Scan && is_long_and_lone(tracer.builder, node))
    return "on a GPU, a long scan is left to the library";
  if (!modes.is_deterministic || !is_float(node.element)) return nullptr;
  const Prim combine = node.prim == Prim::Scatter ? node.as<payload::Scatter>().combine : Prim::Update;
  // The derivative of a gather is a scatter that adds.
  if (combine == Prim::Add || combine == Prim::Mul || (node.prim == Prim::Gather && node.is_tracked()))
    return "on a GPU, it or its derivative would combine floats in no fixed order";
  return nullptr;
}

}  // namespace

void require_fit_for_gpu(const Modes& modes, Tracer& tracer, size_t first, const ir::Node* maker) {
  Sight sight;
  const std::deque<Node>& nodes = tracer.builder.program().nodes;
  bool asserts = false;
  for (size_t id = first; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    if (const char* obstacle = obstacle_to(modes, tracer, node)) throw Unsupported(obstacle);
    require(!is_for_host(node) || may_assert(node, maker) || !sight.is_unseen(node.operands[0]), kWouldWait);
    asserts |= may_assert(node, maker) && sight.is_unseen(node.operands[0]);
    // Eager launches no kernel then, and so asserts nothing.
    if (asserts && (node.prim == Prim::Gather || node.prim == Prim::Scatter))
      require(std::ranges::all_of(node.operands[0]->shape, &Node::invariant),
              "on a GPU, it indexes a tensor that may be empty");
  }
}

Nodes finish_for_gpu(const Modes& modes, Tracer& tracer, std::span<const ir::Node* const> sites) {
  const Program& program = tracer.builder.program();
  Sight sight;
  sight.follow_jumps(program);
  Nodes assertions;
  walk(program.main, [&](Node& node) {
    if (const char* obstacle = obstacle_to(modes, tracer, node)) throw EndsSooner(obstacle, node.id);
    if (!is_for_host(node) || !sight.is_unseen(node.operands[0])) return;
    if (!may_assert(node, maker_of(node, sites))) throw EndsSooner(kWouldWait, node.id);
    assertions.push_back(&node);
  });
  return assertions;
}

void require_silent_replay(Tracer& tracer, std::span<const ir::Node* const> sites) {
  const Program& program = tracer.builder.program();
  Sight forward;
  Sight backward(/*has_items=*/false);
  forward.follow_jumps(program);
  backward.follow_jumps(program);
  walk(program.main, [&](const Node& node) {
    if (!is_for_host(node) || !backward.is_unseen(node.operands[0])) return;
    if (!may_assert(node, maker_of(node, sites)) || !forward.is_unseen(node.operands[0]))
      throw EndsSooner("its backward pass would wait for the GPU, which eager's does not", node.id);
  });
}

}  // namespace rushlight::lowering
