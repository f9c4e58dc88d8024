#include "aten/operator_call.h"

#include <c10/util/SmallVector.h>

#include <algorithm>

#include "aten/default_device.h"
#include "values/error.h"
#include "values/python.h"

namespace rushlight::runtime {
namespace {

Spelling spelling_of(const ir::Node& node) {
  Spelling spelling{.keywords = names_in(node, "keywords"), .method = node.flag("method")};
  if (const ir::Literal* overload = node.find("overload")) spelling.overload = overload->text;
  return spelling;
}

Value call_handwritten(const Binding& binding, const Args& arguments) {
  const Signature& signature = *binding.signature;
  c10::SmallVector<const Value*, 8> values;
  Value items;
  for (const Binding::Source& source : binding.sources) {
    if (source.items)
      items = Value::of_tuple(Args{arguments.values.subspan(source.first, source.count)}.copy());
    values.push_back(source.items       ? &items
                     : source.count > 0 ? &arguments[source.first]
                                        : &*signature.parameters[values.size()].default_value);
  }
  return signature.run(Args{{values.data(), values.size()}});
}

Forms forms_of(ir::Type type) {
  constexpr Forms kItems = forms(Form::Empty, Form::Ints, Form::Bools, Form::Numbers, Form::Tensors,
                                 Form::IndexTensors, Form::OptionalTensors, Form::Strs, Form::OtherItems);
  constexpr std::pair<ir::Type, Forms> kTable[] = {
      {Kind::None, forms(Form::None)},
      {Kind::Bool, forms(Form::Bool)},
      {Kind::Int, forms(Form::Int)},
      {Kind::Float, forms(Form::Float)},
      {Kind::Complex, forms(Form::Complex)},
      {Kind::Str, forms(Form::Str)},
      {Kind::Dtype, forms(Form::Dtype)},
      {Kind::Device, forms(Form::Device)},
      {Kind::Layout, forms(Form::Layout)},
      {Kind::MemoryFormat, forms(Form::MemoryFormat)},
      {Kind::Function, forms(Form::Function)},
      {Kind::Tensor, forms(Form::Tensor, Form::NumberTensor, Form::IndexTensor)},
      {kSequence, kItems},
  };
  Forms all = forms(Form::Other);
  for (const auto& [kinds, some] : kTable) {
    if (!type.may_be(kinds)) continue;
    all |= some;
    type = type.without(kinds);
  }
  return type.never() ? all & ~forms(Form::Other) : all;
}

void widen(CallSummary& all, const CallSummary& one) {
  if (one.result.may_be(kSequence)) {
    const bool first = !all.result.may_be(kSequence);
    all.element = first ? one.element : all.element | one.element;
    if (first) all.items = one.items;
    if (all.items.size() != one.items.size()) all.items.clear();
    for (size_t index = 0; index < all.items.size(); ++index)
      all.items[index] = all.items[index] | one.items[index];
  }
  all.result = all.result | one.result;
  all.effects |= one.effects;
}

std::string_view trim(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(' '), text.size()));
}

/// The arguments of a schema, then its results.
std::vector<std::string_view> split_schema(std::string_view schema) {
  std::vector<std::string_view> parts;
  size_t start = schema.find('(') + 1;
  int depth = 0;
  for (size_t at = start; at < schema.size() && depth >= 0; ++at) {
    depth += schema[at] == '(' || schema[at] == '[' ? 1 : schema[at] == ')' || schema[at] == ']' ? -1 : 0;
    if (depth >= 0 && (depth > 0 || schema[at] != ',')) continue;
    const std::string_view part = trim(schema.substr(start, at - start));
    if (!part.empty() && part != "*") parts.push_back(part);
    start = at + 1;
  }
  parts.push_back(schema.substr(start));
  return parts;
}

std::string without_symbolic_types(std::string schema) {
  for (const auto& [symbolic, plain] :
       {std::pair<std::string_view, std::string_view>{"SymInt", "int"}, {"SymBool", "bool"}}) {
    for (size_t at = 0; (at = schema.find(symbolic, at)) != std::string::npos;)
      schema.replace(at, symbolic.size(), plain);
  }
  return schema;
}

}  // namespace

