#include "frontend/consumers.h"

#include <algorithm>

#include "frontend/attributes.h"
#include "frontend/calls.h"
#include "frontend/containers.h"
#include "frontend/lower.h"
#include "frontend/types.h"
#include "frontend/walks.h"

namespace rushlight::frontend {

bool is_lazy(Context& cx, const Val& iterable) {
  if (as<Generator>(iterable) != nullptr || needs_dispatch(iterable)) return true;
  return python_method(cx, iterable, "__iter__") ||
         (kinds_of(iterable) == Kind::Object && python_method(cx, iterable, "__getitem__"));
}

Val call_list_method(Context& cx, const Val& list, const std::string& name, const Val& argument) {
  const Val owner = has_type(list, known().deque) ? known().deque : borrow(&PyList_Type);
  return call_builtin_method(cx, find_in_type(owner, intern(name)), name, {{list, argument}});
}

Val consume_in_turn(Context& cx, const std::string& name, const Arguments& arguments) {
  const Vals& values = arguments.positional;
  const auto lazy = [&](const Val& value) {
    if (as<Spread>(value) != nullptr) return kinds_of(values[0]) == Kind::Set;
    return is_lazy(cx, value) && !real_view_class(class_of(value));
  };
  if (!arguments.keywords.empty() || std::none_of(values.begin() + 1, values.end(), lazy)) return {};
  if (name == "extend" || name == "extendleft") {
    // A list that extends itself is read first, whatever its class.
    if (values.size() != 2 || values[1].is(values[0])) return {};
    // A run-time receiver that lacks the method raises before any item is taken.
    if (as<Staged>(values[0]) != nullptr && !class_of(values[0]))
      call_list_method(cx, values[0], name, py::tuple());
    for_each(cx, values[1], [&](const Val& item) {
      call_list_method(cx, values[0], name == "extend" ? "append" : "appendleft", item);
    });
    return if_alive(cx, py::none());
  }
  if (kinds_of(values[0]) != Kind::Set) return {};
  return call(cx, known().prelude.attr("sets").attr(name.c_str()), arguments);
}

}  // namespace rushlight::frontend
