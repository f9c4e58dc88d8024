#include "frontend/constructs/names.h"

#include "frontend/constructs/stores.h"
#include "frontend/constructs/variables.h"
#include "frontend/control/branches.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/raising.h"
#include "frontend/state/settle.h"
#include "frontend/state/world.h"
#include "frontend/state/world_reads.h"

namespace rushlight::frontend {
namespace {

/// The Python cell of a free variable of the outermost function. Null when it has none of that name.
Val outer_cell(const Frame& frame, const Val& name) {
  PyObject* cells = PyFunction_GET_CLOSURE(frame.outermost.ptr());
  if (cells == nullptr || frame.code->globals.contains(name.ptr())) return {};
  const Vals names = items_of_tuple(borrow(PyFunction_GET_CODE(frame.outermost.ptr())).attr("co_freevars"));
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].equal(name)) return borrow(PyTuple_GET_ITEM(cells, i));
  }
  return {};
}

Val load_global(Context& cx, const Val& name) {
  const Val globals = globals_of(cx);
  // Nobody rebinds the prelude's names, so they need no guards.
  const bool fixed = cx.frame->code->file->prelude;
  Val value = fixed ? borrow(PyDict_GetItem(globals.ptr(), name.ptr())) : read_item(cx, globals, name);
  if (!value) value = borrow(PyDict_GetItem(PyModule_GetDict(known().builtins.ptr()), name.ptr()));
  if (value && token_of(value) == nullptr) note_reached(cx, value, text_of(name));
  return value;
}

}  // namespace

Val globals_of(Context& cx) {
  Val globals = borrow(PyFunction_GET_GLOBALS(cx.frame->outermost.ptr()));
  note_globals(cx, globals);
  return globals;
}

Val load_name(Context& cx, const Val& name) {
  const auto local = cx.frame->variables.find(name.ptr());
  const bool is_local = local != cx.frame->variables.end();
  Val value;
  if (is_local) {
    value = read_variable(cx, local->second);
  } else {
    const Val cell = outer_cell(*cx.frame, name);
    value = cell ? read_cell(cx, cell, name) : load_global(cx, name);
    value = value ? settle(cx, value) : unbound();
  }
  if (token_of(value) == nullptr) return value;
  branch(cx, has_kind(cx, value, Kind::Unbound), [&] {
    if (!is_local) raise_error(cx, PyExc_NameError, "name '" + text_of(name) + "' is not defined");
    raise_error(
        cx, PyExc_UnboundLocalError,
        "cannot access local variable '" + text_of(name) + "' where it is not associated with a value");
  });
  return if_alive(cx, value);
}

void store_name(Context& cx, const Val& name, const Val& value) {
  if (const auto local = cx.frame->variables.find(name.ptr()); local != cx.frame->variables.end()) {
    return write_variable(cx, local->second, value);
  }
  const Val cell = outer_cell(*cx.frame, name);
  write_existing(cx, cell ? cell : globals_of(cx), name, value);
}

void import_names(Context& cx, const Syntax& statement) {
  const Val import = known().builtins.attr("__import__");
  const Val globals = globals_of(cx);
  for (const Syntax* alias : statement.children("names")) {
    const Val name = alias->object("name");
    const Val renamed = alias->object("asname");
    const Val value = try_natively(cx, [&]() -> Val {
      if (statement.tag == Tag::Import)
        return renamed ? py::module_::import(text_of(name).c_str()) : import(name);
      const Val from = statement.object("module");
      const Val module = import(from ? from : py::str(), globals, py::none(), py::make_tuple(name),
                                statement.object("level"));
      if (!py::hasattr(module, name))
        raise_error(cx, PyExc_ImportError, "cannot import name '" + text_of(name) + "'");
      const Val guarded = read_item(cx, attributes_of_existing(cx, module), name);
      return guarded ? guarded : module.attr(name);
    });
    const std::string bound = text_of(renamed ? renamed : name);
    if (token_of(value) == nullptr) note_reached(cx, value, bound);
    store_name(cx, intern(bound.substr(0, bound.find('.'))), value);
  }
}

}  // namespace rushlight::frontend
