#include "ir/verifier.h"

#include <algorithm>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "ir/opaque.h"
#include "ir/spelling.h"

namespace rushlight::ir {
namespace {

/// An attribute that a node may or must have. `item` is the kind of a tuple's items.
struct AttributeRule {
  Op op;
  std::string_view name;
  Type type;
  bool required = false;
  Kind item = Kind::Str;
};

constexpr Type kSpellable = (Type::any() | Kind::Unbound).without(kMutable | Kind::Function);

constexpr AttributeRule kAttributeRules[] = {
    {Op::Constant, "value", kSpellable, true},
    {Op::Refuse, "reason", Kind::Str, true},
    {Op::Call, "callee", Kind::Str, true},
    {Op::Call, "opaque", Kind::Str},
    {Op::Call, "arguments", Kind::Int},
    {Op::Call, "names", Kind::Tuple},
    {Op::Call, "keywords", Kind::Tuple},
    {Op::Closure, "callee", Kind::Str, true},
    {Op::Apply, "keywords", Kind::Tuple},
    {Op::Load, "slot", Kind::Int, true},
    {Op::Store, "slot", Kind::Int, true},
    {Op::Operator, "keywords", Kind::Tuple},
    {Op::Operator, "spread", Kind::Tuple, false, Kind::Int},
    {Op::Operator, "overload", Kind::Str},
    {Op::Operator, "method", Kind::Bool},
    {Op::MakeTuple, "class", Kind::Str},
    {Op::MakeList, "class", Kind::Str},
    {Op::MakeDict, "class", Kind::Str},
    {Op::MakeSet, "class", Kind::Str},
    {Op::MakeObject, "class", Kind::Str, true},
    {Op::MakeObject, "fields", Kind::Tuple, true},
    {Op::Handle, "class", Kind::Str, true},
    {Op::IsKind, "type", Kind::Str, true},
    {Op::IsClass, "classes", Kind::Tuple, true},
    {Op::Unpack, "star", Kind::Int},
    {Op::GetAttr, "name", Kind::Str, true},
    {Op::SetAttr, "name", Kind::Str, true},
    {Op::HasAttr, "name", Kind::Str, true},
    {Op::Method, "name", Kind::Str, true},
    {Op::Method, "keywords", Kind::Tuple},
    {Op::Method, "spread", Kind::Tuple, false, Kind::Int},
    {Op::Builtin, "name", Kind::Str, true},
    {Op::Builtin, "keywords", Kind::Tuple},
    {Op::Builtin, "spread", Kind::Tuple, false, Kind::Int},
};

/// Empty for an operation that has any number.
std::optional<size_t> output_count(Op op) {
  if (info(op).regions > 0 || op == Op::Call || op == Op::Unpack) return std::nullopt;
  return is_terminator(op) || op == Op::Store || op == Op::SetItem || op == Op::DelItem || op == Op::SetAttr
             ? 0
             : 1;
}

/// The kinds that an operation gives, whatever its inputs.
Type result_kinds(Op op) {
  constexpr std::pair<Op, Kind> kFixed[] = {{Op::Closure, Kind::Function},  {Op::MakeTuple, Kind::Tuple},
                                            {Op::MakeList, Kind::List},     {Op::MakeDict, Kind::Dict},
                                            {Op::MakeSet, Kind::Set},       {Op::MakeSlice, Kind::Slice},
                                            {Op::MakeObject, Kind::Object}, {Op::Handle, Kind::Object},
                                            {Op::Is, Kind::Bool},           {Op::Contains, Kind::Bool},
                                            {Op::Truth, Kind::Bool},        {Op::Not, Kind::Bool},
                                            {Op::IsKind, Kind::Bool},       {Op::IsClass, Kind::Bool},
                                            {Op::HasAttr, Kind::Bool},      {Op::Len, Kind::Int}};
  const auto* fixed = std::ranges::find(kFixed, op, &std::pair<Op, Kind>::first);
  return fixed != std::end(kFixed) ? Type(fixed->second) : Type::any() | Kind::Unbound;
}

bool is_index(int64_t index, size_t size) { return index >= 0 && std::cmp_less(index, size); }

class Verifier {
 public:
  explicit Verifier(const Module& module) : module_(module), in_scope_(module.arena.value_count()) {}

  void run() {
    for (const auto& type : module_.classes) {
      if (!classes_.emplace(type->name, type.get()).second)
        fail("two classes are named " + quote(type->name));
    }
    for (const Function& function : module_.functions) declare(function);
    std::unordered_set<std::string_view> methods;
    for (const Method& method : module_.methods) {
      if (!methods.insert(method.name).second) fail("two methods are named " + quote(method.name));
      check(method);
    }
    for (const Function& function : module_.functions) {
      function_ = &function;
      node_ = nullptr;
      check(*function.body, nullptr);
    }
  }

 private:
  struct Signature {
    const Region* body = nullptr;
    /// Empty when it never returns.
    std::optional<size_t> results;
  };

