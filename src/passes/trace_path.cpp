#include "passes/trace_path.h"

#include <algorithm>
#include <stdexcept>
#include <unordered_map>

#include "ir/builder.h"
#include "ir/cloner.h"
#include "ir/opaque.h"

namespace rushlight::passes {
namespace {

using ir::Kind;
using ir::Literal;
using ir::Op;
using Values = std::vector<ir::Value*>;

/// The frontend gives no function such a name.
std::string variant_of(const std::string& function, const char* variant) {
  return function + " (" + variant + ")";
}

ir::Method& method_named(ir::Module& module, const std::string& name) {
  const auto found = std::ranges::find(module.methods, name, &ir::Method::name);
  if (found == module.methods.end()) throw std::invalid_argument("the program has no method " + name);
  return *found;
}

/// Numbers the nodes in the order of `ir::walk`, which is how `Follower` finds them.
void add_logging(ir::Module& module, ir::Region& region, int64_t& number) {
  for (ir::Node* node : std::exchange(region.nodes, {})) {
    ir::Builder builder(module.arena, &region);
    const Values inputs = {builder.load(module.slots.size() - 1, Kind::List),
                           builder.constant(Literal::of_int(number++))};
    builder.value(Op::Method, inputs, Kind::None)->node->set("name", Literal::of_str("append"));
    for (ir::Region* inner : node->regions) add_logging(module, *inner, number);
    if (node->op == Op::Call && !ir::is_opaque(*node))
      node->set("callee", Literal::of_str(variant_of(node->get("callee").text, "logged")));
    region.nodes.push_back(node);
  }
}

bool always_raises(const ir::Region& region) {
  bool leaves = false;
  ir::walk(region, [&](const ir::Node& node) {
    const ir::Region* scope = node.target != nullptr ? node.target->parent : &region;
    while (scope != &region && scope->owner != nullptr) scope = scope->owner->parent;
    leaves = leaves || scope != &region || node.op == Op::Return || node.op == Op::Refuse;
  });
  return !leaves;
}

std::string source_text(const ir::Node& node) {
  const std::string text = node.location ? node.location->text : "";
  const size_t first = text.find_first_not_of(" \t");
  return first == std::string::npos ? "a branch" : "`" + text.substr(first) + "`";
}

class Follower {
 public:
  Follower(const ir::Module& source, ir::Arena& arena, std::span<const int64_t> path)
      : source_(source), arena_(arena), path_(path), flat_(arena.make_region()) {
    for (const ir::Function& function : source.functions)
      ir::walk(*function.body, [&](const ir::Node& node) { nodes_.push_back(&node); });
  }

  ir::Region* run(const ir::Region& body) {
    for (const ir::Value* parameter : body.parameters)
      arena_.add_parameter(flat_, parameter->type)->name = parameter->name;
    enter(nullptr, body, flat_->parameters);
    for (; !path_.empty(); path_ = path_.subspan(1))
      step(*nodes_.at(path_[0]), path_.size() > 1 ? nodes_.at(path_[1]) : nullptr);
    if (flat_->nodes.empty() || flat_->terminator()->op != Op::Return)
      throw std::invalid_argument("the path does not return");
    return flat_;
  }

 private:
  struct Frame {
    /// Null for the method itself.
    const ir::Node* call;
    ir::Cloner values;
  };

  ir::Cloner& values() { return frames_.back().values; }

  Values inputs_of(const ir::Node& node) {
    Values inputs = node.inputs;
    for (ir::Value*& input : inputs) input = values().lookup(input);
    return inputs;
  }

  void bind(const Values& originals, const Values& replacements) {
    for (size_t index = 0; index < originals.size(); ++index)
      values().bind(originals[index], replacements[index]);
  }

  void enter(const ir::Node* call, const ir::Region& body, const Values& arguments) {
    frames_.push_back({call, ir::Cloner(arena_)});
    bind(body.parameters, arguments);
  }

  /// `next` is the node that ran after this one.
  void step(const ir::Node& node, const ir::Node* next) {
    if (next != nullptr && starts_handler(*next)) return catch_from(node, *next->parent);
    switch (node.op) {
      case Op::Block:
      case Op::Try:
        return;
      case Op::If:
        return assume(node, next != nullptr && next->parent == node.regions[0]);
      case Op::Loop:
        return bind(node.regions[0]->parameters, inputs_of(node));
      case Op::Repeat:
        return bind(node.target->regions[0]->parameters, inputs_of(node));
      case Op::Exit:
        return bind(node.target->outputs, inputs_of(node));
      default:
        break;
    }
    if (node.op == Op::Call && !ir::is_opaque(node)) {
      enter(&node, *source_.find_function(node.get("callee").text)->body, inputs_of(node));
    } else if (const ir::Node* call = frames_.back().call; node.op == Op::Return && call != nullptr) {
      const Values results = inputs_of(node);
      frames_.pop_back();
      bind(call->outputs, results);
    } else {
      ir::append(flat_, values().copy(node));
    }
  }

