#include "frontend/values/kinds.h"

#include <array>
#include <string_view>

#include "frontend/values/tokens.h"

namespace rushlight::frontend {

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

bool is_custom(const Val& type) {
  if (!type || type.is(known().size) || type.is(known().deque) || type.is(known().ordered_dict)) return false;
  const Kind kind = kind_for(type);
  return kind != Kind::Tensor && !type.is(type_for(kind)) && as_type(type) != &PyFrozenSet_Type;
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
      for (const Val& item : kind == Kind::Tuple ? items_of_tuple(value) : start_stop_step(value)) {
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

bool is_tensor_subclass(const Val& type) {
  if (!type || type.is(known().tensor) || type.is(known().parameter) || !derives(type, known().tensor))
    return false;
  return subclass_helpers().attr("is_subclass")(type).cast<bool>();
}

Val subclass_helpers() { return py::module_::import("rushlight._common.tensor_subclasses"); }

bool is_array_class(const Val& type) {
  return type && std::string_view(as_type(type)->tp_name) == "numpy.ndarray";
}

bool may_be_absent(const Val& value) {
  return token_of(value) != nullptr && kinds_of(value).may_be(Kind::Unbound);
}

Val builtin_class(const Val& container) {
  Val type = type_of(container);
  while (is_custom(type) && kinds_of(container) != Kind::Object) type = borrow(as_type(type)->tp_base);
  // It is second in the order of a class that also derives from a plain dict.
  return has_type(container, known().ordered_dict) ? known().ordered_dict : type;
}

}  // namespace rushlight::frontend
