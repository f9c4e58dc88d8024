#include "ir/python_code.h"

#include <algorithm>

#include "ir/python_expressions.h"

namespace rushlight::ir {
namespace {

using Statements = std::vector<const Node*>;

bool is_integer(const Value* value, int64_t number) {
  return value->node != nullptr && value->node->op == Op::Constant &&
         value->node->get("value") == Literal::of_int(number);
}

std::string indent(const std::string& lines) {
  if (lines.empty()) return "    pass\n";
  std::string text;
  for (const char character : lines) {
    if (text.empty() || text.back() == '\n') text += "    ";
    text += character;
  }
  return text;
}

class FunctionWriter {
 public:
  FunctionWriter(const Module& module, const Function& function, std::string_view owner,
                 const std::unordered_set<int64_t>& stored_slots)
      : function_(function), expressions_(module, function, owner, stored_slots) {
    walk(*function.body, [&](const Node& node) {
      if (node.target != nullptr) jumps_[node.target].push_back(&node);
    });
  }

  /// `method` may be null.
  std::string write(const Method* method, bool takes_self) {
    std::string parameters = method != nullptr && takes_self ? "self" : "";
    for (size_t index = 0; index < function_.body->parameters.size(); ++index) {
      const Value* parameter = function_.body->parameters[index];
      parameters += (parameters.empty() ? "" : ", ") + expressions_.variable(parameter);
      if (parameter->type != Type::any()) parameters += ": " + parameter->type.str();
      if (method == nullptr) continue;
      if (const auto& fallback = method->parameters[index].default_value)
        parameters += " = " + python_literal(*fallback);
    }
    const std::string head = "def " + python_identifier(method != nullptr ? method->name : function_.name) +
                             "(" + parameters + "):\n";
    return head + indent(write(*function_.body));
  }

 private:
  Statements statements_of(const Region& region) const {
    Statements statements(region.nodes.begin(), region.nodes.end());
    std::erase_if(statements, [&](const Node* node) { return expressions_.is_nested(*node); });
    return statements;
  }

  std::string write(const Region& region) { return write(statements_of(region)); }

  std::string write(std::span<const Node* const> statements) {
    std::string text;
    for (const Node* node : statements) text += write(*node);
    return text;
  }

  std::string write(const Node& node) {
    switch (node.op) {
      case Op::If:
        return branch(node);
      case Op::Loop:
        return loop(node);
      case Op::Block: {
        const std::string body = indent(write(*node.regions[0]));
        return header(node, "with block()") + body;
      }
      case Op::Try: {
        std::string body = indent(write(*node.regions[0]));
        body += "except BaseException as " + expressions_.variable(node.regions[1]->parameters[0]) + ":\n";
        body += indent(write(*node.regions[1]));
        return header(node, "try") + body;
      }
      case Op::Exit:
      case Op::Repeat:
        return jump(node);
      case Op::Return:
        return node.inputs.empty() ? "return\n" : "return " + expressions_.operands(node.inputs) + "\n";
      case Op::Raise:
        return "raise " + expressions_.operand(node.inputs[0]) + "\n";
      case Op::Refuse:
        return "raise rushlight.CompileError(" + node.get("reason").str() + ")\n";
      default:
        return simple(node);
    }
  }

  std::string simple(const Node& node) {
    std::string value = expressions_.statement(node) + "\n";
    if (std::ranges::none_of(node.outputs,
                             [&](const Value* output) { return expressions_.use_count(output) > 0; }) &&
        node.op != Op::Unpack)
      return value;
    if (is_binary_arithmetic(node.op) && node.flag("inplace")) {
      // Python has no expression for this, so the result is assigned first and then updated.
      const std::string left = expressions_.operand(node.inputs[0]);
      const std::string result = expressions_.variable(node.output());
      return result + " = " + left + "\n" + result +
             value.substr(value.starts_with(left) ? left.size() : left.size() + 2);
    }
    const Literal* star = node.find("star");
    std::string targets;
    for (const Value* output : node.outputs) {
      if (!targets.empty()) targets += ", ";
      if (star != nullptr && node.op == Op::Unpack && output == node.outputs[star->integer]) targets += '*';
      targets += expressions_.variable(output);
    }
    return (node.op == Op::Unpack && node.outputs.size() < 2 ? "[" + targets + "]" : targets) + " = " + value;
  }

  /// Written after the body, which decides whether the statement needs a label.
  std::string header(const Node& node, const std::string& opening) {
    return opening + (labels_.contains(&node) ? ":  # " + labels_[&node] + "\n" : ":\n");
  }

  std::string branch(const Node& node) {
    const std::string condition = expressions_.operand(node.inputs[0]);
    const std::string yes = write(*node.regions[0]);
    const std::string no = write(*node.regions[1]);
    if (yes.empty() && !no.empty())
      return header(node, "if " + expressions_.negation(node.inputs[0])) + indent(no);
    const std::string text = header(node, "if " + condition) + indent(yes);
    return no.empty() ? text : text + "else:\n" + indent(no);
  }

