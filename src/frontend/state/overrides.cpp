#include "frontend/state/overrides.h"

#include "frontend/state/refusals.h"
#include "frontend/state/world.h"

namespace rushlight::frontend {

Cell* override_of(Context& cx, const Val& variable) {
  if (!is_lasting(cx, variable))
    refuse(cx, "this context variable is not known when compiling", "Keep it in a global or an attribute");
  Cell*& cell = cx.overrides[variable.ptr()];
  if (cell == nullptr) cell = cx.flow.make_cell({.value = py::tuple(), .birth = Cell::kBeforeCall});
  return cell;
}

void require_no_overrides(Context& cx) {
  for (const auto& [variable, cell] : cx.overrides) {
    // The prelude's own keys are plain objects.
    if (Py_TYPE(variable) == &PyBaseObject_Type) continue;
    if (PyTuple_Check(cell->value.ptr()) && py::len(cell->value) == 0) continue;
    if (!PyContextVar_CheckExact(variable)) {
      refuse(cx, "a WeakSet still has a member that was added here, where the compiled code is left",
             "Take it out first, or add it outside the compiled code");
    }
    refuse(cx, "a context variable is still set where the compiled code is left",
           "Reset it first, or set it outside the compiled code");
  }
}

}  // namespace rushlight::frontend
