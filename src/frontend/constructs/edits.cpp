#include "frontend/constructs/edits.h"

#include "frontend/control/raising.h"
#include "frontend/state/heap.h"
#include "frontend/state/revisions.h"

namespace rushlight::frontend {

Val edit_container(Context& cx, const Val& method, const Arguments& arguments, Edit edit) {
  Cell* content = writable(cx, arguments.positional[0]);
  if (edit.reshapes) ++content->reshapes;
  const Val positional = tuple_from(arguments.positional);
  const py::dict keywords;
  for (const auto& [name, value] : arguments.keywords) keywords[name] = value;
  return try_natively(cx, [&] {
    Val result;
    try {
      result = checked(PyObject_Call(method.ptr(), positional.ptr(), keywords.ptr()));
    } catch (const py::error_already_set&) {
      cx.flow.commit(content);
      throw;
    }
    if (edit.repeatable && arguments.keywords.empty()) {
      cx.flow.write(content, revised(*content, method, positional));
    } else {
      cx.flow.commit(content);
    }
    return result;
  });
}

}  // namespace rushlight::frontend
