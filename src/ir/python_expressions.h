#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "ir/module.h"

namespace rushlight::ir {

/// `name` with an underscore for each run of characters that Python would not take.
std::string python_identifier(std::string_view name);
std::string python_literal(const Literal& literal);

/// Names the values of one function and spells its nodes as Python expressions.
class PythonExpressions {
 public:
  PythonExpressions(const Module& module, const Function& function, std::string_view owner,
                    const std::unordered_set<int64_t>& stored_slots);

  /// Whether the node is spelled where its result is used, and so is not a statement.
  bool is_nested(const Node& node) const { return nested_.contains(&node); }
  int use_count(const Value* value) const { return use_counts_.contains(value) ? use_counts_.at(value) : 0; }

  const std::string& variable(const Value* value);
  /// Spells `value` as `other`'s variable from here on.
  void share_variable(const Value* value, const Value* other) { variables_[value] = variable(other); }

  std::string operand(const Value* value) { return spell(value, Precedence::Lowest); }
  std::string negation(const Value* value);
  std::string operands(std::span<Value* const> values);
  /// The right-hand side for a node that has outputs, and otherwise the whole statement.
  std::string statement(const Node& node) { return spell(node).text; }

 private:
  enum class Precedence : uint8_t {
    Lowest,
    Not,
    Comparison,
    Or,
    Xor,
    And,
    Shift,
    Sum,
    Product,
    Unary,
    Power,
    Atom
  };
  struct Spelling {
    std::string text;
    Precedence precedence = Precedence::Atom;
  };
  struct Infix;

  static const Infix* find_infix(const Node& node);
  void nest(const Region& region);
  std::string spell(const Value* value, Precedence least);
  Spelling spell(const Node& node);
  Spelling binary(const Value* left, std::string_view symbol, const Value* right, Precedence precedence);
  std::string atom(const Value* value) { return spell(value, Precedence::Atom); }
  std::string arguments(const Node& node, size_t first);
  std::string container(const Node& node);
  std::string subscript(const Value* index, bool outermost = true);
  std::string slot(const Node& node) const;

  const Module& module_;
  std::string owner_;
  const std::unordered_set<int64_t>& stored_slots_;
  std::unordered_map<const Value*, int> use_counts_;
  std::unordered_set<const Node*> nested_;
  std::unordered_map<const Value*, std::string> variables_;
  std::unordered_map<std::string, int> name_counts_;
};

}  // namespace rushlight::ir
