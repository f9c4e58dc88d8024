#include "frontend/constructs/giving_back.h"

#include <algorithm>

#include "frontend/constructs/allocation.h"
#include "frontend/constructs/attributes.h"
#include "frontend/constructs/items.h"
#include "frontend/constructs/operators.h"
#include "frontend/control/branches.h"
#include "frontend/control/dispatch.h"
#include "frontend/state/borrowing.h"
#include "frontend/state/fresh.h"
#include "frontend/state/heap.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"
#include "frontend/state/world.h"
#include "frontend/values/contents.h"

namespace rushlight::frontend {
namespace {

Val is_given_back(Context& cx, const Borrowed& place) {
  const Val now = read_unboxed(cx, place.cell);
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

Val borrow_table(Context& cx, const Val& object, const Val& name) {
  const Val present = token_of(object) == nullptr ? py::getattr(object, name, py::none()) : py::none();
  const bool was_read = is_lasting(cx, present);
  return dispatch(cx, get_attribute(cx, object, name), [&](const Val& table) {
    if (!PyDict_Check(table.ptr()) || find_fresh(cx, table) != nullptr) return table;
    const Val attributes = attributes_of(cx, object);
    Borrowed* place = find_borrowed(cx, attributes, name);
    if (place == nullptr) (place = &borrow_place(cx, attributes, name, table))->was_read = was_read;
    place->changed_in = cx.callbacks;
    Val copy = allocate(cx, readable(cx, table), table.ptr());
    cx.flow.write(place->cell, copy);
    return copy;
  });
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
