#include "frontend/constructs/consumers.h"

#include <algorithm>

#include "frontend/constructs/calls.h"
#include "frontend/constructs/class_attributes.h"
#include "frontend/constructs/containers.h"
#include "frontend/constructs/iteration.h"
#include "frontend/constructs/walks.h"
#include "frontend/control/branches.h"
#include "frontend/control/dispatch.h"
#include "frontend/values/kinds.h"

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
  const auto [receiver, source] = arguments.leading<2>();
  const auto lazy = [&](const Val& value) {
    if (is_spread(value)) return kinds_of(receiver) == Kind::Set;
    return is_lazy(cx, value) && !real_view_class(class_of(value));
  };
  if (!arguments.keywords.empty() || std::none_of(values.begin() + 1, values.end(), lazy)) return {};
  if (name == "extend" || name == "extendleft") {
    // A list that extends itself is read first, whatever its class.
    if (values.size() != 2 || source.is(receiver)) return {};
    // A run-time receiver that lacks the method raises before any item is taken.
    if (as<Staged>(receiver) != nullptr && !class_of(receiver))
      call_list_method(cx, receiver, name, py::tuple());
    for_each(cx, source, [&](const Val& item) {
      call_list_method(cx, receiver, name == "extend" ? "append" : "appendleft", item);
    });
    return if_alive(cx, py::none());
  }
  if (kinds_of(receiver) != Kind::Set) return {};
  return call_restated(cx, "sets", name, arguments);
}

}  // namespace rushlight::frontend
