#include "passes/simplify_control.h"

#include <algorithm>
#include <unordered_map>

#include "ir/builder.h"
#include "passes/rewriter.h"

namespace rushlight::passes {
namespace {

using ir::Op;

class Simplifier {
 public:
  explicit Simplifier(ir::Module& module)
      : module_(module), rewriter_(module), defined_at_(module.arena.value_count()) {}

  bool run() {
    for (const ir::Function& function : module_.functions) simplify(*function.body);
    return rewriter_.finish();
  }

 private:
  struct Jumps {
    std::vector<ir::Node*> exits;
    std::vector<ir::Node*> repeats;
  };

  void simplify(ir::Region& region) {
    for (const ir::Value* parameter : region.parameters) defined_at_[parameter->id] = ++clock_;
    const std::vector<ir::Node*> nodes = std::exchange(region.nodes, {});
    for (size_t index = 0; index < nodes.size(); ++index) {
      ir::Node& node = *nodes[index];
      rewriter_.update(node);
      if (node.regions.empty()) {
        keep(region, node);
      } else if (!simplify(region, node)) {
        return close(region, *nodes.back(), nodes.size() - index - 2);
      }
    }
  }

  void keep(ir::Region& region, ir::Node& node) {
    if (node.op == Op::Exit) jumps_[node.target].exits.push_back(&node);
    if (node.op == Op::Repeat) jumps_[node.target].repeats.push_back(&node);
    for (const ir::Value* output : node.outputs) defined_at_[output->id] = ++clock_;
    region.nodes.push_back(&node);
  }

  /// Ends a region whose last node is never left. It needs a terminator, though none is reached.
  void close(ir::Region& region, ir::Node& terminator, size_t dropped) {
    if (ir::is_terminator(region.terminator()->op)) return;
    if (dropped > (terminator.inputs.empty() ? 0 : 1)) rewriter_.note_change();
    if (!terminator.inputs.empty())
      std::ranges::fill(terminator.inputs, ir::Builder(module_.arena, &region).value(Op::Undefined, {}, {}));
    keep(region, terminator);
  }

  /// Puts what is left of `node` in `region`, and says whether the code after it is reached.
  bool simplify(ir::Region& region, ir::Node& node) {
    const int start = ++clock_;
    for (ir::Region* inner : node.regions) simplify(*inner);
    const Jumps jumps = std::move(jumps_[&node]);
    jumps_.erase(&node);
    if (node.op == Op::Loop) bypass_parameters(node, jumps.repeats);
    for (ir::Node* exit : jumps.exits) rewriter_.update(*exit);

    const bool left_at_end = jumps.exits.size() == 1 && jumps.exits[0] == node.regions[0]->terminator();
    if (node.op == Op::Block && (left_at_end || jumps.exits.empty())) {
      dissolve(region, node, left_at_end);
    } else {
      for (size_t index = 0; index < node.outputs.size(); ++index)
        bypass_output(node, index, jumps.exits, start);
      keep(region, node);
    }
    return !jumps.exits.empty();
  }

  void dissolve(ir::Region& region, const ir::Node& block, bool left_at_end) {
    ir::Region& body = *block.regions[0];
    if (left_at_end) {
      for (size_t index = 0; index < block.outputs.size(); ++index)
        rewriter_.replace(block.outputs[index], body.terminator()->inputs[index]);
      body.nodes.pop_back();
    }
    for (ir::Node* node : body.nodes) ir::append(&region, node);
    rewriter_.note_change();
  }

  void bypass_parameters(ir::Node& loop, const std::vector<ir::Node*>& repeats) {
    std::vector<ir::Value*>& parameters = loop.regions[0]->parameters;
    for (ir::Node* repeat : repeats) rewriter_.update(*repeat);
    for (size_t index = 0; index < parameters.size(); ++index) {
      const bool invariant = std::ranges::all_of(repeats, [&](const ir::Node* repeat) {
        return repeat->inputs[index] == parameters[index] || repeat->inputs[index] == loop.inputs[index];
      });
      if (invariant) rewriter_.replace(parameters[index], loop.inputs[index]);
    }
    if (!repeats.empty()) return;
    loop.op = Op::Block;
    loop.inputs.clear();
    parameters.clear();
    rewriter_.note_change();
  }

  void bypass_output(const ir::Node& node, size_t index, const std::vector<ir::Node*>& exits, int start) {
    if (is_own_condition(node, index, exits)) return rewriter_.replace(node.outputs[index], node.inputs[0]);
    ir::Value* shared = nullptr;
    for (const ir::Node* exit : exits) {
      ir::Value* value = exit->inputs[index];
      if (is_made_by(value, Op::Undefined)) continue;
      if (shared != nullptr && shared != value) return;
      shared = value;
    }
    // Where the output has the narrower type, later nodes gain from reading it.
    if (shared != nullptr && defined_at_[shared->id] < start &&
        shared->type.within(node.outputs[index]->type)) {
      rewriter_.replace(node.outputs[index], shared);
    }
  }

  /// `True if condition else False`.
  static bool is_own_condition(const ir::Node& node, size_t index, const std::vector<ir::Node*>& exits) {
    return node.op == Op::If && exits.size() == 2 && std::ranges::all_of(exits, [&](const ir::Node* exit) {
             const ir::Literal* literal = constant_of(exit->inputs[index]);
             return literal != nullptr && exit->parent->owner == &node &&
                    *literal == ir::Literal::of_bool(exit->parent == node.regions[0]);
           });
  }

  ir::Module& module_;
  Rewriter rewriter_;
  std::unordered_map<const ir::Node*, Jumps> jumps_;
  /// By Value::id: when the walk came to the value's definition.
  std::vector<int> defined_at_;
  int clock_ = 0;
};

}  // namespace

bool simplify_control(ir::Module& module) { return Simplifier(module).run(); }

}  // namespace rushlight::passes