  [[noreturn]] void fail(const std::string& problem) const {
    std::string message = function_ == nullptr ? "" : "in function " + quote(function_->name) + ": ";
    if (node_ != nullptr) message += printable(node_->kind()) + " ";
    message += problem;
    if (node_ != nullptr && node_->location) message += "\n" + format_traceback(*node_->location);
    throw VerifyError(message);
  }

  void check_count(size_t found, size_t expected, const char* what) const {
    if (found != expected)
      fail("has " + std::to_string(found) + " " + what + " where " + std::to_string(expected) + " belong");
  }

  void declare(const Function& function) {
    if (function.body == nullptr) fail("function " + quote(function.name) + " has no body");
    Signature signature{function.body};
    walk(*function.body, [&](const Node& node) {
      if (node.op == Op::Return && !signature.results) signature.results = node.inputs.size();
    });
    if (!functions_.emplace(function.name, signature).second)
      fail("two functions are named " + quote(function.name));
  }

  const Signature& signature(const std::string& name) const {
    const auto found = functions_.find(name);
    if (found == functions_.end()) fail("names " + quote(name) + ", which is not a function");
    return found->second;
  }

  void check(const Method& method) const {
    const std::string subject = "method " + quote(method.name);
    if (!functions_.contains(method.function)) fail(subject + " has no function " + quote(method.function));
    const auto& [body, results] = signature(method.function);
    if (results.value_or(1) != 1) fail(subject + " must return one value");
    if (body->parameters.size() != method.parameters.size())
      fail(subject + " and its function differ in their parameters");
    for (size_t index = 0; index < method.parameters.size(); ++index) {
      if (!method.parameters[index].type.may_be(body->parameters[index]->type)) {
        fail(subject + " and its function differ in the type of " + quote(method.parameters[index].name));
      }
    }
  }

  void define(const Value* value, const Node* node, const Region* region) {
    if (value->node != node || (node == nullptr && value->region != region))
      fail("holds a value that belongs elsewhere");
    if (!is_index(value->id, in_scope_.size()) || in_scope_[value->id] != nullptr)
      fail("defines a value twice");
    in_scope_[value->id] = value;
  }

  void check(const Region& region, const Node* owner) {
    if (region.owner != owner) fail("has a region that names another owner");
    if (region.nodes.empty() || !is_terminator(region.terminator()->op))
      fail("has a region that does not end with a terminator");
    for (const Value* parameter : region.parameters) define(parameter, nullptr, &region);
    for (const Node* node : region.nodes) {
      node_ = node;
      if (node->parent != &region) fail("names another region as its parent");
      if (is_terminator(node->op) && node != region.terminator()) fail("is not the last node of its region");
      check_shape(*node);
      check_attributes(*node);
      check_meaning(*node);
      for (const Value* output : node->outputs) {
        if (!output->type.never()) check_flow(result_kinds(node->op), output->type);
      }
      if (!node->regions.empty()) enclosing_.insert(node);
      for (const Region* inner : node->regions) {
        check(*inner, node);
        node_ = node;
      }
      enclosing_.erase(node);
      for (const Value* output : node->outputs) define(output, node, nullptr);
    }
    for (const Value* parameter : region.parameters) in_scope_[parameter->id] = nullptr;
    for (const Node* node : region.nodes) {
      for (const Value* output : node->outputs) in_scope_[output->id] = nullptr;
    }
  }

  void check_shape(const Node& node) const {
    const OpInfo& op = info(node.op);
    const auto inputs = std::ssize(node.inputs);
    if (inputs < op.fewest_inputs) check_count(inputs, op.fewest_inputs, "inputs");
    if (op.most_inputs >= 0 && inputs > op.most_inputs) check_count(inputs, op.most_inputs, "inputs");
    check_count(node.outputs.size(), output_count(node.op).value_or(node.outputs.size()), "outputs");
    check_count(node.regions.size(), op.regions, "regions");
    for (size_t index = 0; index < node.regions.size(); ++index) {
      const size_t expected = node.op == Op::Loop ? node.inputs.size() : (node.op == Op::Try ? index : 0);
      check_count(node.regions[index]->parameters.size(), expected, "parameters");
    }
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const Value* input = node.inputs[index];
      if (input == nullptr || !is_index(input->id, in_scope_.size()) || in_scope_[input->id] != input) {
        fail("reads a value that is not in scope, as input " + std::to_string(index));
      }
    }
    const bool jumps = node.op == Op::Exit || node.op == Op::Repeat;
    if (jumps && !enclosing_.contains(node.target)) fail("has no enclosing node as its target");
    if (!jumps && node.target != nullptr) fail("takes no target");
  }

  void check_attributes(const Node& node) const {
    for (const AttributeRule& rule : kAttributeRules) {
      if (rule.op != node.op) continue;
      const Literal* value = node.find(rule.name);
      if (value == nullptr && !rule.required) continue;
      if (value == nullptr) fail("needs the attribute " + quote(rule.name));
      const auto fits = [&](const Literal& item) { return item.kind == rule.item; };
      if (!rule.type.may_be(value->kind) ||
          (rule.type == Kind::Tuple && !std::ranges::all_of(value->items, fits))) {
        fail("cannot have " + value->str() + " as its attribute " + quote(rule.name));
      }
    }
    if (node.op == Op::Operator || node.op == Op::Method || node.op == Op::Builtin) check_call_spelling(node);
    if (const Literal* name = node.find("class"); name != nullptr && !classes_.contains(name->text)) {
      fail("names " + name->str() + ", which is not a class");
    }
  }

