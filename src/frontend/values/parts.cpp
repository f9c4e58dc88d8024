#include "frontend/values/parts.h"

#include <utility>

#include "frontend/values/choices.h"

namespace rushlight::frontend {

Val components_of(const Val& value) {
  PyObject* object = value.ptr();
  if (PyTuple_CheckExact(object)) return value;
  if (PyTuple_Check(object)) return tuple_from(items_of_tuple(value));
  if (PyMethod_Check(object)) return tuple_from({borrow(PyMethod_GET_SELF(object))});
  if (const Range* range = as<Range>(value)) return tuple_from({range->start, range->stop, range->step});
  if (!PyRange_Check(object) && !PySlice_Check(object)) return {};
  return tuple_from(start_stop_step(value));
}

Val map_parts(const Val& value, const std::function<Val(const Val&)>& change) {
  const Staged* choice = as_choice(value);
  const Val components = components_of(value);
  if (choice == nullptr && !components) return value;
  Vals parts = choice != nullptr ? options_of(value) : items_of_tuple(components);
  bool changed = false;
  for (Val& part : parts) {
    const Val next = change(part);
    changed |= !std::exchange(part, next).is(next);
  }
  if (!changed) return value;
  if (choice == nullptr) return with_components(value, parts);
  Staged::Options options = choice->options;
  for (size_t i = 0; i < parts.size(); ++i) options[i].value = parts[i];
  return make_choice(choice->value, std::move(options));
}

Val with_components(const Val& model, const Vals& components) {
  PyObject* object = model.ptr();
  if (PyTuple_Check(object)) return tuple_from(components, type_of(model));
  if (PyMethod_Check(object)) {
    const auto [self] = unpacked<1>(components);
    return checked(PyMethod_New(PyMethod_GET_FUNCTION(object), self.ptr()));
  }
  const auto [start, stop, step] = unpacked<3>(components);
  if (PySlice_Check(object)) return checked(PySlice_New(start.ptr(), stop.ptr(), step.ptr()));
  return make_range(start, stop, step);
}

}  // namespace rushlight::frontend
