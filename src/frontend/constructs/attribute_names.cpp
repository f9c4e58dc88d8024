#include "frontend/constructs/attribute_names.h"

#include <functional>

#include "frontend/constructs/operators.h"
#include "frontend/control/branches.h"
#include "frontend/control/raising.h"
#include "frontend/state/refusals.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {

Val with_name(Context& cx, const Val& object, const Val& name, const Consumer& consume) {
  if (PyUnicode_Check(name.ptr())) return consume(intern(text_of(name)));
  if (!kinds_of(name).may_be(Kind::Str | Kind::Object))
    raise_error(cx, PyExc_TypeError, "attribute name must be string");
  ++cx.dispatches;
  const Val owner = token_of(object) == nullptr ? object : class_of(object);
  py::set words;
  for (const std::string& word : cx.words) words.add(py::bytes(word));
  Vals choices;
  if (owner) {
    const auto [likely, left_out] = unpacked<2>(known().objects.attr("attribute_names")(owner, words));
    choices = items_of_tuple(likely);
    cx.world.guards->names_left_out(left_out);
  }
  const std::function<Val(size_t)> from = [&](size_t i) -> Val {
    if (i == choices.size()) {
      refuse(cx,
             "the name of this attribute is known only at run time, and is none that was seen when compiling",
             "Keep the choices in a dict or a ModuleDict");
    }
    return choose(
        cx, compare(cx, ir::Op::Eq, name, choices[i]), [&] { return consume(intern(text_of(choices[i]))); },
        [&] { return from(i + 1); });
  };
  return from(0);
}

}  // namespace rushlight::frontend
