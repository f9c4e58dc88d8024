#include "api/records.h"

#include "values/python.h"

namespace rushlight::api {
namespace {

using runtime::Kind;
using runtime::Value;

/// A file may hold any literal in a layout's place.
bool is_tuple(const ir::Literal& literal, size_t length) {
  return literal.kind == Kind::Tuple && literal.items.size() == length;
}

const ir::Literal& layout_of_part(const ir::Literal& layout, const Value& key) {
  for (const ir::Literal& part : layout.items[1].items) {
    if (is_tuple(part, 2) && Value::of_literal(part.items[0]).same_as(key)) return part.items[1];
  }
  return layout.items[2];
}

}  // namespace

Value with_records(const ir::Module& module, Value value, const ir::Literal& layout) {
  if (!is_tuple(layout, 3)) return value;
  const auto convert = [&](const Value& key, const Value& part) {
    return with_records(module, part, layout_of_part(layout, key));
  };
  if (value.is(Kind::Tuple | Kind::List)) {
    for (int64_t index = 0; Value & item : value.as_sequence().items)
      item = convert(Value::of_int(index++), item);
  }
  if (!value.is(Kind::Dict | Kind::Object)) return value;
  if (value.is(Kind::Object)) {
    for (auto& [name, field] : value.as_object().fields) field = convert(Value::of_str(name), field);
  } else {
    for (const auto& [key, item] : value.as_dict().items()) value.as_dict().set(key, convert(key, item));
  }

  const runtime::ClassRef type = module.find_class(layout.items[0].text);
  if (type == nullptr || type->form != ir::Class::Form::Instance) return value;
  auto record = c10::make_intrusive<runtime::Object>();
  record->type = type;
  if (value.is(Kind::Object)) {
    record->fields = value.as_object().fields;
  } else {
    for (const auto& [key, item] : value.as_dict().items()) record->set(runtime::to_str(key), item);
  }
  return Value::of_object(std::move(record));
}

}  // namespace rushlight::api
