#include "frontend/state/simple.h"

#include <algorithm>
#include <optional>

#include "frontend/state/class_table.h"
#include "frontend/state/numpy_numbers.h"
#include "frontend/state/plain_nodes.h"
#include "frontend/state/slots.h"
#include "frontend/state/world.h"
#include "frontend/values/choices.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

/// One of NumPy's own numbers, which the run time has as a plain one.
bool is_numpy_scalar(Context& cx, const Val& value) {
  return token_of(value) == nullptr && !PyFloat_CheckExact(value.ptr()) && numpy_class(cx, value);
}

bool is_handle(Context& cx, const Val& value) {
  if (PyBytes_CheckExact(value.ptr())) return true;
  return token_of(value) == nullptr && kinds_of(value) == Kind::Object && is_lasting(cx, value) &&
         !is_array_class(type_of(value));
}

Val canonical(Context& cx, const Val& handle) {
  if (PyBytes_CheckExact(handle.ptr())) return known().objects.attr("interned")(handle);
  if (!PyMethod_Check(handle.ptr())) return handle;
  return cx.knowledge.bound_method(handle.attr("__func__"), handle.attr("__self__"));
}

}  // namespace

Vals parts_of(const Val& value) {
  if (PyTuple_Check(value.ptr())) return items_of_tuple(value);
  return start_stop_step(value);
}

bool has_parts(const Val& value) { return PyTuple_Check(value.ptr()) || PySlice_Check(value.ptr()); }

Attributes class_attribute_of(Context& cx, const Val& value) {
  const Val type = type_of(value);
  const bool plain = type.is(type_for(kind_for(type))) || PyAnySet_Check(value.ptr());
  return plain ? Attributes() : named("class", class_name(cx, type));
}

Val tuple_class(const Val& tuple) { return PyTuple_CheckExact(tuple.ptr()) ? Val() : type_of(tuple); }

bool is_simple(Context& cx, const Val& value) {
  if (as_choice(value) != nullptr) return false;
  if (as<Staged>(value) != nullptr || as<Hole>(value) != nullptr || is_slot(cx, value)) return true;
  if (has_parts(value))
    return std::ranges::all_of(parts_of(value), [&](const Val& part) { return is_simple(cx, part); });
  return literal_of(value).has_value() || is_numpy_scalar(cx, value) || is_handle(cx, value);
}

Abstract type_of_simple(Context& cx, const Val& value) {
  if (const Staged* staged = as<Staged>(value)) return staged->type;
  if (const Hole* hole = as<Hole>(value)) return hole->type;
  if (is_slot(cx, value)) return as<Staged>(pinned_slot(cx, value))->type;
  if (numpy_class(cx, value)) return {kinds_of(as_python_number(cx, value)), {}, {}, true};
  if (is_handle(cx, value)) return {Kind::Object, {}, {canonical(cx, value)}};
  if (!PyTuple_Check(value.ptr())) return {kinds_of(value)};
  std::vector<Abstract> items;
  for (const Val& item : items_of_tuple(value)) items.push_back(type_of_simple(cx, item));
  return cx.knowledge.tuple_of(items, tuple_class(value));
}

ir::Value* lower_simple(Context& cx, const Val& value) {
  if (const Staged* staged = as<Staged>(value)) return staged->value;
  if (std::optional<ir::Literal> literal = literal_of(value)) return constant(cx, std::move(*literal));
  if (is_slot(cx, value)) return as<Staged>(pinned_slot(cx, value))->value;
  if (is_numpy_scalar(cx, value)) return lower_simple(cx, as_python_number(cx, value));
  if (!has_parts(value)) {
    return floating(cx, ir::Op::Handle, {}, Kind::Object,
                    named("class", handle_name(cx, canonical(cx, value))));
  }
  Inputs inputs;
  for (const Val& part : parts_of(value)) inputs.push_back(lower_simple(cx, part));
  if (PySlice_Check(value.ptr())) return floating(cx, ir::Op::MakeSlice, inputs, Kind::Slice);
  return floating(cx, ir::Op::MakeTuple, inputs, Kind::Tuple, class_attribute_of(cx, value));
}

}  // namespace rushlight::frontend
