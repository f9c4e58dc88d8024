#include "frontend/constructs/allocation.h"

#include <algorithm>
#include <utility>

#include "frontend/constructs/staging.h"
#include "frontend/state/container_attributes.h"
#include "frontend/state/fresh.h"
#include "frontend/state/locations.h"
#include "frontend/state/numpy_numbers.h"
#include "frontend/values/keys.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

Cell* track_content(Context& cx, const Val& container, uint64_t site) {
  Cell* cell = cx.flow.make_cell({.role = Cell::Role::Content, .container = container, .site = site});
  cx.flow.commit(cell);
  cell->may_lack_keys =
      PyDict_Check(container.ptr()) && std::ranges::any_of(items_of_tuple(cell->value), may_be_absent);
  return cell;
}

}  // namespace

Val allocate(Context& cx, const Val& object, const void* detail) {
  const Val type = type_of(object);
  const Kind kind = kind_for(type);
  const uint64_t key = mix(site_key(cx, detail), type.ptr());
  Site& site = cx.knowledge.site(key, kind, type.is(type_for(kind)) ? Val() : type);
  Fresh fresh{.object = object, .site = &site};
  if (is_container(object)) fresh.content = track_content(cx, object, key);
  if (kind == Kind::Object || is_custom(type)) {
    fresh.attributes = dict_of_attributes(object);
    cx.fresh[fresh.attributes.ptr()] = {fresh.attributes, &site, track_content(cx, fresh.attributes, key)};
  }
  cx.fresh[object.ptr()] = fresh;
  if (!site.runtime) return object;
  Val staged = stage(cx, object, Lowering::Shallow);
  if (fresh.content != nullptr && fresh.attributes) keep_attributes_beside(cx, staged, fresh);
  return staged;
}

Val adopt(Context& cx, Val result) {
  // Whatever has another owner was there before. `float` gives its argument back, and so must take the mark
  // off.
  if (Py_REFCNT(result.ptr()) > 1)
    return PyFloat_CheckExact(result.ptr()) ? as_python_number(cx, result) : result;
  const auto is_new = [](PyObject* item) {
    return Py_REFCNT(item) == 1 && (PyTuple_Check(item) || is_container(borrow(item)));
  };
  if (PyTuple_CheckExact(result.ptr()) || PyList_CheckExact(result.ptr())) {
    PyObject** items = PySequence_Fast_ITEMS(result.ptr());
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(result.ptr()); ++i) {
      if (!is_new(items[i])) continue;
      Val item = py::reinterpret_steal<Val>(std::exchange(items[i], Py_NewRef(Py_None)));
      Py_SETREF(items[i], adopt(cx, std::move(item)).release().ptr());
    }
  }
  return is_container(result) ? allocate(cx, result) : result;
}

}  // namespace rushlight::frontend