  void check_call_spelling(const Node& node) const {
    const Literal* keywords = node.find("keywords");
    const size_t named = keywords == nullptr ? 0 : keywords->items.size();
    const size_t receivers = node.op == Op::Method || node.flag("method") ? 1 : 0;
    if (named + receivers > node.inputs.size()) fail("has too few inputs for its keywords and receiver");
    if (const Literal* spread = node.find("spread")) {
      for (const Literal& position : spread->items) {
        if (!is_index(position.integer, node.inputs.size() - named))
          fail("spreads an argument that it does not have");
      }
    }
  }

  void check_opaque(const Node& node) const {
    for (const char* attribute : {"arguments", "names", "keywords"}) {
      if (node.find(attribute) == nullptr) fail("needs the attribute " + quote(attribute));
    }
    const size_t named = node.get("names").items.size();
    if (!is_index(node.get("arguments").integer, named + 1) ||
        named + node.get("keywords").items.size() > node.inputs.size())
      fail("names more inputs than it has");
    check_count(node.outputs.size(), 1, "outputs");
  }

  void check_flow(Type from, Type to) const {
    if (!from.never() && !from.may_be(to)) fail("gives " + from.str() + " where " + to.str() + " belongs");
  }

  void check_edge(std::span<Value* const> from, std::span<Value* const> to) const {
    check_count(from.size(), to.size(), "inputs");
    for (size_t index = 0; index < from.size(); ++index) check_flow(from[index]->type, to[index]->type);
  }

  const Slot& slot(const Node& node) const {
    const int64_t index = node.get("slot").integer;
    if (!is_index(index, module_.slots.size()))
      fail("names slot " + std::to_string(index) + ", which does not exist");
    return module_.slots[index];
  }

  void check_meaning(const Node& node) const {
    switch (node.op) {
      case Op::Constant:
        return check_flow(node.get("value").kind, node.output()->type);
      case Op::If:
      case Op::Not:
        return check_flow(node.inputs[0]->type, Kind::Bool);
      case Op::Loop:
        return check_edge(node.inputs, node.regions[0]->parameters);
      case Op::Exit:
        return check_edge(node.inputs, node.target->outputs);
      case Op::Repeat:
        if (node.target->op != Op::Loop) fail("has a target that is not a loop");
        return check_edge(node.inputs, node.target->regions[0]->parameters);
      case Op::Return:
        return check_count(node.inputs.size(), signature(function_->name).results.value_or(0), "inputs");
      case Op::Raise:
        return check_flow(node.inputs[0]->type, Kind::Object);
      case Op::Call: {
        const auto& [body, results] = signature(node.get("callee").text);
        check_edge(node.inputs, body->parameters);
        if (is_opaque(node)) check_opaque(node);
        return check_count(node.outputs.size(), results.value_or(node.outputs.size()), "outputs");
      }
      case Op::Closure: {
        const auto& [body, results] = signature(node.get("callee").text);
        if (results.value_or(1) != 1) fail("needs a callee that returns one value");
        return check_edge(
            node.inputs,
            std::span(body->parameters).first(std::min(node.inputs.size(), body->parameters.size())));
      }
      case Op::Apply:
        return check_flow(node.inputs[0]->type, Kind::Function);
      case Op::Load:
        return check_flow(slot(node).type, node.output()->type);
      case Op::Store:
        if (slot(node).constant) fail("writes a constant slot");
        return check_flow(node.inputs[0]->type, slot(node).type);
      case Op::Operator:
        if (node.operator_name.find("::") == std::string::npos) fail("is not a qualified name");
        return;
      case Op::MakeDict:
        if (node.inputs.size() % 2 != 0) fail("has a key with no value");
        return;
      case Op::MakeObject:
        return check_count(node.inputs.size(), node.get("fields").items.size(), "inputs");
      case Op::Handle: {
        const Class::Form form = classes_.at(node.get("class").text)->form;
        if (form != Class::Form::Handle && form != Class::Form::Enum)
          fail("names a class that is not a handle");
        return;
      }
      case Op::IsKind:
        if (!Type::parse(node.get("type").text))
          fail("names " + node.get("type").str() + ", which is not a type");
        return;
      case Op::Unpack:
        if (const Literal* star = node.find("star");
            star != nullptr && !is_index(star->integer, node.outputs.size())) {
          fail("stars an output that it does not have");
        }
        return;
      default:
        return;
    }
  }

  const Module& module_;
  std::unordered_map<std::string_view, Signature> functions_;
  std::unordered_map<std::string_view, const Class*> classes_;
  /// By Value::id.
  std::vector<const Value*> in_scope_;
  std::unordered_set<const Node*> enclosing_;
  const Function* function_ = nullptr;
  const Node* node_ = nullptr;
};

}  // namespace

void verify(const Module& module) { Verifier(module).run(); }

}  // namespace rushlight::ir
