#include "frontend/constructs/exception_links.h"

#include <algorithm>
#include <array>

#include "frontend/constructs/calls.h"
#include "frontend/constructs/items.h"
#include "frontend/constructs/staging.h"
#include "frontend/control/branches.h"
#include "frontend/control/emit.h"
#include "frontend/control/raising.h"
#include "frontend/state/fresh.h"
#include "frontend/state/heap.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"
#include "frontend/values/keys.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

/// What a link holds is an exception that the code has raised or caught, or None.
Site& links(Context& cx) { return cx.knowledge.site(key_of(Topic::ExceptionLinks), Kind::Object); }

void store(Context& cx, const Val& exception, const Val& name, const Val& value) {
  if (const Staged* staged = as<Staged>(exception)) {
    const Val stored = stage(cx, value, Lowering::Copy);
    cx.knowledge.grow(links(cx), links(cx).element, as<Staged>(stored)->type);
    emit_node(cx, ir::Op::SetAttr, {staged->value, as<Staged>(stored)->value}, ir::kWrites,
              named("name", text_of(name)));
  } else if (find_fresh(cx, exception) != nullptr) {
    set_builtin_item(cx, attributes_of(cx, exception), name, value);
  } else {
    refuse(cx, "this sets " + text_of(name) + " of an exception that compiled code did not make",
           "Raise a new exception");
  }
}

}  // namespace

bool is_link(const Val& object, const Val& name) {
  const auto is_named = [&](const char* link) {
    return PyUnicode_CompareWithASCIIString(name.ptr(), link) == 0;
  };
  const bool may_be_exception = as<Staged>(object) != nullptr ? kinds_of(object).is(Kind::Object)
                                                              : PyExceptionInstance_Check(object.ptr());
  return may_be_exception &&
         std::ranges::any_of(std::array{"__cause__", "__context__", "__suppress_context__", "__traceback__"},
                             is_named);
}

Val get_link(Context& cx, const Val& exception, const Val& name) {
  const std::string text = text_of(name);
  if (text == "__context__" || text == "__traceback__") {
    refuse(cx, "compiled code cannot read an exception's " + text,
           "Keep the earlier exception in a variable, or raise the new one `from` it");
  }
  Val unset = text == "__cause__" ? Val(py::none()) : py::bool_(false);
  const Staged* staged = as<Staged>(exception);
  if (staged == nullptr) {
    if (find_fresh(cx, exception) == nullptr) return unset;
    const Val fields = readable(cx, attributes_of(cx, exception));
    return fields.contains(name) ? settle(cx, fields[name]) : unset;
  }
  Abstract type = text == "__cause__" ? cx.knowledge.read(links(cx)).element : Abstract();
  type.include({kinds_of(unset)});
  for (Site* site : staged->type.sites) type.include(cx.knowledge.read(*site).fields[text]);
  // Caught at run time, it may come from any `raise`.
  if (text == "__cause__")
    type.include({Kind::Object, {&cx.knowledge.site(key_of(Topic::CaughtException), Kind::Object)}});
  return choose(
      cx, emit(cx, ir::Op::HasAttr, {staged->value}, {Kind::Bool}, ir::kReads, named("name", text)),
      [&] { return emit(cx, ir::Op::GetAttr, {staged->value}, type, ir::kReads, named("name", text)); },
      [&] { return unset; });
}

void set_link(Context& cx, const Val& exception, const Val& name, const Val& value) {
  const std::string text = text_of(name);
  if (!value) raise_error(cx, PyExc_TypeError, text + " may not be deleted");
  // No compiled code can read it, and Python gets the lines as a note.
  if (text == "__traceback__") return;
  store(cx, exception, name, value);
  if (text == "__cause__") store(cx, exception, intern("__suppress_context__"), py::bool_(true));
}

Vals owners_of_member(Context& cx, const Val& object, const Val& name) {
  const Staged* staged = as<Staged>(object);
  if (staged == nullptr || !staged->type.kinds.may_be(Kind::Object)) return {};
  const std::string text = text_of(name);
  Vals owners;
  const auto consider = [&](const Val& type) {
    const Val member = PyExceptionClass_Check(type.ptr()) ? find_in_type(type, name) : Val();
    if (member && py::hasattr(member, "__objclass__") &&
        PyType_HasFeature(as_type(member.attr("__objclass__")), Py_TPFLAGS_IMMUTABLETYPE))
      owners.push_back(member.attr("__objclass__"));
  };
  for (const Site* site : staged->type.sites) {
    if (site->fields.contains(text)) continue;
    if (site->type) consider(site->type);
    if (site != &site_of_caught(cx)) continue;
    for (PyObject* type : {PyExc_StopIteration, PyExc_AttributeError, PyExc_NameError, PyExc_OSError})
      consider(borrow(type));
  }
  return owners;
}

Val get_member(Context& cx, const Val& exception, const Val& name) {
  if (text_of(name) == "value") return call_prelude(cx, "value_of_stop", {{exception}});
  refuse(cx, "the attribute '" + text_of(name) + "' of this exception exists only in Python",
         "Read its `args`");
}

}  // namespace rushlight::frontend
