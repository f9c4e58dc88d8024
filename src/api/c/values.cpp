#include <ATen/core/jit_type.h>

#include "api/c/handles.h"

namespace {

using c10::IValue;
using rushlight::c::expect;
using rushlight::c::guarded;
using rushlight::c::required;

/// `make` is given the items.
template <class Make>
rushlight_value* make_value(const Make& make, rushlight_value* const* items = nullptr,
                            size_t count = 0) noexcept {
  try {
    std::vector<IValue> held;
    bool wants_gradient = false;
    for (size_t index = 0; index < count; ++index) {
      held.push_back(required(required(items, "items")[index], "item")->held);
      wants_gradient |= items[index]->wants_gradient;
    }
    return new rushlight_value{make(std::move(held)), wants_gradient};
  } catch (...) {
    return nullptr;
  }
}

template <class Scalar>
rushlight_value* make_scalar(Scalar value) noexcept {
  return make_value([&](const auto& /*items*/) { return IValue(value); });
}

size_t length_of(const rushlight_value* container) {
  expect(
      container, [](const IValue& held) { return held.isTuple() || held.isList() || held.isGenericDict(); },
      "a tuple, list or dict");
  const IValue& held = container->held;
  return held.isTuple()  ? held.toTupleRef().size()
         : held.isList() ? held.toListRef().size()
                         : held.toGenericDict().size();
}

void check_index(const rushlight_value* container, size_t index) {
  if (const size_t length = length_of(container); index >= length)
    throw std::out_of_range(c10::str("index ", index, " is out of range for ", length, " items"));
}

std::pair<IValue, IValue> entry_at(const IValue& dict, size_t index) {
  const c10::impl::GenericDict entries = dict.toGenericDict();
  auto entry = entries.begin();
  while (index-- > 0) ++entry;
  return {entry->key(), entry->value()};
}

}  // namespace

rushlight_value* rushlight_none() { return make_scalar(std::nullopt); }
rushlight_value* rushlight_bool(int value) { return make_scalar(value != 0); }
rushlight_value* rushlight_int(int64_t value) { return make_scalar(value); }
rushlight_value* rushlight_float(double value) { return make_scalar(value); }

rushlight_value* rushlight_string(const char* text, size_t size) {
  return make_value([&](const auto& /*items*/) {
    return IValue(size == 0 ? std::string() : std::string(required(text, "text"), size));
  });
}

rushlight_value* rushlight_tuple(rushlight_value* const* items, size_t count) {
  return make_value([](std::vector<IValue> held) { return c10::ivalue::Tuple::create(std::move(held)); },
                    items, count);
}

rushlight_value* rushlight_list(rushlight_value* const* items, size_t count) {
  const auto make = [](const std::vector<IValue>& held) {
    const c10::impl::GenericList list(c10::AnyType::get());
    for (const IValue& item : held) list.push_back(item);
    return list;
  };
  return make_value(make, items, count);
}

rushlight_value* rushlight_dict(const char* const* keys, rushlight_value* const* items, size_t count) {
  const auto make = [&](const std::vector<IValue>& held) {
    const c10::impl::GenericDict dict(c10::StringType::get(), c10::AnyType::get());
    for (size_t index = 0; index < count; ++index)
      dict.insert_or_assign(std::string(required(required(keys, "keys")[index], "key")), held[index]);
    return dict;
  };
  return make_value(make, items, count);
}

void rushlight_value_free(rushlight_value* value) { delete value; }

rushlight_kind rushlight_kind_of(const rushlight_value* value) {
  if (value == nullptr) return RUSHLIGHT_OTHER;
  const IValue& held = value->held;
  if (held.isNone()) return RUSHLIGHT_NONE;
  if (held.isBool()) return RUSHLIGHT_BOOL;
  if (held.isInt()) return RUSHLIGHT_INT;
  if (held.isDouble()) return RUSHLIGHT_FLOAT;
  if (held.isString()) return RUSHLIGHT_STRING;
  if (held.isTensor()) return RUSHLIGHT_TENSOR;
  if (held.isTuple()) return RUSHLIGHT_TUPLE;
  if (held.isList()) return RUSHLIGHT_LIST;
  return held.isGenericDict() ? RUSHLIGHT_DICT : RUSHLIGHT_OTHER;
}

rushlight_error* rushlight_as_int(const rushlight_value* value, int64_t* number) {
  return guarded([&] {
    expect(value, [](const IValue& held) { return held.isInt() || held.isBool(); }, "an int");
    *required(number, "number") = value->held.toScalar().toLong();
  });
}

rushlight_error* rushlight_as_float(const rushlight_value* value, double* number) {
  return guarded([&] {
    expect(value, [](const IValue& held) { return held.isDouble() || held.isInt(); }, "a float");
    *required(number, "number") = value->held.toScalar().toDouble();
  });
}

rushlight_error* rushlight_as_string(const rushlight_value* value, size_t* size, const char** text) {
  return guarded([&] {
    expect(value, [](const IValue& held) { return held.isString(); }, "a string");
    *required(text, "text") = value->held.toStringRef().c_str();
    if (size != nullptr) *size = value->held.toStringRef().size();
  });
}

rushlight_error* rushlight_length(const rushlight_value* value, size_t* length) {
  return guarded([&] { *required(length, "length") = length_of(value); });
}

rushlight_error* rushlight_item(const rushlight_value* value, size_t index, rushlight_value** item) {
  return guarded([&] {
    required(item, "item");
    check_index(value, index);
    const IValue& held = value->held;
    *item = new rushlight_value{held.isTuple()  ? held.toTupleRef().elements()[index]
                                : held.isList() ? held.toListRef()[index]
                                                : entry_at(held, index).second};
  });
}

rushlight_error* rushlight_key(const rushlight_value* dict, size_t index, rushlight_value** key) {
  return guarded([&] {
    required(key, "key");
    expect(dict, [](const IValue& held) { return held.isGenericDict(); }, "a dict");
    check_index(dict, index);
    *key = new rushlight_value{entry_at(dict->held, index).first};
  });
}
