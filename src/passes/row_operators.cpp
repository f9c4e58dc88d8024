#include "passes/row_operators.h"

#include <algorithm>

#include "operators/table.h"
#include "passes/rewriter.h"

namespace rushlight::passes {
namespace {

using ir::Kind;
using ir::Op;

using Names = std::initializer_list<std::string_view>;

bool is_builtin(const ir::Node& node, Names names) {
  return std::ranges::count(names, node.get("name").text) > 0;
}

bool may_be_tensor(const ir::Value* value) { return value->type.may_be(Kind::Tensor); }

/// A batch would count indices over all its rows, and could take one past the end of a row's own table.
bool is_plain_embedding(const ir::Node& node) {
  const auto is_off = [](const ir::Value* flag) {
    return constant_of(flag) != nullptr && *constant_of(flag) == ir::Literal::of_bool(false);
  };
  return node.inputs.size() == 5 && node.find("keywords") == nullptr &&
         is_made_by(node.inputs[0], Op::Load) && is_off(node.inputs[3]) && is_off(node.inputs[4]);
}

Batching batching_of_operator(const ir::Node& node) {
  switch (operators::row_of(node).batching) {
    case operators::Batching::Same:
      return Batching::Same;
    case operators::Batching::SameForSharedTable:
      return is_plain_embedding(node) ? Batching::Same : Batching::Unknown;
    case operators::Batching::SameButForTies:
      if (node.find("spread") != nullptr) return Batching::Unknown;
      return node.inputs.size() == 1 ? Batching::SameWithoutDerivative : Batching::Same;
    default:
      return Batching::Unknown;
  }
}

bool means_the_same(const ir::Node& node) {
  const bool sees_tensor = std::ranges::any_of(node.inputs, may_be_tensor);
  if (ir::is_binary_arithmetic(node.op) || ir::is_comparison(node.op) || !sees_tensor) return true;
  switch (node.op) {
    case Op::GetAttr:
      return operators::row_of(node).batching == operators::Batching::Same;
    case Op::Builtin:
      return is_builtin(node, {"abs", "autograd.records", "list", "tuple"}) ||
             (is_builtin(node, {"float", "int"}) && node.inputs[0]->type != Kind::Tensor);
    case Op::Is:
      return !std::ranges::all_of(node.inputs, may_be_tensor);
    case Op::Truth:
      // A batch has no truth, or value as a number, so it raises if that turns out to be a tensor.
      return node.inputs[0]->type != Kind::Tensor;
    case Op::Loop:
    case Op::MakeTuple:
    case Op::MakeList:
    case Op::MakeDict:
    case Op::MakeObject:
    case Op::Neg:
    case Op::Pos:
    case Op::Invert:
    case Op::IsKind:
    case Op::IsClass:
    case Op::Len:
    case Op::GetItem:
    case Op::Iterate:
    case Op::Unpack:
    case Op::Raise:
      return true;
    default:
      return false;
  }
}

}  // namespace

Batching batching_of(const ir::Node& node) {
  if (node.op == Op::Operator) return batching_of_operator(node);
  return means_the_same(node) ? Batching::Same : Batching::Unknown;
}

}  // namespace rushlight::passes
