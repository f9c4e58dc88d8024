#include "frontend/driver/finish.h"

#include <algorithm>
#include <functional>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "frontend/control/ir_functions.h"

namespace rushlight::frontend {
namespace {

using ir::Node;
using ir::Op;
using ir::Region;
using ir::Value;

bool is_floating(const Value* value) { return value->node != nullptr && value->node->parent == nullptr; }
bool is_module_call(const Node& node) { return node.op == Op::Block && node.find("callee") != nullptr; }
Value* undefined(ir::Arena& arena) { return arena.add_output(arena.make_node(Op::Undefined), {}); }

/// Copies each floating node to just before its first use, and ends the regions that are never left.
void place_floating(ir::Arena& arena, Region& region, std::unordered_map<const Value*, Value*>& placed) {
  if (region.nodes.empty() || !ir::is_terminator(region.terminator()->op)) {
    region.nodes.push_back(arena.make_node(Op::Raise, {undefined(arena)}));
  }
  std::vector<const Value*> added;
  const std::function<void(Node&)> add = [&](Node& node) {
    for (Value*& input : node.inputs) {
      if (!is_floating(input)) continue;
      if (!placed.contains(input)) {
        Node* copy = arena.make_node(input->node->op, input->node->inputs);
        copy->attributes = input->node->attributes;
        copy->effects = ir::kPure;
        copy->location = node.location;
        add(*copy);
        placed[input] = arena.add_output(copy, input->type);
        added.push_back(input);
      }
      input = placed[input];
    }
    ir::append(&region, &node);
    std::unordered_map<const Value*, Value*> own;
    for (Region* inner : node.regions) place_floating(arena, *inner, is_module_call(node) ? own : placed);
  };
  for (Node* node : std::exchange(region.nodes, {})) add(*node);
  for (const Value* value : added) placed.erase(value);
}

void place_floating(ir::Module& module) {
  for (const ir::Function& function : module.functions) {
    std::unordered_map<const Value*, Value*> placed;
    place_floating(module.arena, *function.body, placed);
  }
}

/// The values that are used under `region` and made outside it.
std::vector<Value*> free_values(const Region& region) {
  std::unordered_set<const Value*> known(region.parameters.begin(), region.parameters.end());
  std::vector<Value*> free;
  ir::walk(region, [&](const Node& node) {
    for (Value* input : node.inputs) {
      if (known.insert(input).second) free.push_back(input);
    }
    known.insert(node.outputs.begin(), node.outputs.end());
    for (const Region* inner : node.regions) known.insert(inner->parameters.begin(), inner->parameters.end());
  });
  return free;
}

/// Gives `body` a leading parameter for each of `values`, which it then uses in their place.
void take_as_parameters(ir::Arena& arena, Region& body, const std::vector<Value*>& values) {
  std::unordered_map<const Value*, Value*> parameters;
  for (const Value* value : values)
    (parameters[value] = arena.add_parameter(&body, value->type))->name = value->name;
  std::rotate(body.parameters.begin(), body.parameters.end() - std::ssize(values), body.parameters.end());
  ir::walk(body, [&](Node& node) {
    for (Value*& input : node.inputs) {
      if (const auto found = parameters.find(input); found != parameters.end()) input = found->second;
    }
  });
}

/// A function that passes a capture on must itself capture it, so this repeats until none is added.
void pass_captures(ir::Module& module) {
  std::map<std::string, std::vector<Value*>> captures;
  for (bool grew = true; std::exchange(grew, false);) {
    for (const ir::Function& function : module.functions) {
      std::vector<Value*>& captured = captures[function.name];
      for (Value* value : free_values(*function.body)) {
        if (std::ranges::find(captured, value) != captured.end()) continue;
        grew = true;
        for (const ir::Function& caller : module.functions) {
          ir::walk(*caller.body, [&](Node& node) {
            const bool calls =
                (node.op == Op::Call || node.op == Op::Closure) && node.get("callee").text == function.name;
            if (calls) node.inputs.insert(node.inputs.begin() + std::ssize(captured), value);
          });
        }
        captured.push_back(value);
      }
    }
  }
  for (const ir::Function& function : module.functions)
    take_as_parameters(module.arena, *function.body, captures[function.name]);
}

/// Makes a value that is used after its region an output of each node in between.
class Exporter {
 public:
  explicit Exporter(ir::Arena& arena) : arena_(arena) {}