OperatorCall::OperatorCall(std::string name, Spelling spelling)
    : name_(std::move(name)),
      spelling_(std::move(spelling)),
      signatures_(*find_operator(name_)),
      from_torch_api_(name_.starts_with("aten::") && !spelling_.overload),
      follows_default_device_(from_torch_api_ && follows_default_device(name_)) {}

OperatorCall::OperatorCall(const ir::Node& node) : OperatorCall(node.operator_name, spelling_of(node)) {}

OperatorCall::~OperatorCall() {
  for (Choice* choice = choices_; choice != nullptr;) delete std::exchange(choice, choice->next);
}

const Binding& OperatorCall::binding_for(const Args& arguments) {
  c10::SmallVector<Form, 24> seen;
  for (const Value* argument : arguments.values) seen.push_back(form_of(*argument));
  for (const Choice* choice = choices_.load(std::memory_order_acquire); choice != nullptr;
       choice = choice->next) {
    if (std::ranges::equal(choice->forms, seen)) return choice->binding;
  }
  std::optional<Binding> binding = choose(signatures_, spelling_, {seen.data(), seen.size()});
  if (!binding) raise_no_match(arguments);
  auto* choice = new Choice{{seen.begin(), seen.end()}, std::move(*binding), choices_.load()};
  while (!choices_.compare_exchange_weak(choice->next, choice)) {
  }
  return choice->binding;
}

Value OperatorCall::operator()(const Args& arguments) {
  const Binding& binding = binding_for(arguments);
  const std::optional<c10::Device> device = follows_default_device_ ? default_device() : std::nullopt;
  return device ? call_on(*device, binding, arguments) : call(binding, arguments);
}

Value OperatorCall::call(const Binding& binding, const Args& arguments) const {
  if (binding.signature->kernel == nullptr) return call_handwritten(binding, arguments);
  return call_kernel(binding, arguments, from_torch_api_);
}

Value OperatorCall::call_on(c10::Device device, Binding binding, const Args& arguments) const {
  const std::vector<Parameter>& parameters = binding.signature->parameters;
  const auto parameter = std::ranges::find(parameters, "device", &Parameter::name);
  if (parameter == parameters.end()) return call(binding, arguments);
  Binding::Source& source = binding.sources[parameter - parameters.begin()];
  if (source.count > 0 && !arguments[source.first].is(Kind::None)) return call(binding, arguments);
  const Value given = Value::of_device(device);
  c10::SmallVector<const Value*, 8> values(arguments.values.begin(), arguments.values.end());
  source = {.first = static_cast<int>(values.size()), .count = 1};
  values.push_back(&given);
  return call(binding, Args{{values.data(), values.size()}});
}

void OperatorCall::raise_no_match(const Args& arguments) const {
  std::string message =
      name_.substr(name_.rfind(':') + 1) + "() received an invalid combination of arguments - got (";
  const size_t first = spelling_.method ? 1 : 0;
  for (size_t index = first; index < arguments.size(); ++index) {
    if (index > first) message += ", ";
    if (index >= arguments.positional()) message += arguments.keywords[index - arguments.positional()] + "=";
    message += type_name(arguments[index]);
  }
  message += "), but expected one of:";
  for (const Signature& signature : signatures_) {
    if (reaches(spelling_, signature) && message.find(signature.schema) == std::string::npos)
      message += "\n * " + signature.schema;
  }
  raise(from_torch_api_ ? "TypeError" : "RuntimeError", std::move(message));
}

