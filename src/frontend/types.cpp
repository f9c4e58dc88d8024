#include "frontend/types.h"

#include <algorithm>

#include "frontend/container_attributes.h"
#include "frontend/emit.h"
#include "frontend/numpy_arrays.h"
#include "frontend/tensor_subclasses.h"
#include "frontend/world.h"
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

Val type_for(Kind kind) {
  const Known& k = known();
  // In the order of Kind.
  const std::array<Val, ir::kKindCount> types = {type_of(py::none()),
                                                 borrow(&PyBool_Type),
                                                 borrow(&PyLong_Type),
                                                 borrow(&PyFloat_Type),
                                                 borrow(&PyComplex_Type),
                                                 borrow(&PyUnicode_Type),
                                                 borrow(&PyEllipsis_Type),
                                                 k.dtype,
                                                 k.device,
                                                 k.layout,
                                                 k.memory_format,
                                                 Val(),
                                                 k.tensor,
                                                 borrow(&PyTuple_Type),
                                                 borrow(&PyList_Type),
                                                 borrow(&PyDict_Type),
                                                 borrow(&PySet_Type),
                                                 borrow(&PySlice_Type),
                                                 borrow(&PyFunction_Type),
                                                 Val()};
  return types[static_cast<size_t>(kind)];
}

Kind kind_for(const Val& type) {
  const PyTypeObject* object = as_type(type);
  if (object == &PyLong_Type) return Kind::Int;
  if (object == &PyFloat_Type) return Kind::Float;
  if (object == &PyBool_Type) return Kind::Bool;
  if (object == &PyUnicode_Type) return Kind::Str;
  if (object == Py_TYPE(Py_None)) return Kind::None;
  if (derives(type, borrow(&PyTuple_Type))) return Kind::Tuple;
  if (derives(type, borrow(&PyDict_Type))) return Kind::Dict;
  if (derives(type, borrow(&PyList_Type)) || derives(type, known().deque)) return Kind::List;
  if (derives(type, borrow(&PySet_Type)) || object == &PyFrozenSet_Type) return Kind::Set;
  if (derives(type, known().tensor)) return is_tensor_subclass(type) ? Kind::Object : Kind::Tensor;
  for (const Kind kind : {Kind::Complex, Kind::Ellipsis, Kind::Dtype, Kind::Device, Kind::Layout,
                          Kind::MemoryFormat, Kind::Slice}) {
    if (type.is(type_for(kind))) return kind;
  }
  return Kind::Object;
}

bool is_custom(const Val& type) {
  if (!type || type.is(known().size) || type.is(known().deque) || type.is(known().ordered_dict)) return false;
  const Kind kind = kind_for(type);
  return kind != Kind::Tensor && !type.is(type_for(kind)) && as_type(type) != &PyFrozenSet_Type;
}

Val class_of(const Val& value) {
  if (token_of(value) == nullptr) return type_of(value);
  if (as<Closure>(value) != nullptr) return borrow(&PyFunction_Type);
  if (const Generator* generator = as<Generator>(value))
    return generator->builtin_class ? generator->builtin_class : borrow(&PyGen_Type);
  if (as<Range>(value) != nullptr) return borrow(&PyRange_Type);
  if (as<Super>(value) != nullptr) return borrow(&PySuper_Type);
  if (as<StagedMethod>(value) != nullptr) return borrow(&PyCFunction_Type);
  const Staged* staged = as<Staged>(value);
  if (staged == nullptr || !staged->type.handles.empty() || !staged->options.empty()) return {};
  if (staged->origin) return type_of(staged->origin);
  if (staged->type.kinds == Kind::Tensor && staged->type.new_parameter == Answer::Yes)
    return known().parameter;
  const std::optional<Kind> kind = staged->type.kinds.only_kind();
  // A function value may be any object that the caller passed.
  if (!kind || *kind == Kind::Function) return {};
  Val found;
  for (const Site* site : staged->type.sites) {
    // What comes from outside may be of a subclass, and so may the tuple that an operator gives.
    if (!site->kinds.is(*kind) || (*kind == Kind::Tuple && !site->type)) return {};
    const Val type = site->type ? site->type : type_for(*kind);
    if (!type || (found && !found.is(type))) return {};
    found = type;
  }
  return found ? found : type_for(*kind);
}

bool is_tensor(const Val& value) {
  return has_type(value, known().tensor) && !is_tensor_subclass(type_of(value));
}

bool is_container(const Val& value) {
  PyObject* object = value.ptr();
  return PyList_Check(object) || PyDict_Check(object) || PySet_Check(object) ||
         has_type(value, known().deque);
}

ir::Type kinds_of(const Val& value) {
  if (const Staged* staged = as<Staged>(value)) return staged->type.kinds;
  if (const Hole* hole = as<Hole>(value)) return hole->type.kinds;
  return value.is(unbound()) ? Kind::Unbound : kind_for(type_of(value));
}

