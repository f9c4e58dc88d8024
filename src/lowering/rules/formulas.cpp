// Makes a rule of each formula in operators/rows/pointwise.def.

#include <algorithm>
#include <numbers>
#include <vector>

#include "lowering/rules/broadcasting.h"
#include "lowering/rules/special.h"
#include "lowering/rules/term.h"
#include "operators/table.h"
#include "operators/words.h"

namespace rushlight::lowering {
namespace formula {
namespace {

/// The settings of a call, in the element type of its operands.
struct Settings {
  const Call& call;
  const Node* like;

  Term operator()(std::string_view name, double otherwise) const {
    return {call.b, call.number(name, like, otherwise)};
  }
  Term rounded(std::string_view name, double otherwise) const {
    return {call.b, rounded_setting(call, name, call.tensor("input")->element, otherwise)};
  }
};

/// An operator with fewer than three operands sees its last one again.
using Expression = Term (*)(Term x, Term y, Term z, Term value, const Settings& setting);

struct Definition {
  Expression value;
  /// Null where the derivatives of `value` will do.
  Expression stand_in;
  bool kinked;

  Node* operator()(const Call& call, const Nodes& operands) const {
    Builder& b = call.b;
    const auto evaluate = [&](Expression expression, const Nodes& of, Node* known) {
      const auto operand = [&](size_t i) { return Term(b, of[std::min(i, of.size() - 1)]); };
      return expression(operand(0), operand(1), operand(2), {b, known}, {call, of[0]}).node;
    };
    if (stand_in == nullptr || std::ranges::none_of(operands, &Node::is_tracked)) {
      Node* result = evaluate(value, operands, nullptr);
      return kinked && result->is_tracked() ? b.differentiate_as(result, result, kinked) : result;
    }
    Nodes constants = operands;
    for (Node*& operand : constants) operand = plain_of(operand);
    Node* result = evaluate(value, constants, nullptr);
    return b.differentiate_as(result, evaluate(stand_in, operands, result), kinked);
  }
};

Rule rule_of(std::string_view names, std::string_view parameters, Takes takes, Expression value,
             Expression stand_in = nullptr) {
  const operators::Row row = operators::row_of(names.substr(0, names.find(' ')));
  std::vector<std::string_view> operands = operators::words_of(parameters);
  operands.erase(std::ranges::find_if(
                     operands, [](std::string_view word) { return word == "*" || word.ends_with('?'); }),
                 operands.end());
  const Formula formula = Definition{value, stand_in, row.has(operators::kKinked)};
  return {row.first_name(), parameters, [=](const Call& call) {
            for (const std::string_view name : operands) {
              if (!call.is_syntax && !name.ends_with("|number")) call.tensor(name);
            }
            require(std::ranges::count(call.arguments, Kind::Tensor, &Operand::kind) > 0, kUnknownForm);
            const Operand result =
                broadcast_and_apply(call, std::span(call.arguments).first(operands.size()), takes, formula);
            return row.layout == operators::Layout::Contiguous ? made_contiguous(call, result) : result;
          }};
}

#define EXPRESSION(expression)                                                                               \
  []([[maybe_unused]] Term x, [[maybe_unused]] Term y, [[maybe_unused]] Term z, [[maybe_unused]] Term value, \
     [[maybe_unused]] const Settings& setting) -> Term { return expression; }
#define FORMULA(names, facts, parameters, takes, value) \
  rule_of(names, parameters, Takes::takes, EXPRESSION(value)),
#define FORMULA_AND_DERIVATIVE(names, facts, parameters, takes, value, stand_in) \
  rule_of(names, parameters, Takes::takes, EXPRESSION(value), EXPRESSION(stand_in)),
#define FUSED(names, facts)
#define INTERPRETED(names, facts)

Rules rules() {
  return {
#include "operators/rows/pointwise.def"
  };
}

}  // namespace
}  // namespace formula

Rules formula_rules() { return formula::rules(); }

}  // namespace rushlight::lowering
