#include "frontend/state/numpy_numbers.h"

#include <string_view>

#include "frontend/values/keys.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

uint64_t number_key(const Val& value) { return key_of(Topic::NumpyNumber, value.ptr()); }

}  // namespace

Val with_numpy_flag(const Staged& number, bool as_numpy) {
  Abstract type = number.type;
  type.may_be_numpy = as_numpy;
  return make_staged(number.value, std::move(type));
}

bool is_staged_numpy_number(const Val& value) {
  const Staged* staged = as<Staged>(value);
  return staged != nullptr && staged->type.may_be_numpy;
}

Val numpy_class(Context& cx, const Val& value) {
  if (PyFloat_CheckExact(value.ptr()) || is_staged_numpy_number(value)) {
    const Site* mark = cx.knowledge.find_site(number_key(value));
    return mark != nullptr ? mark->type : Val();
  }
  const bool from_numpy = std::string_view(Py_TYPE(value.ptr())->tp_name).starts_with("numpy.");
  return from_numpy && restated("numpy_operators", "CLASSES").contains(type_of(value)) ? type_of(value)
                                                                                       : Val();
}

Val as_numpy_number(Context& cx, const Val& number, const Val& type) {
  const Staged* staged = as<Staged>(number);
  if (staged == nullptr && !derives(type, type_for(Kind::Float))) return type(number);
  Val marked = staged != nullptr ? with_numpy_flag(*staged, true) : py::float_(number.cast<double>());
  cx.knowledge.keep(marked);
  cx.knowledge.site(number_key(marked), {}, type);
  return marked;
}

Val as_python_number(Context& cx, const Val& value) {
  if (is_staged_numpy_number(value)) return with_numpy_flag(*as<Staged>(value), false);
  const Val type = numpy_class(cx, value);
  return type ? type(value).attr("item")() : value;
}

bool may_be_numpy_number(Context& cx, const Val& value) {
  return is_staged_numpy_number(value) || numpy_class(cx, value);
}

}  // namespace rushlight::frontend
