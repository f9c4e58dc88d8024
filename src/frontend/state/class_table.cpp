#include "frontend/state/class_table.h"

#include <memory>

#include "frontend/state/container_attributes.h"
#include "frontend/state/world.h"
#include "frontend/values/kinds.h"
#include "ir/container_attributes.h"

namespace rushlight::frontend {
namespace {

using Form = ir::Class::Form;

std::string add_class(Context& cx, const void* identity, ir::Class entry, const Val& object) {
  const std::string wanted = entry.name;
  for (int copy = 2; cx.classes.contains(entry.name) || cx.module.find_class(entry.name); ++copy) {
    entry.name = wanted + "#" + std::to_string(copy);
  }
  if (object) cx.classes[py::str(entry.name)] = object;
  cx.module.classes.push_back(std::make_shared<ir::Class>(std::move(entry)));
  return cx.class_names[identity] = cx.module.classes.back()->name;
}

Form form_for(const Val& type) {
  switch (kind_for(type)) {
    case Kind::Tuple:
      return Form::Tuple;
    case Kind::List:
      return Form::List;
    case Kind::Dict:
      return Form::Dict;
    default:
      return PyExceptionClass_Check(type.ptr()) ? Form::Exception : Form::Instance;
  }
}

}  // namespace

std::string class_name(Context& cx, const Val& type) {
  if (const auto found = cx.class_names.find(type.ptr()); found != cx.class_names.end()) return found->second;
  ir::Class entry{.name = text_of(known().objects.attr("class_name")(type)), .form = form_for(type)};
  for (const Val& base : items_of_tuple(borrow(as_type(type)->tp_mro))) {
    if (base.is(type) || as_type(base) == &PyBaseObject_Type) continue;
    entry.bases.push_back(base.is(type_for(kind_for(base))) ? name_of_type(base) : class_name(cx, base));
  }
  for (const py::handle field : known().objects.attr("fields_of")(type))
    entry.fields.push_back(text_of(field));
  if (carries_attributes(cx, type)) entry.fields.emplace_back(ir::kAttributesField);
  return add_class(cx, type.ptr(), std::move(entry), type);
}

std::string handle_name(Context& cx, const Val& object) {
  // One byte past the object, which keeps a class as a handle apart from that class as a class.
  const void* identity = reinterpret_cast<const char*>(object.ptr()) + 1;
  if (const auto found = cx.class_names.find(identity); found != cx.class_names.end()) return found->second;
  ir::Class entry{.name = "<" + path_of(cx, object) + ">", .form = Form::Handle};
  if (has_type(object, known().enumeration)) {
    entry.name = name_of_type(type_of(object)) + "." + text_of(object.attr("_name_"));
    entry.form = Form::Enum;
    // With one of these bases, the run time lets a member act as its value.
    for (const Kind kind : {Kind::Int, Kind::Float, Kind::Str}) {
      if (has_type(object, type_for(kind))) entry.bases.push_back(name_of_type(type_for(kind)));
    }
    entry.value = literal_of(object.attr("_value_")).value_or(ir::Literal::of_str(entry.name));
  }
  return add_class(cx, identity, std::move(entry), object);
}

std::string internal_class_name(Context& cx, const void* identity, const std::string& name) {
  if (const auto found = cx.class_names.find(identity); found != cx.class_names.end()) return found->second;
  return add_class(cx, identity, {.name = name}, {});
}

}  // namespace rushlight::frontend
