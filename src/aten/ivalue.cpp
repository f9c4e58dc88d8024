#include "aten/ivalue.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/jit_type.h>

#include <algorithm>

#include "aten/generators.h"
#include "aten/subclasses.h"
#include "values/error.h"
#include "values/names.h"
#include "values/python.h"
#include "values/recursion.h"

namespace rushlight::runtime {
namespace {

/// How a function crosses to a host and back.
struct FunctionCapsule final : torch::CustomClassHolder {
  explicit FunctionCapsule(Value held) : function(std::move(held)) {}
  Value function;
};

/// The type that all of `items` have, where a host can ask for a typed list or dict of it.
c10::TypePtr common_type(const std::vector<c10::IValue>& items) {
  const auto all = [&](auto test) { return !items.empty() && std::ranges::all_of(items, test); };
  if (all(&c10::IValue::isTensor)) return c10::TensorType::get();
  if (all(&c10::IValue::isInt)) return c10::IntType::get();
  if (all(&c10::IValue::isDouble)) return c10::FloatType::get();
  if (all(&c10::IValue::isBool)) return c10::BoolType::get();
  if (all(&c10::IValue::isString)) return c10::StringType::get();
  return c10::AnyType::get();
}

std::vector<c10::IValue> to_ivalues(const std::vector<Value>& values) {
  const RecursionGuard guard;
  std::vector<c10::IValue> converted;
  converted.reserve(values.size());
  for (const Value& value : values) converted.push_back(to_ivalue(value));
  return converted;
}

c10::IValue to_tuple(const Sequence& tuple) {
  std::vector<c10::IValue> items = to_ivalues(tuple.items);
  if (tuple.type == nullptr || tuple.type->fields.empty() || tuple.type->fields.size() != items.size()) {
    return c10::ivalue::Tuple::create(std::move(items));
  }
  std::vector<c10::TypePtr> types;
  for (const c10::IValue& item : items) types.push_back(c10::unshapedType(item.type()));
  return c10::ivalue::Tuple::createNamed(
      std::move(items),
      c10::TupleType::createNamed(c10::QualifiedName(tuple.type->name), tuple.type->fields, types));
}

c10::IValue to_list(const std::vector<Value>& values) {
  std::vector<c10::IValue> items = to_ivalues(values);
  c10::impl::GenericList list(common_type(items));
  for (c10::IValue& item : items) list.push_back(std::move(item));
  return list;
}

c10::IValue to_dict(const std::vector<std::pair<Value, Value>>& pairs) {
  std::vector<Value> keys;
  std::vector<Value> values;
  for (const auto& [key, value] : pairs) {
    if (!key.is(ir::kNumber | Kind::Str | Kind::Tensor | Kind::Device | Kind::Object)) {
      raise("TypeError", "an IValue cannot hold a dict whose key is a " + type_name(key));
    }
    keys.push_back(key);
    values.push_back(value);
  }
  const std::vector<c10::IValue> converted_keys = to_ivalues(keys);
  const std::vector<c10::IValue> converted_values = to_ivalues(values);
  c10::impl::GenericDict dict(common_type(converted_keys), common_type(converted_values));
  for (size_t index = 0; index < pairs.size(); ++index)
    dict.insert(converted_keys[index], converted_values[index]);
  return dict;
}

c10::IValue from_object(const Value& value) {
  if (const at::Generator* generator = generator_in(value)) return *generator;
  if (const Value* tensor = own_tensor_of(value)) return to_ivalue(*tensor);
  const Object& object = value.as_object();
  if (object.type->form == ir::Class::Form::Enum) return to_ivalue(value_of_member(value));
  if (object.type->form == ir::Class::Form::Handle) {
    raise("TypeError", object.type->name + " stands for a Python object, which an IValue cannot hold");
  }
  std::vector<std::pair<Value, Value>> pairs;
  for (const auto& [name, field] : object.fields) pairs.emplace_back(Value::of_str(name), field);
  return to_dict(pairs);
}

Value from_int(int64_t number, ir::Type expected) {
  if (expected.may_be(Kind::Int)) return Value::of_int(number);
  const auto small = static_cast<int8_t>(std::clamp<int64_t>(number, -1, INT8_MAX));
  const Value value = expected.may_be(Kind::Dtype)    ? Value::of_dtype(static_cast<c10::ScalarType>(small))
                      : expected.may_be(Kind::Layout) ? Value::of_layout(static_cast<c10::Layout>(small))
                      : expected.may_be(Kind::MemoryFormat)
                          ? Value::of_memory_format(static_cast<c10::MemoryFormat>(small))
                          : Value::of_int(number);
  // Raises for a number that names nothing.
  if (value.is(kNamedByTorch)) torch_name(value);
  return value;
}

std::vector<Value> from_ivalues(c10::ArrayRef<c10::IValue> items) {
  const RecursionGuard guard;
  std::vector<Value> values;
  values.reserve(items.size());
  for (const c10::IValue& item : items) values.push_back(from_ivalue(item));
  return values;
}

Value from_items(std::vector<Value> items, Kind natural, ir::Type expected) {
  const Kind kind = expected.may_be(natural)       ? natural
                    : expected.may_be(Kind::Tuple) ? Kind::Tuple
                    : expected.may_be(Kind::List)  ? Kind::List
                    : expected.may_be(Kind::Set)   ? Kind::Set
                                                   : natural;
  if (kind == Kind::List) return Value::of_list(std::move(items));
  Value tuple = Value::of_tuple(std::move(items));
  return kind == Kind::Set ? make_set_of(tuple) : tuple;
}

Value from_tuple(const c10::ivalue::Tuple& tuple, ir::Type expected) {
  Value value = from_items(from_ivalues(tuple.elements()), Kind::Tuple, expected);
  const c10::TupleTypePtr type = tuple.type();
  if (value.is(Kind::Tuple) && type->name() && type->schema() != nullptr) {
    std::vector<std::string> fields;
    for (const c10::Argument& field : type->schema()->arguments()) fields.push_back(field.name());
    value.as_sequence().type = make_tuple_class(type->name()->qualifiedName(), std::move(fields));
  }
  return value;
}

Value from_dict(const c10::impl::GenericDict& source, ir::Type expected) {
  const RecursionGuard guard;
  if (expected.may_be(Kind::Object) && !expected.may_be(Kind::Dict)) {
    static const ClassRef record = std::make_shared<const ir::Class>(ir::Class{.name = "record"});
    auto object = c10::make_intrusive<Object>();
    object->type = record;
    for (const auto& entry : source)
      object->set(to_str(from_ivalue(entry.key())), from_ivalue(entry.value()));
    return Value::of_object(std::move(object));
  }
  auto dict = c10::make_intrusive<Dict>();
  for (const auto& entry : source) dict->set(from_ivalue(entry.key()), from_ivalue(entry.value()));
  return Value::of_dict(std::move(dict));
}

}  // namespace

c10::IValue to_ivalue(const Value& value) {
  switch (value.kind()) {
    case Kind::None:
      return {};
    case Kind::Bool:
      return value.as_bool();
    case Kind::Int:
    case Kind::Dtype:
    case Kind::Layout:
    case Kind::MemoryFormat:
      return value.as_int();
    case Kind::Float:
      return value.as_float();
    case Kind::Complex:
      return c10::complex<double>(value.as_complex());
    case Kind::Str:
      return value.as_str();
    case Kind::Device:
      return value.as_device();
    case Kind::Tensor:
      return value.as_tensor();
    case Kind::Tuple:
      return to_tuple(value.as_sequence());
    case Kind::List:
    case Kind::Set:
      return to_list(items_of(value));
    case Kind::Dict:
      return to_dict(value.as_dict().items());
    case Kind::Object:
      return from_object(value);
    case Kind::Function:
      return c10::IValue::make_capsule(c10::make_intrusive<FunctionCapsule>(value));
    default:
      raise("TypeError", "an IValue cannot hold a " + type_name(value));
  }
}

Value from_ivalue(const c10::IValue& value, ir::Type expected) {
  if (value.isTensor()) return Value::of_tensor(value.toTensor());
  if (value.isNone()) return {};
  if (value.isBool()) return Value::of_bool(value.toBool());
  if (value.isInt()) return from_int(value.toInt(), expected);
  if (value.isDouble()) return Value::of_float(value.toDouble());
  if (value.isComplexDouble())
    return Value::of_complex(static_cast<std::complex<double>>(value.toComplexDouble()));
  if (value.isString()) return Value::of_str(value.toStringRef());
  if (value.isDevice()) return Value::of_device(value.toDevice());
  if (value.isGenerator()) return of_generator(value.toGenerator());
  if (value.isTuple()) return from_tuple(value.toTupleRef(), expected);
  if (value.isList()) return from_items(from_ivalues(value.toListRef()), Kind::List, expected);
  if (value.isGenericDict()) return from_dict(value.toGenericDict(), expected);
  if (value.isCapsule()) {
    if (const auto* capsule = dynamic_cast<FunctionCapsule*>(value.toCapsule().get()))
      return capsule->function;
  }
  raise("TypeError", "compiled code cannot take an IValue that holds a " + value.tagKind());
}

}  // namespace rushlight::runtime