std::optional<CallSummary> summarize_operator(std::string_view name, const CallShape& call) {
  const std::vector<Signature>* signatures = find_operator(name);
  if (signatures == nullptr) return std::nullopt;
  const Spelling spelling{.keywords = call.keywords, .method = call.method, .overload = call.overload};
  const bool passes_out = std::ranges::find(call.keywords, "out") != call.keywords.end();
  std::vector<Forms> arguments;
  for (const ir::Type type : call.arguments) arguments.push_back(forms_of(type));
  CallSummary all{.effects = ir::kRaises};
  for (const Signature& signature : *signatures) {
    const bool possible = call.spread ? reaches(spelling, signature) &&
                                            (passes_out || call.overload ||
                                             std::ranges::none_of(signature.parameters, &Parameter::is_out))
                                      : match(signature, spelling, arguments, /*lenient=*/true).has_value();
    if (possible) widen(all, signature.summary);
  }
  if (!all.result.is(kSequence)) all.items.clear();
  if (all.result.may_be(Kind::Tuple) && (call.overload || !name.starts_with("aten::")) && all.items.empty()) {
    all.result = all.result | Kind::List;
  }
  return all;
}

const BoundArgument* BoundCall::find(std::string_view argument) const {
  const auto found = std::ranges::find(arguments, argument, &BoundArgument::name);
  return found == arguments.end() ? nullptr : &*found;
}

std::optional<BoundCall> bind_overload(const ir::Node& node, std::span<const Form> arguments) {
  const std::vector<Signature>* signatures = find_operator(node.operator_name);
  if (signatures == nullptr) return std::nullopt;
  const std::optional<Binding> binding = choose(*signatures, spelling_of(node), arguments);
  if (!binding) return std::nullopt;
  const Signature& signature = *binding->signature;
  BoundCall call{
      .name = signature.name, .overload = signature.overload, .dispatched = signature.kernel != nullptr};
  for (const Binding::Source& source : binding->sources) {
    const Parameter& parameter = signature.parameters[call.arguments.size()];
    BoundArgument& argument = call.arguments.emplace_back(
        BoundArgument{.name = parameter.name,
                      .items = source.items,
                      .default_value = parameter.default_value.value_or(Value())});
    for (int index = 0; index < source.count; ++index) argument.positions.push_back(source.first + index);
  }
  if (binding->requires_grad >= 0)
    call.arguments.push_back({.name = "requires_grad", .positions = {binding->requires_grad}});
  return call;
}

std::vector<std::string> schemas_of(const ir::Node& node) {
  std::vector<std::string> schemas;
  const std::vector<Signature>* signatures = find_operator(node.operator_name);
  if (signatures == nullptr) return schemas;
  const Spelling spelling = spelling_of(node);
  std::vector<Forms> arguments;
  for (const ir::Value* input : node.inputs) arguments.push_back(forms_of(input->type));
  const bool spread = node.find("spread") != nullptr;
  for (const Signature& signature : *signatures) {
    if (signature.kernel == nullptr || std::ranges::find(schemas, signature.schema) != schemas.end())
      continue;
    if (spread ? reaches(spelling, signature) : match(signature, spelling, arguments, true).has_value()) {
      schemas.push_back(signature.schema);
    }
  }
  return schemas;
}

std::optional<std::string> schema_drift(std::string_view schema) {
  const std::string full_name(schema.substr(0, schema.find('(')));
  const size_t dot = std::min(full_name.find('.'), full_name.size());
  const std::string name = full_name.substr(0, dot);
  const std::optional<std::string> current = dispatcher_schema(
      stand_in_for(name).value_or(name), full_name.substr(std::min(dot + 1, full_name.size())));
  if (!current) return "there is no operator " + full_name + "; load the library that defines it";
  const std::string stored_text = without_symbolic_types(std::string(schema));
  const std::string current_text = without_symbolic_types(*current);
  const std::vector<std::string_view> stored = split_schema(stored_text);
  auto wanted = stored.begin();
  bool compatible = true;
  // An argument may gain a default, and new ones with defaults may follow the old.
  for (const std::string_view part : split_schema(current_text)) {
    if (wanted != stored.end() && (part == *wanted || part.starts_with(std::string(*wanted) + "="))) {
      ++wanted;
    } else {
      compatible &= part.find('=') != std::string_view::npos && stored.end() - wanted == 1;
    }
  }
  if (compatible && wanted == stored.end()) return std::nullopt;
  return "the operator " + std::string(schema) + " is now " + *current;
}

}  // namespace rushlight::runtime
