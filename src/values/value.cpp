#include "values/value.h"

#include <ATen/core/TensorBody.h>

#include <algorithm>

#include "values/cycles.h"
#include "values/error.h"
#include "values/indexed_text.h"
#include "values/names.h"

namespace rushlight::runtime {
namespace {

template <class T>
struct Box : c10::intrusive_ptr_target {
  explicit Box(T content) : value(std::move(content)) {}
  T value;
};

template <class T>
c10::intrusive_ptr_target* box(T content) {
  return c10::make_intrusive<Box<T>>(std::move(content)).release();
}

Sequence* make_sequence(std::vector<Value> items, ClassRef type) {
  auto sequence = c10::make_intrusive<Sequence>();
  sequence->items = std::move(items);
  sequence->type = std::move(type);
  return sequence.release();
}

ClassRef make_class(ir::Class type) { return std::make_shared<const ir::Class>(std::move(type)); }

}  // namespace

// `as_tensor` views the payload as a Tensor, which is one pointer to a class whose first base is the target.
static_assert(sizeof(at::Tensor) == sizeof(void*));

void Value::release(c10::intrusive_ptr_target* target) noexcept { c10::raw::intrusive_ptr::decref(target); }

Value Value::of_complex(std::complex<double> value) { return {Kind::Complex, {.target = box(value)}}; }

Value Value::of_str(std::string value) {
  return {Kind::Str, {.target = c10::make_intrusive<IndexedText>(std::move(value)).release()}};
}

Value Value::of_dtype(c10::ScalarType value) {
  return {Kind::Dtype, {.integer = static_cast<int64_t>(value)}};
}
Value Value::of_layout(c10::Layout value) { return {Kind::Layout, {.integer = static_cast<int64_t>(value)}}; }

Value Value::of_memory_format(c10::MemoryFormat value) {
  return {Kind::MemoryFormat, {.integer = static_cast<int64_t>(value)}};
}

Value Value::of_device(c10::Device value) {
  return {Kind::Device, {.integer = (value.index() + int64_t{1}) << 8 | static_cast<int64_t>(value.type())}};
}

c10::Device Value::as_device() const {
  return {static_cast<c10::DeviceType>(payload_.integer & 0xff),
          static_cast<c10::DeviceIndex>((payload_.integer >> 8) - 1)};
}

Value Value::of_tensor(at::Tensor value) {
  if (!value.defined()) return {};
  return {Kind::Tensor, {.target = value.unsafeReleaseTensorImpl()}};
}

Value Value::of_tuple(std::vector<Value> items, ClassRef type) {
  return {Kind::Tuple, {.target = make_sequence(std::move(items), std::move(type))}};
}

Value Value::of_list(std::vector<Value> items, ClassRef type) {
  return {Kind::List, {.target = make_sequence(std::move(items), std::move(type))}};
}

Value Value::of_slice(Value start, Value stop, Value step) {
  return {Kind::Slice,
          {.target = make_sequence({std::move(start), std::move(stop), std::move(step)}, nullptr)}};
}

Value Value::of_dict(c10::intrusive_ptr<Dict> value) { return {Kind::Dict, {.target = value.release()}}; }

Value Value::of_set(c10::intrusive_ptr<Dict> members) {
  members->is_set = true;
  return {Kind::Set, {.target = members.release()}};
}

Value Value::of_object(c10::intrusive_ptr<Object> value) {
  return {Kind::Object, {.target = value.release()}};
}

Value Value::of_function(c10::intrusive_ptr<Function> value) {
  return {Kind::Function, {.target = value.release()}};
}

std::complex<double> Value::as_complex() const {
  return static_cast<Box<std::complex<double>>*>(payload_.target)->value;
}

const std::string& Value::as_str() const { return IndexedText::of(*this).bytes(); }

bool Value::same_content(const Value& other) const {
  if (kind_ == Kind::Str) return as_str() == other.as_str();
  if (kind_ == Kind::Complex) return as_complex() == other.as_complex();
  if (kind_ != Kind::Object) return false;
  const ir::Class& type = *as_object().type;
  const bool only_instance = type.form == ir::Class::Form::Handle || type.form == ir::Class::Form::Enum;
  return only_instance && type.name == other.as_object().type->name;
}

Value Value::of_literal(const ir::Literal& literal) {
  switch (literal.kind) {
    case Kind::None:
    case Kind::Ellipsis:
    case Kind::Unbound:
      return of(literal.kind);
    case Kind::Bool:
      return of_bool(literal.integer != 0);
    case Kind::Int:
      return of_int(literal.integer);
    case Kind::Float:
      return of_float(literal.real);
    case Kind::Complex:
      return of_complex({literal.real, literal.imaginary});
    case Kind::Str:
      return of_str(literal.text);
    case Kind::Dtype:
    case Kind::Device:
    case Kind::Layout:
    case Kind::MemoryFormat:
      return value_named(literal.kind, literal.text);
    case Kind::Slice:
      return of_slice(of_literal(literal.items.at(0)), of_literal(literal.items.at(1)),
                      of_literal(literal.items.at(2)));
    case Kind::Tuple: {
      std::vector<Value> items;
      items.reserve(literal.items.size());
      for (const ir::Literal& item : literal.items) items.push_back(of_literal(item));
      return of_tuple(std::move(items));
    }
    default:
      raise("ValueError", "a literal cannot be a " + std::string(ir::kind_name(literal.kind)));
  }
}

std::optional<ir::Literal> to_literal(const Value& value) {
  ir::Literal literal = ir::Literal::of(value.kind());
  if (value.is(ir::kMutable | Kind::Function) || class_of(value) != nullptr) return std::nullopt;
  if (value.is(ir::kIntegral)) literal.integer = value.as_int();
  if (value.is(Kind::Float)) literal.real = value.as_float();
  if (value.is(Kind::Str)) literal.text = value.as_str();
  if (value.is(kNamedByTorch)) literal.text = torch_name(value);
  if (value.is(Kind::Complex)) {
    literal.real = value.as_complex().real();
    literal.imaginary = value.as_complex().imag();
  }
  if (value.is(Kind::Tuple | Kind::Slice)) {
    for (const Value& item : value.as_sequence().items) {
      std::optional<ir::Literal> spelled = to_literal(item);
      if (!spelled) return std::nullopt;
      literal.items.push_back(std::move(*spelled));
    }
  }
  return literal;
}

const Value* Object::find(std::string_view field) const {
  for (const auto& [name, value] : fields) {
    if (name == field) return &value;
  }
  return nullptr;
}

void Object::set(std::string_view field, Value value) {
  const Value link = value.is(kHolders) ? value : Value();
  const auto found = std::ranges::find_if(fields, [&](const auto& entry) { return entry.first == field; });
  if (value.is(Kind::Unbound)) {
    if (found != fields.end()) fields.erase(found);
  } else if (found != fields.end()) {
    found->second = std::move(value);
  } else {
    fields.emplace_back(field, std::move(value));
  }
  note_store(*this, link);
}

const ir::Class* class_of(const Value& value) {
  if (value.is(Kind::Tuple | Kind::List)) return value.as_sequence().type.get();
  if (value.is(Kind::Dict | Kind::Set)) return value.as_dict().type.get();
  return value.is(Kind::Object) ? value.as_object().type.get() : nullptr;
}

const ClassRef& deque_class() {
  static const ClassRef type = make_class({.name = "collections.deque", .form = ir::Class::Form::List});
  return type;
}

const ClassRef& frozenset_class() {
  static const ClassRef type = make_class({.name = "frozenset", .form = ir::Class::Form::Dict});
  return type;
}

Value make_handle(ClassRef type) {
  auto object = c10::make_intrusive<Object>();
  object->type = std::move(type);
  return Value::of_object(std::move(object));
}

}  // namespace rushlight::runtime
