// The only file that talks to the dispatcher: it reads schemas, and makes boxed calls.

#define AT_PER_OPERATOR_HEADERS
#include <ATen/ScalarOps.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>

#include "aten/convert.h"
#include "aten/generators.h"
#include "aten/hidden_writes.h"
#include "aten/ivalue.h"
#include "aten/python_rules.h"
#include "operators/table.h"
#include "values/error.h"
#include "values/names.h"
#include "values/python.h"

namespace rushlight::runtime {

struct Kernel {
  c10::OperatorHandle handle;
  std::vector<c10::IValue> defaults;
  /// The kinds of each result.
  std::vector<ir::Type> results;
  /// Set when the results are named.
  ClassRef result_class;
  /// Set outside ATen, where a library that is destroyed takes its operators, and `handle`, with it.
  std::optional<c10::FunctionSchema> removable;
  /// The places of the running statistics among its arguments.
  std::vector<size_t> statistics;
};

namespace {

using c10::TypeKind;

Takes takes_of(const c10::Type& type) {
  switch (type.kind()) {
    case TypeKind::TensorType:
      return Takes::Tensor;
    case TypeKind::NumberType:
      return Takes::Scalar;
    case TypeKind::ComplexType:
      return Takes::Complex;
    case TypeKind::FloatType:
    case TypeKind::SymFloatType:
      return Takes::Float;
    case TypeKind::IntType:
    case TypeKind::SymIntType:
      return Takes::Int;
    case TypeKind::BoolType:
    case TypeKind::SymBoolType:
      return Takes::Bool;
    case TypeKind::StringType:
      return Takes::Str;
    case TypeKind::ScalarTypeType:
      return Takes::Dtype;
    case TypeKind::DeviceObjType:
      return Takes::Device;
    case TypeKind::LayoutType:
      return Takes::Layout;
    case TypeKind::MemoryFormatType:
      return Takes::MemoryFormat;
    case TypeKind::GeneratorType:
      return Takes::Generator;
    case TypeKind::AnyType:
      return Takes::Anything;
    case TypeKind::OptionalType:
      return takes_of(*type.containedType(0));
    case TypeKind::ListType:
      break;
    default:
      return Takes::Nothing;
  }
  const bool optional = type.containedType(0)->kind() == TypeKind::OptionalType;
  constexpr std::pair<Takes, Takes> kLists[] = {
      {Takes::Int, Takes::Ints},       {Takes::Float, Takes::Floats}, {Takes::Bool, Takes::Bools},
      {Takes::Scalar, Takes::Scalars}, {Takes::Str, Takes::Strs},     {Takes::Tensor, Takes::Tensors},
  };
  for (const auto& [item, list] : kLists) {
    if (item != takes_of(*type.containedType(0))) continue;
    return !optional ? list : item == Takes::Tensor ? Takes::OptionalTensors : Takes::Nothing;
  }
  return Takes::Nothing;
}

ir::Type kinds_of(const c10::Type& type) {
  if (type.kind() == TypeKind::OptionalType) return kinds_of(*type.containedType(0)) | Kind::None;
  if (type.kind() == TypeKind::ListType) return Kind::Tuple;
  constexpr ir::Type kKinds[] = {Kind::Tensor, ir::kNumber,  Kind::Complex,     Kind::Float,
                                 Kind::Int,    Kind::Bool,   Kind::Str,         Kind::Dtype,
                                 Kind::Device, Kind::Layout, Kind::MemoryFormat};
  const Takes takes = takes_of(type);
  return takes <= Takes::MemoryFormat ? kKinds[static_cast<int>(takes)] : ir::Type::any();
}

Parameter parameter_of(const c10::Argument& argument, const std::string& operator_name) {
  const c10::Type& type = *argument.real_type();
  Parameter parameter{.name = argument.name(), .takes = takes_of(type), .is_out = argument.is_out()};
  parameter.allows_none = type.kind() == TypeKind::OptionalType;
  parameter.allows_number = parameter.takes == Takes::Tensor && !parameter.is_out &&
                            operators::row_of_qualified(operator_name).has(operators::kNumbersAsTensors);
  parameter.list_size = argument.N().value_or(0);
  if (const std::optional<c10::IValue>& fallback = argument.default_value()) {
    parameter.default_value = from_ivalue(*fallback, kinds_of(type));
    parameter.allows_none |= fallback->isNone();
  }
  return parameter;
}

CallSummary summarize(const c10::OperatorHandle& handle, const std::vector<ir::Type>& results) {
  const c10::FunctionSchema& schema = handle.schema();
  CallSummary summary{.result = results.empty()       ? Kind::None
                                : results.size() == 1 ? results[0]
                                                      : Kind::Tuple};
  if (results.size() > 1) {
    summary.items = results;
    summary.element = {};
    for (const ir::Type item : results) summary.element = summary.element | item;
  } else if (!results.empty() && schema.returns()[0].real_type()->kind() == TypeKind::ListType) {
    summary.element = kinds_of(*schema.returns()[0].real_type()->containedType(0));
  }
  const bool audited = !operators::row_of_qualified(schema.name()).has(operators::kHiddenEffects);
  if (audited && !schema.is_mutable() && !results.empty() &&
      !handle.hasTag(at::Tag::nondeterministic_seeded)) {
    summary.effects =
        summary.result.may_be(Kind::Tensor | Kind::Tuple) ? ir::kComputes : ir::kReads | ir::kRaises;
  }
  return summary;
}

Signature signature_of(const c10::OperatorHandle& handle) {
  const c10::FunctionSchema& schema = handle.schema();
  Signature signature{
      .name = schema.name(), .overload = schema.overload_name(), .schema = c10::toString(schema)};
  Kernel kernel{.handle = handle};
  if (!schema.name().starts_with("aten::")) kernel.removable = schema;
  const auto outs = std::ranges::count_if(schema.arguments(), &c10::Argument::is_out);
  int next_out = 0;
  for (const c10::Argument& argument : schema.arguments()) {
    if (!argument.kwarg_only()) signature.positional.push_back(static_cast<int>(signature.parameters.size()));
    Parameter& parameter = signature.parameters.emplace_back(parameter_of(argument, schema.name()));
    if (outs > 1 && parameter.is_out) parameter.out_item = next_out++;
    signature.factory |= argument.kwarg_only() && argument.name() == "pin_memory";
    if (argument.name().starts_with("running_")) kernel.statistics.push_back(kernel.defaults.size());
    kernel.defaults.push_back(argument.default_value().value_or(c10::IValue()));
  }
  const operators::Row row = operators::row_of_qualified(schema.name());
  std::vector<std::string> fields;
  for (const c10::Argument& result : schema.returns()) {
    const ir::Type kinds = kinds_of(*result.real_type());
    const bool undefined =
        kinds.is(Kind::Tensor) &&
        row.has(kernel.results.empty() ? operators::kFirstMayBeNone : operators::kRestMayBeNone);
    kernel.results.push_back(undefined ? kinds | Kind::None : kinds);
    if (!result.name().empty()) fields.push_back(result.name());
  }
  if (fields.size() > 1 && schema.name().starts_with("aten::")) {
    kernel.result_class =
        make_tuple_class("torch.return_types." + schema.name().substr(6) + (outs > 0 ? "_out" : ""), fields);
  }
  signature.summary = summarize(handle, kernel.results);
  signature.hidden = handle.hasTag(at::Tag::generated) && !handle.hasTag(at::Tag::view_copy);
  signature.kernel = std::make_shared<const Kernel>(std::move(kernel));
  return signature;
}

/// The overloads of each name. Listing them takes a while, so it is not done again for one of ATen's.
const std::vector<std::string>& overloads_of(const std::string& name) {
  static std::unordered_map<std::string, std::vector<std::string>> overloads;
  if (overloads.empty() || !name.starts_with("aten::")) {
    overloads.clear();
    for (const c10::OperatorName& known : c10::Dispatcher::singleton().getAllOpNames()) {
      overloads[known.name].push_back(known.overload_name);
    }
  }
  static const std::vector<std::string> none;
  const auto found = overloads.find(name);
  return found == overloads.end() ? none : found->second;
}

c10::OperatorHandle present_handle(const c10::FunctionSchema& schema) {
  const auto handle = c10::Dispatcher::singleton().findSchema(schema.operator_name());
  if (handle && handle->schema() == schema) return *handle;
  throw Refusal("the operator " + c10::toString(schema) +
                " has been removed or defined otherwise since the code was compiled");
}

template <class Item, class Convert>
c10::IValue list_of(const Value& sequence, const Convert& convert) {
  c10::List<Item> list;
  list.reserve(sequence.as_sequence().items.size());
  for (const Value& item : sequence.as_sequence().items) list.push_back(convert(item));
  return list;
}

c10::IValue box(const Value& value, Takes takes) {
  if (value.is(Kind::None)) return {};
  switch (takes) {
    case Takes::Tensor: {
      if (value.is(Kind::Tensor)) return value.as_tensor();
      at::Tensor wrapped = c10::scalar_to_tensor(to_scalar(value));
      wrapped.unsafeGetTensorImpl()->set_wrapped_number(true);
      return wrapped;
    }
    case Takes::Scalar:
      return to_scalar(value);
    case Takes::Complex:
      return to_scalar(value).toComplexDouble();
    case Takes::Float:
      return to_double(value);
    case Takes::Int:
      return to_index(value);
    case Takes::Device:
      return ready_device(value);
    case Takes::Generator:
      if (const at::Generator* generator = generator_in(value)) return *generator;
      raise("TypeError", "argument 'generator' must be torch.Generator, not " + type_name(value));
    case Takes::Ints:
      return list_of<int64_t>(value, to_index);
    case Takes::Floats:
      return list_of<double>(value, to_double);
    case Takes::Bools:
      return list_of<bool>(value, truth);
    case Takes::Scalars:
      return list_of<c10::Scalar>(value, to_scalar);
    case Takes::Strs:
      return list_of<std::string>(value, [](const Value& item) { return item.as_str(); });
    case Takes::Tensors:
      return list_of<at::Tensor>(value, [](const Value& item) { return item.as_tensor(); });
    case Takes::OptionalTensors:
      return list_of<std::optional<at::Tensor>>(value, [](const Value& item) {
        return item.is(Kind::None) ? std::nullopt : std::optional(item.as_tensor());
      });
    default:
      return to_ivalue(value);
  }
}

c10::IValue box_items(const Parameter& parameter, const Binding::Source& source, const Args& arguments) {
  c10::List<int64_t> list;
  if (source.count == 1) {
    list.resize(std::max(parameter.list_size, 1), to_index(arguments[source.first]));
    return list;
  }
  list.reserve(source.count);
  for (const Value* item : arguments.values.subspan(source.first, source.count))
    list.push_back(to_index(*item));
  return list;
}

c10::IValue box_out(const Value& outs, const Parameter& parameter, size_t count) {
  if (outs.as_sequence().items.size() != count)
    raise("TypeError", c10::str("out must be a tuple of ", count, " tensors"));
  return outs.as_sequence().items[parameter.out_item].as_tensor();
}

Value unbox(c10::IValue&& result, ir::Type kinds, bool tuples) {
  if (result.isTensor()) return Value::of_tensor(std::move(result).toTensor());
  return from_ivalue(result, result.isList() && !tuples ? Kind::List : kinds);
}

}  // namespace

std::vector<Signature> dispatcher_signatures(const std::string& name) {
  std::vector<Signature> signatures;
  for (const std::string& overload : overloads_of(name)) {
    if (const auto handle = c10::Dispatcher::singleton().findSchema({name, overload})) {
      signatures.push_back(signature_of(*handle));
    }
  }
  arrange_as_python_does(signatures);
  return signatures;
}

std::optional<std::string> dispatcher_schema(const std::string& name, const std::string& overload) {
  const auto handle = c10::Dispatcher::singleton().findSchema({name, overload});
  return handle ? std::optional(c10::toString(handle->schema())) : std::nullopt;
}

Value call_kernel(const Binding& binding, const Args& arguments, bool tuples) {
  const Signature& signature = *binding.signature;
  const Kernel& kernel = *signature.kernel;
  // Borrowed, so that a kernel that calls back into compiled code gets a stack of its own.
  thread_local c10::Stack spare;
  c10::Stack stack = std::move(spare);
  for (size_t index = 0; index < binding.sources.size(); ++index) {
    const Binding::Source& source = binding.sources[index];
    const Parameter& parameter = signature.parameters[index];
    if (source.count == 0) {
      stack.push_back(kernel.defaults[index]);
    } else if (source.items) {
      stack.push_back(box_items(parameter, source, arguments));
    } else if (parameter.out_item >= 0) {
      stack.push_back(box_out(arguments[source.first], parameter, kernel.results.size()));
    } else {
      stack.push_back(box(arguments[source.first], parameter.takes));
    }
  }
  for (const size_t place : kernel.statistics) {
    if (stack[place].isTensor()) note_hidden_write(stack[place].toTensor());
  }
  (kernel.removable ? present_handle(*kernel.removable) : kernel.handle).callBoxed(stack);
  Value result;
  if (kernel.results.size() == 1) {
    result = unbox(std::move(stack[0]), kernel.results[0], tuples);
  } else if (!kernel.results.empty()) {
    std::vector<Value> items;
    items.reserve(stack.size());
    for (c10::IValue& item : stack)
      items.push_back(unbox(std::move(item), kernel.results[items.size()], tuples));
    result = Value::of_tuple(std::move(items), tuples ? kernel.result_class : nullptr);
  }
  stack.clear();
  spare = std::move(stack);
  if (binding.requires_grad >= 0 && truth(arguments[binding.requires_grad]))
    set_requires_grad(result.as_tensor(), true);
  return result;
}

}  // namespace rushlight::runtime