  std::string assign(std::span<Value* const> targets, std::span<Value* const> values) {
    std::string left;
    std::string right;
    for (size_t index = 0; index < targets.size(); ++index) {
      if (counters_.contains(targets[index]) || values[index]->type.never()) continue;
      const std::string value = expressions_.operand(values[index]);
      const std::string& target = expressions_.variable(targets[index]);
      if (target == value) continue;
      left += (left.empty() ? "" : ", ") + target;
      right += (right.empty() ? "" : ", ") + value;
    }
    return left.empty() ? "" : left + " = " + right + "\n";
  }

  std::string jump(const Node& node) {
    const Node& target = *node.target;
    const bool repeats = node.op == Op::Repeat;
    std::string text = assign(repeats ? target.regions[0]->parameters : target.outputs, node.inputs);
    if (node.parent->owner == &target && (repeats || target.op != Op::Loop)) return text;
    const Node* nearest = node.parent->owner;
    while (nearest != &target && nearest->op != Op::Loop) nearest = nearest->parent->owner;
    text += repeats ? "continue" : "break";
    if (nearest == &target && target.op == Op::Loop) return text + "\n";
    return text + " " +
           labels_.try_emplace(&target, "label_" + std::to_string(labels_.size())).first->second + "\n";
  }

  /// The exit of `loop` where `statement` is `if not condition: break`, and otherwise null.
  const Node* guarded_exit(const Node& statement, const Node& loop) const {
    if (statement.op != Op::If || !statement.outputs.empty()) return nullptr;
    const Statements stay = statements_of(*statement.regions[0]);
    const Statements leave = statements_of(*statement.regions[1]);
    const bool matches = stay.size() == 1 && stay[0]->target == &statement && leave.size() == 1 &&
                         leave[0]->op == Op::Exit && leave[0]->target == &loop;
    return matches ? leave[0] : nullptr;
  }

  /// `for i in range(...)` where the condition is `i < limit` and every turn adds one to `i`, else empty.
  std::string counted_header(const Node& loop, const Value* condition, const Node& exit) {
    const Region& body = *loop.regions[0];
    const Node* test = condition->node;
    if (test == nullptr || test->op != Op::Lt || !expressions_.is_nested(*test)) return "";
    const Value* counter = test->inputs[0];
    const Value* limit = test->inputs[1];
    const size_t index = std::ranges::find(body.parameters, counter) - body.parameters.begin();
    const bool limit_varies = limit->node != nullptr
                                  ? limit->node->parent == &body && limit->node->op != Op::Constant
                                  : limit->region == &body;
    if (index == body.parameters.size() || limit_varies || std::ranges::count(exit.inputs, counter) > 0)
      return "";
    for (const Node* jump : jumps_[&loop]) {
      if (jump->op != Op::Repeat) continue;
      const Node* step = jump->inputs[index]->node;
      if (step == nullptr || step->op != Op::Add || step->inputs[0] != counter ||
          !is_integer(step->inputs[1], 1))
        return "";
    }
    counters_.insert(counter);
    const std::string start =
        is_integer(loop.inputs[index], 0) ? "" : expressions_.operand(loop.inputs[index]) + ", ";
    return "for " + expressions_.variable(counter) + " in range(" + start + expressions_.operand(limit) + ")";
  }

  std::string loop(const Node& node) {
    const Region& body = *node.regions[0];
    const Statements statements = statements_of(body);
    const Node* exit = guarded_exit(*statements[0], node);
    std::string opening =
        exit != nullptr ? counted_header(node, statements[0]->inputs[0], *exit) : "while True";
    const std::string setup = assign(body.parameters, node.inputs);
    if (opening.empty()) opening = "while " + expressions_.operand(statements[0]->inputs[0]);
    if (exit != nullptr) {
      for (size_t index = 0; index < node.outputs.size(); ++index) {
        if (exit->inputs[index]->region == &body &&
            std::ranges::count(exit->inputs, exit->inputs[index]) == 1)
          expressions_.share_variable(node.outputs[index], exit->inputs[index]);
      }
    }
    const std::string turn = indent(write(std::span(statements).subspan(exit != nullptr ? 1 : 0)));
    const std::string finish = exit != nullptr ? assign(node.outputs, exit->inputs) : "";
    return setup + header(node, opening) + turn + (finish.empty() ? "" : "else:\n" + indent(finish));
  }

  const Function& function_;
  PythonExpressions expressions_;
  std::unordered_map<const Node*, Statements> jumps_;
  std::unordered_map<const Node*, std::string> labels_;
  /// The counters of `for` statements.
  std::unordered_set<const Value*> counters_;
};

}  // namespace

std::string python_code(const Module& module, std::string_view owner) {
  std::unordered_set<int64_t> stored_slots;
  std::unordered_set<std::string_view> called;
  for (const Function& function : module.functions) {
    walk(*function.body, [&](const Node& node) {
      if (node.op == Op::Store) stored_slots.insert(node.get("slot").integer);
      if (node.op == Op::Call || node.op == Op::Closure) called.insert(node.get("callee").text);
    });
  }
  std::string text;
  const auto define = [&](const Function& function, const Method* method) {
    text += (text.empty() ? "" : "\n") +
            FunctionWriter(module, function, owner, stored_slots).write(method, !owner.empty());
  };
  for (const Method& method : module.methods) define(*module.find_function(method.function), &method);
  for (const Function& function : module.functions) {
    if (called.contains(function.name)) define(function, nullptr);
  }
  return text;
}

}  // namespace rushlight::ir
