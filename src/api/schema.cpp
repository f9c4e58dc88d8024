#include "api/schema.h"

#include <ATen/core/jit_type.h>

#include <algorithm>

#include "aten/ivalue.h"
#include "values/error.h"

namespace rushlight::api {
namespace {

using ir::Kind;

/// What `to_ivalue` makes of this kind.
c10::TypePtr type_of(Kind kind) {
  switch (kind) {
    case Kind::None:
      return c10::NoneType::get();
    case Kind::Bool:
      return c10::BoolType::get();
    case Kind::Int:
    case Kind::Dtype:
    case Kind::Layout:
    case Kind::MemoryFormat:
      return c10::IntType::get();
    case Kind::Float:
      return c10::FloatType::get();
    case Kind::Complex:
      return c10::ComplexType::get();
    case Kind::Str:
      return c10::StringType::get();
    case Kind::Device:
      return c10::DeviceObjType::get();
    case Kind::Tensor:
      return c10::TensorType::get();
    case Kind::Tuple:
      return c10::AnyTupleType::get();
    case Kind::List:
    case Kind::Set:
      return c10::ListType::create(c10::AnyType::get());
    case Kind::Dict:
      return c10::DictType::create(c10::AnyType::get(), c10::AnyType::get());
    case Kind::Function:
      return c10::CapsuleType::get();
    default:
      return c10::AnyType::get();
  }
}

c10::TypePtr union_of(const std::vector<c10::TypePtr>& alternatives) {
  std::vector<c10::TypePtr> types;
  for (const c10::TypePtr& type : alternatives) {
    if (type->kind() == c10::TypeKind::AnyType) return type;
    if (std::ranges::none_of(types, [&](const c10::TypePtr& other) { return *other == *type; }))
      types.push_back(type);
  }
  if (types.empty()) return c10::AnyType::get();
  if (types.size() == 1) return types[0];
  const bool optional = std::erase(types, c10::NoneType::get()) > 0;
  // Torch would merge some of these into one, which it then refuses as a union.
  if (types.size() > 1 &&
      std::ranges::any_of(types, [](const auto& type) { return !type->containedTypes().empty(); }))
    return c10::AnyType::get();
  if (optional && types.size() == 1) return c10::OptionalType::create(types[0]);
  if (optional) types.emplace_back(c10::NoneType::get());
  return c10::UnionType::create(std::move(types));
}

c10::TypePtr type_of(ir::Type kinds) {
  std::vector<c10::TypePtr> types;
  for (int index = 0; index < ir::kKindCount; ++index) {
    if (const auto kind = static_cast<Kind>(index); kinds.may_be(kind)) types.push_back(type_of(kind));
  }
  return union_of(types);
}

c10::TypePtr result_type(const ir::Function& function) {
  std::vector<const ir::Value*> results;
  ir::walk(*function.body, [&](const ir::Node& node) {
    if (node.op == ir::Op::Return) results.push_back(node.inputs[0]);
  });
  if (results.size() == 1 && results[0]->node != nullptr && results[0]->node->op == ir::Op::MakeTuple) {
    std::vector<c10::TypePtr> items;
    for (const ir::Value* item : results[0]->node->inputs) items.push_back(type_of(item->type));
    return c10::TupleType::create(std::move(items));
  }
  ir::Type kinds;
  for (const ir::Value* result : results) kinds = kinds | result->type;
  return type_of(kinds);
}

std::optional<c10::IValue> default_of(const ir::Parameter& parameter) {
  if (!parameter.default_value) return std::nullopt;
  try {
    return runtime::to_ivalue(runtime::Value::of_literal(*parameter.default_value));
  } catch (const runtime::Error&) {
    return c10::IValue();  // No IValue holds a slice, but the argument may still be left out.
  }
}

}  // namespace

c10::FunctionSchema schema_of(const ir::Module& module, const ir::Method& method, std::string name) {
  std::vector<c10::Argument> arguments = {c10::Argument("self", c10::AnyClassType::get())};
  bool by_keyword = false;
  bool after_default = false;
  for (const ir::Parameter& parameter : method.parameters) {
    // A schema cannot have a required positional argument after an optional one.
    by_keyword |=
        parameter.passing == ir::Parameter::Passing::Keyword || (after_default && !parameter.default_value);
    after_default |= parameter.default_value.has_value();
    arguments.emplace_back(parameter.name, type_of(parameter.type), std::nullopt, default_of(parameter),
                           by_keyword);
  }
  return {std::move(name),
          "",
          std::move(arguments),
          {c10::Argument("", result_type(*module.find_function(method.function)))}};
}

}  // namespace rushlight::api