std::optional<ir::Literal> literal_of(const Val& value) {
  if (value.is(unbound())) return ir::Literal::of(Kind::Unbound);
  PyObject* object = value.ptr();
  const Kind kind = kind_for(type_of(value));
  switch (kind) {
    case Kind::None:
    case Kind::Ellipsis:
      return ir::Literal::of(kind);
    case Kind::Bool:
      return ir::Literal::of_bool(object == Py_True);
    case Kind::Int: {
      int overflow = 0;
      const int64_t number = PyLong_AsLongLongAndOverflow(object, &overflow);
      return overflow != 0 ? std::nullopt : std::optional(ir::Literal::of_int(number));
    }
    case Kind::Float:
      return ir::Literal::of_float(PyFloat_AS_DOUBLE(object));
    case Kind::Complex:
      return ir::Literal{
          .kind = kind, .real = PyComplex_RealAsDouble(object), .imaginary = PyComplex_ImagAsDouble(object)};
    case Kind::Str:
    case Kind::Device:
      return ir::Literal{.kind = kind, .text = text_of(value)};
    case Kind::Dtype:
    case Kind::Layout:
    case Kind::MemoryFormat:
      return ir::Literal{.kind = kind, .text = text_of(value).substr(std::string_view("torch.").size())};
    case Kind::Tuple:
    case Kind::Slice: {
      if (kind == Kind::Tuple && !PyTuple_CheckExact(object)) return std::nullopt;
      ir::Literal whole = ir::Literal::of(kind);
      for (const Val& item : kind == Kind::Tuple
                                 ? items_of_tuple(value)
                                 : Vals{value.attr("start"), value.attr("stop"), value.attr("step")}) {
        std::optional<ir::Literal> part = literal_of(item);
        if (!part) return std::nullopt;
        whole.items.push_back(std::move(*part));
      }
      return whole;
    }
    default:
      return std::nullopt;
  }
}

Abstract elements_of(Context& cx, const Abstract& type) {
  Abstract elements{type.kinds & (Kind::Tensor | Kind::Str)};
  for (Site* site : type.sites) {
    if (site->kinds.is(Kind::Object)) continue;
    elements.include(site->kinds.is(Kind::Dict) ? cx.knowledge.read(*site).key
                                                : cx.knowledge.read(*site).element);
  }
  return elements;
}

Abstract items_of(Context& cx, const Abstract& type, std::optional<int64_t> index) {
  Abstract items{type.kinds & (Kind::Tensor | Kind::Str)};
  for (Site* site : type.sites) {
    if (site->kinds.is(Kind::Object | Kind::Set)) continue;
    cx.knowledge.read(*site);
    if (!index || !site->items) {
      items.include(site->element);
    } else if (const auto length = std::ssize(*site->items); *index >= -length && *index < length) {
      items.include((*site->items)[*index < 0 ? *index + length : *index]);
    }
  }
  return items;
}

std::optional<size_t> known_length(const Abstract& type) {
  if (!type.kinds.is(Kind::Tuple) || type.sites.empty() || !type.sites[0]->items) return std::nullopt;
  const size_t length = type.sites[0]->items->size();
  const bool agree = std::ranges::all_of(
      type.sites, [&](const Site* site) { return site->items && site->items->size() == length; });
  return agree ? std::optional(length) : std::nullopt;
}

Abstract container_of(Context& cx, Kind kind, const Abstract& element, const Abstract& key, const Val& type) {
  Abstract container{
      kind, {&cx.knowledge.site(mix(site_key(cx, type.ptr()), static_cast<uint64_t>(kind)), kind, type)}};
  add_element(cx, container, element, key);
  return container;
}

void add_element(Context& cx, const Abstract& container, const Abstract& element, const Abstract& key) {
  for (Site* site : container.only(Kind::List | Kind::Dict | Kind::Set).sites) {
    cx.knowledge.grow(*site, site->element, element);
    if (site->kinds.may_be(Kind::Dict)) cx.knowledge.grow(*site, site->key, key);
  }
}

Abstract type_of_example(Context& cx, const Val& example) {
  Knowledge& knowledge = cx.knowledge;
  const Val type = type_of(example);
  if (example.is(unbound())) return {Kind::Unbound};
  const Kind kind = kind_for(type);
  if (ir::kReal.may_be(kind)) return {ir::kReal};
  if (kind == Kind::Str) cx.words.insert(text_of(example));
  if (kind != Kind::Object && kind != Kind::Tuple && !is_container(example))
    return knowledge.from_outside(kind);

  if (std::optional<Abstract> array = type_of_array_example(cx, example)) return *array;
  const bool record = known().objects.attr("is_record")(example).cast<bool>();
  if (kind == Kind::Object && !record) {
    // The caller may pass any other object too, so no use may take it for one of these unchecked.
    Abstract choices = knowledge.from_outside(Kind::Object);
    for (const py::handle choice : known().objects.attr("alternatives_to")(example)) {
      choices.handles.push_back(borrow(choice.ptr()));
      note_reached(cx, choices.handles.back(), describe(choices.handles.back()));
      handle_name(cx, choices.handles.back());
    }
    return choices;
  }

  Abstract result = knowledge.from_outside(kind);
  if (is_custom(type)) {
    Site& site = knowledge.site(mix(6, type.ptr()), kind, type);
    class_name(cx, type);
    result = {kind, {&site}};
    knowledge.grow(site, site.element, knowledge.outside().element);
    knowledge.grow(site, site.key, knowledge.outside().element);
    site.from_outside = true;
    // So that `get_field` does not take these for absent.
    if (kind != Kind::Object && !find_in_type(type, intern("__getattr__"))) {
      for (const py::handle name : py::getattr(example, "__dict__", py::dict())) site.fields[text_of(name)];
    }
  }
  if (!cx.surveyed.emplace(example.ptr(), example).second) return result;
  Site& outside = knowledge.outside();
  for (const py::handle part : known().objects.attr("parts_of")(example)) {
    const Abstract inside = type_of_example(cx, borrow(part.ptr()));
    knowledge.grow(outside, outside.element, inside);
    knowledge.grow(outside, outside.key, inside);
  }
  for (Site* site : result.sites) knowledge.grow(*site, site->element, outside.element);
  return result;
}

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