  void run(const Region& body) {
    number(body);
    ir::walk(body, [&](Node& node) {
      // An exit's inputs may grow meanwhile.
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        Value* visible = reach(node.inputs[i], spans_[&node].first);
        node.inputs[i] = visible;
      }
    });
  }

 private:
  using Span = std::pair<int, int>;

  void number(const Region& region) {
    const int region_start = ++clock_;
    for (Node* node : region.nodes) {
      const int start = ++clock_;
      for (const Region* inner : node->regions) number(*inner);
      spans_[node] = {start, ++clock_};
      if (node->op == Op::Exit) exits_[node->target].push_back(node);
    }
    spans_[&region] = {region_start, ++clock_};
  }

  /// What stands for `value` at a place. Undefined on a path that has not computed it.
  Value* reach(Value* value, int place) {
    if (is_floating(value)) return value;
    Node* outermost = nullptr;
    const Region* region = value->node != nullptr ? value->node->parent : value->region;
    for (; place < spans_[region].first || place > spans_[region].second; region = outermost->parent)
      outermost = region->owner;
    const Node* maker = outermost != nullptr ? outermost : value->node;
    if (maker != nullptr && spans_[maker].second > place) return undefined(arena_);
    if (outermost == nullptr) return value;

    if (const auto found = outputs_.find({outermost, value}); found != outputs_.end()) return found->second;
    Value* output = outputs_[{outermost, value}] = arena_.add_output(outermost, value->type);
    output->name = value->name;
    for (Node* exit : exits_[outermost]) {
      Value* input = reach(value, spans_[exit].first);
      exit->inputs.push_back(input);
    }
    return output;
  }

  ir::Arena& arena_;
  int clock_ = 0;
  std::unordered_map<const void*, Span> spans_;
  std::unordered_map<const Node*, std::vector<Node*>> exits_;
  std::map<std::pair<const Node*, const Value*>, Value*> outputs_;
};

void outline_module_calls(ir::Module& module, const Region& region) {
  for (Node* node : region.nodes) {
    if (!is_module_call(*node)) {
      for (const Region* inner : node->regions) outline_module_calls(module, *inner);
      continue;
    }
    const ir::Function callee = add_function(module, node->get("callee").text);
    for (Node* inner : node->regions[0]->nodes) ir::append(callee.body, inner);
    callee.body->terminator()->op = Op::Return;
    callee.body->terminator()->target = nullptr;
    node->op = Op::Call;
    node->effects = ir::kAll;
    node->regions.clear();
    node->set("callee", ir::Literal::of_str(callee.name));
    node->inputs = free_values(*callee.body);
    take_as_parameters(module.arena, *callee.body, node->inputs);
    outline_module_calls(module, *callee.body);
  }
}

/// A loop that was evaluated again leaves the functions of its earlier tries behind.
void drop_unused_functions(ir::Module& module) {
  std::vector<std::string> used;
  for (const ir::Method& method : module.methods) used.push_back(method.function);
  for (size_t i = 0; i < used.size(); ++i) {
    ir::walk(*module.find_function(used[i])->body, [&](const Node& node) {
      if (node.op != Op::Call && node.op != Op::Closure) return;
      if (std::ranges::find(used, node.get("callee").text) == used.end())
        used.push_back(node.get("callee").text);
    });
  }
  std::erase_if(module.functions, [&](const ir::Function& function) {
    return std::ranges::find(used, function.name) == used.end();
  });
}

}  // namespace

void finish(ir::Module& module) {
  drop_unused_functions(module);
  place_floating(module);
  pass_captures(module);
  for (const ir::Function& function : module.functions) Exporter(module.arena).run(*function.body);
  place_floating(module);
  for (const ir::Function& function : std::vector(module.functions))
    outline_module_calls(module, *function.body);
}

}  // namespace rushlight::frontend