  void assume(const ir::Node& branch, bool truth) {
    ir::Node* guard = ir::Builder(arena_, flat_, branch.location).node(Op::If, inputs_of(branch));
    guard->set("assumed", Literal::of_bool(true));
    const ir::Region& untaken = *branch.regions[truth ? 1 : 0];
    if (branch.flag("raises") || always_raises(untaken)) guard->set("raises", Literal::of_bool(true));
    ir::Builder(arena_, guard->regions[truth ? 0 : 1]).exit(guard);
    refuse(guard->regions[truth ? 1 : 0], branch, "goes the way that it went for the traced example");
  }

  void refuse(ir::Region* region, const ir::Node& node, const char* assumed) {
    ir::Node* refusal = ir::Builder(arena_, region, node.location).node(Op::Refuse);
    refusal->set("reason", Literal::of_str(source_text(node) + " " + assumed));
    refusal->set("traced", Literal::of_bool(true));
  }

  static bool starts_handler(const ir::Node& node) {
    const ir::Node* owner = node.parent->owner;
    return owner != nullptr && owner->op == Op::Try && owner->regions[1]->nodes.front() == &node;
  }

  /// `node` raised. Unless it is a `raise`, it stays in a `core::try` of its own, and must raise again.
  void catch_from(const ir::Node& node, const ir::Region& handler) {
    ir::Value* exception = node.op == Op::Raise ? values().lookup(node.inputs[0]) : nullptr;
    if (exception == nullptr) {
      ir::Node* attempt = ir::Builder(arena_, flat_, node.location).node(Op::Try);
      ir::append(attempt->regions[0], values().copy(node));
      refuse(attempt->regions[0], node, "raises, as it did for the traced example");
      ir::Value* caught = arena_.add_parameter(attempt->regions[1], Kind::Object);
      ir::Builder(arena_, attempt->regions[1]).exit(attempt, {caught});
      exception = arena_.add_output(attempt, Kind::Object);
    }
    for (const ir::Node* inner = &node; !is_inside(*inner, *handler.owner->regions[0]); frames_.pop_back()) {
      inner = frames_.back().call;
      if (inner == nullptr) throw std::invalid_argument("the path enters a handler from outside its try");
    }
    bind(handler.parameters, {exception});
  }

  static bool is_inside(const ir::Node& node, const ir::Region& region) {
    const ir::Region* scope = node.parent;
    while (scope != &region && scope->owner != nullptr) scope = scope->owner->parent;
    return scope == &region;
  }

  const ir::Module& source_;
  ir::Arena& arena_;
  std::span<const int64_t> path_;
  ir::Region* flat_;
  std::vector<const ir::Node*> nodes_;
  std::vector<Frame> frames_;
};

}  // namespace

std::unique_ptr<ir::Module> log_path(const ir::Module& module, const std::string& method) {
  std::unique_ptr<ir::Module> result = module.clone();
  result->slots.push_back({.name = "path", .type = Kind::List});
  int64_t number = 0;
  for (const ir::Function& function : module.functions) {
    ir::Region* body = result->arena.make_region();
    ir::Cloner(result->arena).copy(*function.body, body);
    add_logging(*result, *body, number);
    result->functions.push_back({variant_of(function.name, "logged"), body});
  }
  ir::Method entry = method_named(*result, method);
  entry.function = variant_of(entry.function, "logged");
  result->methods = {std::move(entry)};
  return result;
}

std::unique_ptr<ir::Module> follow_path(const ir::Module& module, const std::string& method,
                                        std::span<const int64_t> path) {
  std::unique_ptr<ir::Module> result = module.clone();
  ir::Method& entry = method_named(*result, method);
  ir::Region* flat = Follower(module, result->arena, path).run(*module.find_function(entry.function)->body);
  while (result->find_function(entry.function) != nullptr)
    entry.function = variant_of(entry.function, "traced");
  result->functions.insert(result->functions.begin(), {entry.function, flat});
  return result;
}

void restore_entry_name(ir::Module& flat, const ir::Module& source, const std::string& method) {
  const std::string& name = source.find_method(method)->function;
  if (flat.find_function(name) == nullptr)
    flat.functions.front().name = method_named(flat, method).function = name;
}

}  // namespace rushlight::passes
