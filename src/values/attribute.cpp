#include "values/attribute.h"

#include <algorithm>

#include "ir/container_attributes.h"
#include "values/cycles.h"
#include "values/error.h"
#include "values/host_function.h"
#include "values/python.h"
#include "values/tensor.h"

namespace rushlight::runtime {
namespace {

template <int kIndex>
Value slice_part(const Value& slice) {
  return slice.as_sequence().items[kIndex];
}

Value get_attributes(const Value& container) {
  const Value& attributes = *attributes_in(container);
  if (attributes.is(Kind::Object)) return attributes;
  throw Refusal("the code reads an attribute of this " + type_name(container) +
                ", which has come with its items alone");
}

void set_attributes(const Value& container, const Value& attributes) {
  if (!attributes.is(Kind::Object)) raise("TypeError", "the attributes of a container must be an object");
  if (container.is(Kind::List)) {
    note_store(container.as_sequence(), attributes);
  } else {
    note_store(container.as_dict(), attributes);
  }
  *attributes_in(container) = attributes;
}

std::vector<Property> core_properties() {
  return {
      {ir::kAttributesField, Kind::List | Kind::Dict | Kind::Set, Kind::Object, get_attributes,
       set_attributes},
      {"start", Kind::Slice, ir::Type::any(), slice_part<0>},
      {"stop", Kind::Slice, ir::Type::any(), slice_part<1>},
      {"step", Kind::Slice, ir::Type::any(), slice_part<2>},
      {"real", ir::kIntegral, Kind::Int, [](const Value& x) { return Value::of_int(x.as_int()); }},
      {"imag", ir::kIntegral, Kind::Int, [](const Value&) { return Value::of_int(0); }},
      {"numerator", ir::kIntegral, Kind::Int, [](const Value& x) { return Value::of_int(x.as_int()); }},
      {"denominator", ir::kIntegral, Kind::Int, [](const Value&) { return Value::of_int(1); }},
      {"real", Kind::Float, Kind::Float, [](const Value& x) { return x; }},
      {"imag", Kind::Float, Kind::Float, [](const Value&) { return Value::of_float(0); }},
      {"real", Kind::Complex, Kind::Float,
       [](const Value& x) { return Value::of_float(x.as_complex().real()); }},
      {"imag", Kind::Complex, Kind::Float,
       [](const Value& x) { return Value::of_float(x.as_complex().imag()); }},
      {"maxlen", Kind::List, Kind::None | Kind::Int,
       [](const Value& x) {
         if (!is_deque(x)) raise_no_attribute(x, "maxlen");
         return x.as_sequence().max_length < 0 ? Value() : Value::of_int(x.as_sequence().max_length);
       }},
  };
}

}  // namespace

std::vector<const Property*> find_properties(std::string_view name) {
  static const auto index = index_by_name({core_properties(), torch_properties()});
  return named(index, name);
}

Attribute::Attribute(std::string name) : name_(std::move(name)), properties_(find_properties(name_)) {}

const Value* Attribute::field_of(const Value& receiver) const {
  if (receiver.is(Kind::Object)) return receiver.as_object().find(name_);
  const ir::Class* type = class_of(receiver);
  if (type == nullptr || !receiver.is(Kind::Tuple)) return nullptr;
  const std::vector<Value>& items = receiver.as_sequence().items;
  const size_t index = std::ranges::find(type->fields, name_) - type->fields.begin();
  return index < std::min(type->fields.size(), items.size()) ? &items[index] : nullptr;
}

const Property* Attribute::property_of(const Value& receiver) const {
  for (const Property* property : properties_) {
    if (receiver.is(property->receiver)) return property;
  }
  return nullptr;
}

Value Attribute::get(const Value& receiver) const {
  if (const Property* property = property_of(receiver)) return property->get(receiver);
  if (const Value* field = field_of(receiver)) return *field;
  if (HostFunction* function = as_host_function(receiver)) {
    if (std::optional<Value> found = function->attribute(name_)) return *found;
  }
  const ir::Class* type = class_of(receiver);
  if (type != nullptr && type->form == ir::Class::Form::Enum && name_ == "value")
    return value_of_member(receiver);
  raise_no_attribute(receiver, name_);
}

void Attribute::set(const Value& receiver, const Value& value) const {
  const Property* property = property_of(receiver);
  if (property != nullptr && property->set != nullptr) return property->set(receiver, value);
  if (property != nullptr || (!receiver.is(Kind::Object) && field_of(receiver) != nullptr)) {
    raise("AttributeError",
          "attribute '" + name_ + "' of '" + type_name(receiver) + "' objects is not writable");
  }
  const ir::Class* type = class_of(receiver);
  if (type == nullptr && !receiver.is(Kind::Tensor | Kind::Function)) raise_no_attribute(receiver, name_);
  if (!receiver.is(Kind::Object) || type->form == ir::Class::Form::Handle ||
      type->form == ir::Class::Form::Enum) {
    throw Refusal("compiled code cannot set attribute '" + name_ + "' on this " + type_name(receiver));
  }
  if (value.is(Kind::Unbound) && field_of(receiver) == nullptr) raise_no_attribute(receiver, name_);
  receiver.as_object().set(name_, value);
}

bool Attribute::is_on(const Value& receiver) const {
  if (HostFunction* function = as_host_function(receiver)) return function->attribute(name_).has_value();
  if (name_ == "maxlen" && receiver.is(Kind::List)) return is_deque(receiver);
  const ir::Class* type = class_of(receiver);
  if (type != nullptr && type->form == ir::Class::Form::Enum && name_ == "value") return true;
  return property_of(receiver) != nullptr || field_of(receiver) != nullptr;
}

}  // namespace rushlight::runtime
