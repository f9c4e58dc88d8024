#include "frontend/state/borrowing.h"

#include <algorithm>

#include "frontend/state/facts.h"
#include "frontend/state/locations.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"
#include "frontend/values/choices.h"

namespace rushlight::frontend {
namespace {

bool is_changed(Context& cx, const Borrowed& place) {
  const Val& value = place.cell->value;
  return !same_constant((as_choice(value) != nullptr ? known_of(cx, value) : value).ptr(),
                        place.original.ptr());
}

}  // namespace

Borrowed* find_borrowed(Context& cx, const Val& owner, const Val& name) {
  const auto found = std::ranges::find_if(cx.borrowed, [&](const Borrowed& place) {
    return place.owner.is(owner) && same_constant(place.name.ptr(), name.ptr());
  });
  return found == cx.borrowed.end() ? nullptr : &*found;
}

Borrowed& borrow_place(Context& cx, const Val& owner, const Val& name, const Val& original) {
  Cell* cell = cx.flow.make_cell({.value = original, .birth = Cell::kBeforeCall});
  return cx.borrowed.emplace_back(owner, name, original, cell, current_location(cx));
}

Val read_borrowed(Context& cx, const Borrowed& place) {
  if (cx.callbacks > 0 && is_changed(cx, place) && place.changed_in != cx.callbacks) {
    refuse(cx, "autograd may call this after '" + text_of(place.name) + "' has been put back",
           "Read it beforehand, and keep it on the context");
  }
  return read_unboxed(cx, place.cell);
}

Val borrowed_item(Context& cx, const Val& dict, const Val& key) {
  const Borrowed* place = find_borrowed(cx, dict, key);
  return place != nullptr ? read_borrowed(cx, *place) : Val();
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

}  // namespace rushlight::frontend
