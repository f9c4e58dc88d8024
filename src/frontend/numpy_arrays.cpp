#include "frontend/numpy_arrays.h"

#include <algorithm>

#include "frontend/calls.h"
#include "frontend/control.h"
#include "frontend/emit.h"
#include "frontend/heap.h"
#include "frontend/iteration.h"
#include "frontend/numpy_numbers.h"
#include "frontend/operators.h"
#include "frontend/types.h"
#include "frontend/world.h"

namespace rushlight::frontend {
namespace {

/// A list may hold itself.
constexpr int kDeepestData = 8;
constexpr std::array<const char*, 3> kFields = {"_tensor", "_places", "_scalar"};
constexpr std::array<ir::Type, 3> kFieldKinds = {Kind::Tensor, Kind::Tensor | Kind::None, Kind::Bool};

Val restated(const char* module, const char* name) { return known().prelude.attr(module).attr(name); }
Val helper(const char* name) { return py::module_::import("rushlight._common.arrays").attr(name); }
Val array_class() { return helper("ARRAY"); }

bool is_own_array(const Val& value) { return is_array_class(type_of(value)); }
bool is_array(const Val& value) { return is_array_class(class_of(value)); }
bool is_staged_array(const Val& value) { return as<Staged>(value) != nullptr && is_array(value); }

bool is_from_numpy(const Val& value) {
  return token_of(value) == nullptr && helper("is_value")(value).cast<bool>();
}

/// A tuple, or a list that is kept at compile time.
bool has_known_items(Context& cx, const Val& value) {
  return (PyTuple_Check(value.ptr()) || PyList_Check(value.ptr())) && !cx.knowledge.is_state(value);
}

Vals known_items(Context& cx, const Val& value) {
  return items_of_tuple(PyTuple_Check(value.ptr()) ? value : content(cx, value));
}

bool may_hold_array(Context& cx, const Abstract& type, int depth) {
  std::unordered_set<const Site*> seen;
  for (std::vector<Site*> level = type.sites; !level.empty(); --depth) {
    for (Site* site : std::exchange(level, {})) {
      if (is_array_class(site->type)) return true;
      if (depth <= 0 || !site->kinds.may_be(Kind::Tuple | Kind::List) || !seen.insert(site).second) continue;
      for (Site* inner : cx.knowledge.read(*site).element.sites) {
        // Whatever comes from outside is listed there, at any depth.
        if (site != &cx.knowledge.outside() || is_array_class(inner->type)) level.push_back(inner);
      }
    }
  }
  return false;
}

bool may_hold_array(Context& cx, const Val& value, int depth = kDeepestData) {
  if (const Staged* staged = as<Staged>(value)) return may_hold_array(cx, staged->type, depth);
  if (cx.knowledge.is_state(value)) return may_hold_array(cx, settle(cx, value), depth);
  if (depth == 0 || !has_known_items(cx, value)) return is_own_array(value);
  return std::ranges::any_of(known_items(cx, value),
                             [&](const Val& item) { return may_hold_array(cx, item, depth - 1); });
}

Abstract array_type(Context& cx) {
  const Val type = array_class();
  class_name(cx, type);
  return {Kind::Object, {&cx.knowledge.site(mix(46, type.ptr()), Kind::Object, type)}};
}

/// Of the memory that an array shares with its views. If a call made it, `shared` is that call's key.
Site& memory_of(Context& cx, const Val& array) {
  const Val owner = helper("owner_of")(array);
  cx.knowledge.keep(owner);
  return cx.knowledge.site(mix(47, owner.ptr()), {});
}

/// What says whether the array is needed at run time.
Site& site_of(Context& cx, const Val& array) {
  Site& memory = memory_of(cx, array);
  return memory.shared ? cx.knowledge.site(memory.shared.cast<uint64_t>(), {}) : memory;
}

/// The array as a slot. With `shared`, the program may go on to write to it.
Val slot_for(Context& cx, const Val& array, bool shared) {
  if (!helper("fits_a_tensor")(array).cast<bool>()) {
    refuse(
        cx,
        "an array of " + text_of(array.attr("dtype")) + " is needed at run time, and torch has no such dtype",
        "Use it with constants only, or convert it");
  }
  if (shared && promote_array(cx, array)) cx.knowledge.make_stale();
  return pinned_slot(cx, array);
}

Val make_array(Context& cx, const Vals& fields) {
  Inputs inputs;
  std::vector<ir::Literal> names;
  for (size_t i = 0; i < kFields.size(); ++i) {
    inputs.push_back(lower(cx, fields[i], Lowering::Escape));
    names.push_back(ir::Literal::of_str(kFields[i]));
  }
  Attributes attributes = named("class", class_name(cx, array_class()));
  attributes.emplace_back("fields", ir::Literal::of_tuple(std::move(names)));
  Val array = emit(cx, ir::Op::MakeObject, inputs, array_type(cx), ir::kAllocates, std::move(attributes));
  // Where it is used as it was made, no field has to be read back.
  Site& made = cx.knowledge.site(mix(48, as<Staged>(array)->value), {});
  made.shared = tuple_from(fields);
  made.made_in_pass = cx.knowledge.pass();
  return array;
}

/// Null unless they are known without reading them.
Val known_fields(Context& cx, const Val& array) {
  const ir::Value* value = as<Staged>(array)->value;
  const Site* made = cx.knowledge.find_site(mix(48, value));
  const bool known = made != nullptr && made->made_in_pass == cx.knowledge.pass() && value->node != nullptr &&
                     value->node->op == ir::Op::MakeObject;
  return known ? made->shared : Val();
}

Val fields_of(Context& cx, const Val& given, bool shared) {
  return dispatch(cx, given, [&](const Val& one) {
    if (!is_array(one)) unreachable(cx);
    const Val array = is_own_array(one) ? slot_for(cx, one, shared) : one;
    if (Val fields = known_fields(cx, array)) return fields;
    Vals fields;
    for (size_t i = 0; i < kFields.size(); ++i) {
      fields.push_back(emit(cx, ir::Op::GetAttr, {as<Staged>(array)->value}, {kFieldKinds[i]},
                            ir::kReads | ir::kRaises, named("name", kFields[i])));
    }
    if (is_own_array(one)) fields[2] = py::bool_(false);
    return tuple_from(fields);
  });
}

/// An argument of the run time's NumPy routines, in which a scalar keeps its dtype.
/// With `unwrapping`, an array may become its tensor.
Val as_data(Context& cx, const Val& given, bool unwrapping = true, int depth = kDeepestData) {
  Val value = settle(cx, given);
  if (const Spread* items = as<Spread>(value)) {
    Spread converted;
    converted.value = as_data(cx, items->value);
    return wrap(std::move(converted));
  }
  if (is_own_array(value)) return as_data(cx, slot_for(cx, value, false), unwrapping);
  if (const Val type = numpy_class(cx, value)) {
    return call_builtin(cx, "numpy.asarray",
                        {{as_python_number(cx, value), restated("numpy_operators", "CLASSES")[type]}});
  }
  if (is_from_numpy(value) && py::hasattr(value, "__array__")) return as_data(cx, value.attr("__array__")());
  if (const Staged* staged = as<Staged>(value)) {
    const Val fields = unwrapping && is_array(value) ? known_fields(cx, value) : Val();
    if (fields && items_of_tuple(fields)[1].is_none()) return items_of_tuple(fields)[0];
    // Without its class, so that `stage_array` leaves it as it is.
    return staged->type.handles.empty()
               ? make_staged(staged->value, cx.knowledge.from_outside(staged->type.kinds))
               : value;
  }
  if (depth == 0 || !has_known_items(cx, value)) return value;
  Vals items = known_items(cx, value);
  for (Val& item : items) item = as_data(cx, item, unwrapping, depth - 1);
  return tuple_from(items);
}

/// A constant as NumPy must see it, with its own class for a marked number.
Val as_constant(Context& cx, const Val& value, int depth = kDeepestData) {
  if (const Val type = numpy_class(cx, value)) return type(value);
  if (depth == 0 || !has_known_items(cx, value)) return value;
  Vals items = known_items(cx, value);
  for (Val& item : items) item = as_constant(cx, item, depth - 1);
  return PyTuple_Check(value.ptr()) ? tuple_from(items) : py::list(tuple_from(items));
}

Val adopt_result(Context& cx, const Val& value) {
  if (PyTuple_Check(value.ptr()) || PyList_Check(value.ptr())) {
    Vals items = items_of_tuple(py::tuple(value));
    for (Val& item : items) item = adopt_result(cx, item);
    return PyTuple_Check(value.ptr()) ? tuple_from(items, type_of(value))
                                      : allocate(cx, py::list(tuple_from(items)));
  }
  if (const Val type = numpy_class(cx, value); type && PyFloat_Check(value.ptr()))
    return as_numpy_number(cx, value, type);
  if (helper("is_lasting_dtype")(value).cast<bool>()) note_reached(cx, value, text_of(value));
  if (!is_own_array(value)) return value;
  // The memory of each argument has been read in this pass.
  Site& memory = memory_of(cx, value);
  if (memory.read_in_pass != cx.knowledge.pass()) memory.shared = py::int_(mix(49, site_key(cx)));
  return site_of(cx, value).runtime ? call(cx, restated("numpy_values", "made_anew"), {{value}}) : value;
}

bool shows_a_token(const Val& value) {
  return token_of(value) != nullptr ||
         (PyTuple_Check(value.ptr()) && std::ranges::any_of(items_of_tuple(value), shows_a_token));
}

/// `(function, arguments, otherwise)`. Runs the function now, if all the arguments are constants.
Val fold(Context& cx, const Vals& a) {
  // Asking whether an array is concrete guards it.
  if (shows_a_token(a[1]) || !is_concrete(cx, a[1])) return a[2];
  const Val arguments = as_constant(cx, a[1]);
  const Val result =
      try_natively(cx, [&] { return checked(PyObject_Call(a[0].ptr(), arguments.ptr(), nullptr)); });
  return !result || result.is(a[2]) ? a[2] : adopt_result(cx, result);
}

}  // namespace

bool is_array_class(const Val& type) {
  return type && std::string_view(as_type(type)->tp_name) == "numpy.ndarray";
}

bool read_array(Context& cx, const Val& array) {
  if (site_of(cx, array).runtime) return false;
  if (cx.knowledge.read(memory_of(cx, array)).shared) return true;
  // A tensor that owns the memory may be written to during the call.
  if (helper("is_view_of_a_tensor")(array).cast<bool>()) return false;
  cx.knowledge.keep(array);
  Site& guarded = cx.knowledge.site(mix(50, array.ptr()), {});
  if (std::exchange(guarded.made_in_pass, cx.knowledge.pass()) != cx.knowledge.pass()) {
    const Val snapshot = helper("snapshot");
    cx.world.guards->result(snapshot, tuple_from({array}), snapshot(array));
  }
  return true;
}

bool promote_array(Context& cx, const Val& array) {
  const Site& memory = memory_of(cx, array);
  const bool lasting = is_lasting(cx, array);
  // No later pass would know it again.
  if (!lasting && !memory.shared && memory.read_in_pass != cx.knowledge.pass()) return false;
  const bool marked = !std::exchange(site_of(cx, array).runtime, true);
  return (lasting && cx.knowledge.mark_state(array)) || marked;
}

std::optional<Abstract> type_of_array_example(Context& cx, const Val& example) {
  if (kinds_of(example) != Kind::Object || !helper("fits_a_tensor")(example).cast<bool>())
    return std::nullopt;
  return array_type(cx);
}

Val stage_array(Context& cx, const Val& value, Lowering how) {
  const bool looked_at = how == Lowering::Copy || how == Lowering::Argument;
  if (is_own_array(value)) return slot_for(cx, value, !looked_at);
  const Staged* staged = as<Staged>(value);
  const bool deep = how == Lowering::Argument;
  if (staged == nullptr || !looked_at || !may_hold_array(cx, staged->type, deep ? kDeepestData : 0))
    return {};
  Abstract type = staged->type;
  type.include({ir::kNumber, {}, {}, true});
  return emit(cx, ir::Op::Builtin, {staged->value}, type, ir::kComputes,
              named("name", deep ? "numpy.as_numbers" : "numpy.as_number"));
}

Val array_method(const std::string& name) {
  return borrow(PyDict_GetItemString(restated("numpy_arrays", "SPECIAL_METHODS").ptr(), name.c_str()));
}

Val numpy_attribute(Context& cx, const Val& object, const Val& name) {
  const Val number = numpy_class(cx, object);
  const bool candidate = token_of(object) == nullptr &&
                         (std::string_view(Py_TYPE(object.ptr())->tp_name).starts_with("numpy.") ||
                          std::string_view(Py_TYPE(object.ptr())->tp_name).ends_with("info"));
  if (!number && !is_array(object) && !(candidate && is_from_numpy(object))) return {};
  const Val type = number ? number : class_of(object);
  const Val member = find_in_type(type, name);
  const bool is_method = member && PyCallable_Check(member.ptr()) != 0;
  if (number && (!member || (is_method && find_in_type(type_for(Kind::Float), name)))) return {};
  if (!member && is_array(object)) return {};
  if (text_of(name) == "__class__") return call(cx, borrow(&PyType_Type), {{object}});
  if (const Val special = is_array(object) ? array_method(text_of(name)) : Val())
    return checked(PyMethod_New(special.ptr(), object.ptr()));
  if (is_method) return checked(PyMethod_New(member.ptr(), object.ptr()));
  return call(cx, restated("numpy_calls", "attribute"), {{object, name}});
}

Val is_array_instance(Context& cx, const Val& value, const Val& classes) {
  return is_staged_array(value) ? call(cx, restated("numpy_arrays", "is_instance"), {{value, classes}})
                                : Val();
}

Val class_of_array(Context& cx, const Val& value) {
  return is_staged_array(value) ? call(cx, restated("numpy_arrays", "class_of"), {{value}}) : Val();
}

Val update_with_array(Context& cx, ir::Op op, const Val& left, const Val& right) {
  const ir::Type takers = Kind::Tensor | Kind::List;
  if (!is_array(right) || !kinds_of(left).may_be(takers)) return {};
  const Computation anew = [&] { return binary(cx, op, settle(cx, left), right, false); };
  return choose(
      cx, has_kind(cx, left, takers),
      [&] {
        const Val operand = call(cx, restated("numpy_arrays", "taken_in_place"),
                                 {{settle(cx, left), right, py::bool_(op == ir::Op::Add)}});
        return choose(cx, has_kind(cx, operand, Kind::None), anew,
                      [&] { return binary(cx, op, settle(cx, left), settle(cx, operand), true); });
      },
      anew);
}

Val tensor_from_arrays(Context& cx, const OperatorName& callee, const Arguments& arguments) {
  const std::string& name = callee.name;
  const size_t place = name == "aten::new_tensor" ? 1 : 0;
  const bool converts =
      place == 1 || name == "aten::tensor" || name == "aten::as_tensor" || name == "aten::asarray";
  if (!converts || arguments.positional.size() <= place || !may_hold_array(cx, arguments.positional[place]))
    return {};
  Arguments converted = arguments;
  Val& data = converted.positional[place];
  if (is_own_array(data)) data = slot_for(cx, data, place == 0 && name != "aten::tensor");
  const ir::Type kinds = is_array(data) ? Kind::Tensor : kinds_of(data).without(Kind::Object) | Kind::Tensor;
  data = call_builtin(cx, "numpy.for_torch", {{as_data(cx, data, false)}}, Abstract{kinds});
  return call_operator(cx, callee, converted);
}

Val arrays_as_indices(Context& cx, const Val& index) {
  if (!may_hold_array(cx, index)) return index;
  if (PyTuple_Check(index.ptr())) {
    Vals parts = items_of_tuple(index);
    for (Val& part : parts) part = arrays_as_indices(cx, part);
    return tuple_from(parts);
  }
  const Val staged = stage(cx, index, Lowering::Copy);
  const ir::Type kinds = kinds_of(staged).without(Kind::Object) | Kind::Tensor;
  return emit(cx, ir::Op::Builtin, {as<Staged>(staged)->value}, {kinds}, ir::kComputes,
              named("name", "numpy.as_index"));
}

Val call_array_intrinsic(Context& cx, const std::string& name, const Vals& arguments) {
  const Val& first = arguments.at(0);
  if (name == "numpy.fold") return fold(cx, arguments);
  if (name == "numpy.new") return make_array(cx, arguments);
  if (name == "numpy.fields") return fields_of(cx, first, arguments.at(1).cast<bool>());
  if (name == "numpy.is_array")
    return dispatch(cx, first, [](const Val& one) { return py::bool_(is_array(one)); });
  if (name == "numpy.class_of_number") return numpy_class(cx, first) ? numpy_class(cx, first) : py::none();
  if (name == "numpy.is_unsure") return py::bool_(may_be_numpy_number(cx, first) && !numpy_class(cx, first));
  Arguments data;
  for (size_t i = 1; i < arguments.size(); ++i) data.positional.push_back(as_data(cx, arguments[i]));
  return call_builtin(cx, text_of(first), data);
}

}  // namespace rushlight::frontend
