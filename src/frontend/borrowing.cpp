#include "frontend/borrowing.h"

#include <algorithm>

#include "frontend/attributes.h"
#include "frontend/calls.h"
#include "frontend/choices.h"
#include "frontend/emit.h"
#include "frontend/heap.h"
#include "frontend/items.h"
#include "frontend/lower.h"
#include "frontend/operators.h"
#include "frontend/types.h"
#include "frontend/world.h"

namespace rushlight::frontend {
namespace {

Borrowed* find(Context& cx, const Val& owner, const Val& name) {
  const auto found = std::ranges::find_if(cx.borrowed, [&](const Borrowed& place) {
    return place.owner.is(owner) && same_constant(place.name.ptr(), name.ptr());
  });
  return found == cx.borrowed.end() ? nullptr : &*found;
}

Borrowed& take(Context& cx, const Val& owner, const Val& name, const Val& original) {
  Cell* cell = cx.flow.make_cell({.value = original, .birth = 1});
  return cx.borrowed.emplace_back(owner, name, original, cell, current_location(cx));
}

bool is_changed(Context& cx, const Borrowed& place) {
  const Val& value = place.cell->value;
  return !same_constant((as_choice(value) != nullptr ? known_of(cx, value) : value).ptr(),
                        place.original.ptr());
}

Val read(Context& cx, const Borrowed& place) {
  if (cx.callbacks > 0 && is_changed(cx, place) && place.changed_in != cx.callbacks) {
    refuse(cx, "autograd may call this after '" + text_of(place.name) + "' has been put back",
           "Read it beforehand, and keep it on the context");
  }
  return read_variable(cx, place.cell);
}

/// Unbound where it has none.
Val own_attribute(Context& cx, const Val& type, const Val& name) {
  if (!type.attr("__dict__").contains(name)) return unbound();
  const Val value = find_in_type(type, name);
  cx.world.guards->class_attribute(type, name, value);
  note_reached(cx, value, name_of_type(type) + "." + text_of(name));
  return value;
}

Val is_given_back(Context& cx, const Borrowed& place) {
  const Val now = read_variable(cx, place.cell);
  if (!PyType_Check(place.owner.ptr())) {
    return dispatch(cx, now, [&](const Val& table) {
      const Val before = content_of(place.original);
      if (table.is(place.original)) return Val(py::bool_(true));
      if (as<Staged>(table) != nullptr)
        return compare(cx, ir::Op::Eq, length_of(cx, table), py::int_(py::len(before) / 2));
      return Val(py::bool_(same_constant(content(cx, table).ptr(), before.ptr())));
    });
  }
  // A subclass that is left with the value that it had inherited is as good as it was, while that stays.
  const auto is_of_a_base = [&](const Borrowed& other) {
    return &other != &place && other.name.is(place.name) && PyType_Check(other.owner.ptr()) &&
           derives(place.owner, other.owner);
  };
  if (place.original.is(unbound()) && std::ranges::any_of(cx.borrowed, is_of_a_base))
    return has_kind(cx, now, Kind::Unbound);
  const Val inherited = find_in_type(place.owner, place.name);
  const Val before = inherited ? settle(cx, inherited) : unbound();
  if (same_constant(now.ptr(), before.ptr())) return py::bool_(true);
  return choose(
      cx, has_kind(cx, now, Kind::Unbound), [&] { return py::bool_(place.original.is(unbound())); },
      [&] { return identical(cx, settle(cx, now), before); });
}

}  // namespace

void set_class_attribute(Context& cx, const Val& type, const Val& name, const Val& value) {
  if (PyType_HasFeature(as_type(type), Py_TPFLAGS_IMMUTABLETYPE))
    raise_error(cx, PyExc_TypeError, "cannot set '" + text_of(name) + "' attribute of an immutable type");
  const auto is_function = [](const Val& one) { return class_of(one).is(borrow(&PyFunction_Type)); };
  if (text_of(name).starts_with("__") || (value && std::ranges::any_of(options_of(value), is_function)))
    refuse(cx, "this replaces a method of a class", "Do it outside the compiled code");
  cx.world.guards->class_attribute(type, name, find_in_type(type, name));
  Borrowed* place = find(cx, type, name);
  if (place == nullptr) place = &take(cx, type, name, own_attribute(cx, type, name));
  place->changed_in = cx.callbacks;
  if (!value) {
    branch(cx, has_kind(cx, read_variable(cx, place->cell), Kind::Unbound), [&] {
      raise_error(cx, PyExc_AttributeError, "type object has no attribute '" + text_of(name) + "'");
    });
    if_alive(cx, {});
  }
  cx.flow.write(place->cell, value ? value : unbound());
}

std::optional<Val> borrowed_class_attribute(Context& cx, const Val& type, const Val& name) {
  if (cx.borrowed.empty()) return std::nullopt;
  const Vals order = items_of_tuple(borrow(as_type(type)->tp_mro));
  if (std::ranges::none_of(order, [&](const Val& base) { return find(cx, base, name) != nullptr; }))
    return std::nullopt;
  const std::function<Val(size_t)> from = [&](size_t i) -> Val {
    if (i == order.size()) return unbound();
    const Borrowed* place = find(cx, order[i], name);
    Val own = place != nullptr ? read(cx, *place) : own_attribute(cx, order[i], name);
    return choose(cx, has_kind(cx, own, Kind::Unbound), [&] { return from(i + 1); }, [&] { return own; });
  };
  const Val value = from(0);
  if (value.is(unbound())) return Val();
  branch(cx, has_kind(cx, value, Kind::Unbound), [&] {
    refuse(cx, "whether the class has '" + text_of(name) + "' depends on the data", "Give it a default");
  });
  return if_alive(cx, value);
}

Val borrow_table(Context& cx, const Val& object, const Val& name) {
  const Val present = token_of(object) == nullptr ? py::getattr(object, name, py::none()) : py::none();
  const bool was_read = is_lasting(cx, present);
  return dispatch(cx, get_attribute(cx, object, name), [&](const Val& table) {
    if (!PyDict_Check(table.ptr()) || find_fresh(cx, table) != nullptr) return table;
    const Val attributes = attributes_of(cx, object);
    Borrowed* place = find(cx, attributes, name);
    if (place == nullptr) (place = &take(cx, attributes, name, table))->was_read = was_read;
    place->changed_in = cx.callbacks;
    Val copy = allocate(cx, readable(cx, table), table.ptr());
    cx.flow.write(place->cell, copy);
    return copy;
  });
}

Val borrowed_item(Context& cx, const Val& dict, const Val& key) {
  const Borrowed* place = find(cx, dict, key);
  return place != nullptr ? read(cx, *place) : Val();
}

bool has_changed_settings(Context& cx) {
  return std::ranges::any_of(cx.borrowed, [&](const Borrowed& place) {
    return PyType_Check(place.owner.ptr()) && is_changed(cx, place);
  });
}

void require_unborrowed(Context& cx, const Val& value) {
  for (const Borrowed& place : cx.borrowed) {
    const bool concerned = PyType_Check(place.owner.ptr())
                               ? derives(PyType_Check(value.ptr()) ? value : type_of(value), place.owner)
                               : value.is(place.original);
    if (concerned && is_changed(cx, place)) {
      refuse(cx,
             "this reads '" + text_of(place.name) +
                 "' in a way that does not see what the compiled code has changed",
             "Read it as a plain attribute of the object that was changed");
    }
  }
}

void require_given_back(Context& cx) {
  for (const Borrowed& place : cx.borrowed) {
    if (place.cell->value.is(place.original)) continue;
    branch(cx, is_given_back(cx, place), {}, [&] {
      Frame blamed{.call_location = place.location};
      const Scoped at(cx.frame, &blamed);
      if (PyType_Check(place.owner.ptr())) {
        refuse(cx,
               "this sets an attribute of a class, and does not put it back before the compiled code is left",
               "Keep '" + text_of(place.name) + "' on a module instead");
      }
      refuse(cx, "this registers a hook, and does not remove it before the compiled code is left",
             "Register it beforehand; if the first call does that, call the module once before compiling it");
    });
    if_alive(cx, {});
  }
}

}  // namespace rushlight::frontend
