#include "api/arguments.h"

#include <ATen/core/jit_type.h>

#include <algorithm>

#include "api/records.h"
#include "aten/ivalue.h"
#include "values/error.h"

namespace rushlight::api {
namespace {

using runtime::Kind;
using runtime::Value;

/// One level deep, for telling whether it changed.
std::vector<Value> content_of(const Value& container) {
  if (container.is(Kind::List)) return container.as_sequence().items;
  std::vector<Value> content;
  if (container.is(Kind::Object)) {
    for (const auto& [name, field] : container.as_object().fields) content.push_back(field);
  } else {
    for (const auto& [key, item] : container.as_dict().items()) content.insert(content.end(), {key, item});
  }
  return content;
}

void check_fits(const c10::IValue& item, const c10::TypePtr& type) {
  if (item.type()->isSubtypeOf(*type)) return;
  runtime::raise("TypeError", "the program put a " + item.tagKind() + " in an argument that holds only " +
                                  type->annotation_str());
}

}  // namespace

Value Arguments::convert(const c10::IValue& argument, ir::Type expected) {
  return pair_up(argument, runtime::from_ivalue(argument, expected));
}

Value Arguments::convert(const c10::IValue& argument, const ir::Module& module, const ir::Method& method,
                         const ir::Parameter& parameter) {
  Value value = runtime::from_ivalue(argument, parameter.type);
  if (value.is(Kind::Tuple | Kind::List | Kind::Dict | Kind::Object)) {
    if (const ir::Literal* form = record_form(module, method, parameter))
      value = with_records(module, std::move(value), *form);
  }
  return pair_up(argument, std::move(value));
}

Value Arguments::pair_up(const c10::IValue& host, Value value) {
  if (host.isGenerator() || !value.is(Kind::Tuple | Kind::List | Kind::Dict | Kind::Set | Kind::Object))
    return value;
  const bool changeable = !host.isTuple() && !value.is(Kind::Tuple);
  if (changeable && by_host_.contains(host.internalToPointer())) {
    const Value& earlier = pairs_[by_host_[host.internalToPointer()]].value;
    if (earlier.kind() == value.kind()) return earlier;
  }
  if (value.is(Kind::Tuple | Kind::List)) {
    const auto items = host.isTuple() ? host.toTupleRef().elements().asArrayRef() : host.toListRef();
    std::vector<Value>& converted = value.as_sequence().items;
    for (size_t index = 0; index < items.size(); ++index)
      converted[index] = pair_up(items[index], converted[index]);
  } else if (value.is(Kind::Dict)) {
    for (const auto& entry : host.toGenericDict()) {
      const Value key = runtime::from_ivalue(entry.key());
      if (const Value* item = value.as_dict().find(key))
        value.as_dict().set(key, pair_up(entry.value(), *item));
    }
  } else if (value.is(Kind::Object)) {
    auto field = value.as_object().fields.begin();
    for (const auto& entry : host.toGenericDict()) {
      if (field == value.as_object().fields.end()) break;
      field->second = pair_up(entry.value(), field->second);
      ++field;
    }
  }
  if (changeable) {
    by_host_[host.internalToPointer()] = pairs_.size();
    pairs_.push_back({host, value, content_of(value)});
  }
  return value;
}

c10::IValue Arguments::finish(c10::function_ref<Value()> call) const {
  Value result;
  try {
    result = call();
  } catch (const runtime::Error&) {
    write_back();
    throw;
  }
  write_back();
  return runtime::to_ivalue(result);
}

void Arguments::write_back() const {
  for (const auto& [host, value, content] : pairs_) {
    if (std::ranges::equal(content, content_of(value), &Value::same_as)) continue;
    const c10::IValue changed = runtime::to_ivalue(value);
    if (host.isList()) {
      const c10::impl::GenericList list = host.toList();
      for (const c10::IValue& item : changed.toListRef()) check_fits(item, list.elementType());
      list.clear();
      for (const c10::IValue& item : changed.toListRef()) list.push_back(item);
      continue;
    }
    const c10::impl::GenericDict dict = host.toGenericDict();
    for (const auto& entry : changed.toGenericDict()) {
      check_fits(entry.key(), dict.keyType());
      check_fits(entry.value(), dict.valueType());
    }
    dict.clear();
    for (const auto& entry : changed.toGenericDict()) dict.insert(entry.key(), entry.value());
  }
}

}  // namespace rushlight::api
