#include "frontend/constructs/calls.h"

#include "frontend/constructs/allocation.h"
#include "frontend/constructs/attributes.h"
#include "frontend/constructs/caches.h"
#include "frontend/constructs/class_attributes.h"
#include "frontend/constructs/containers.h"
#include "frontend/constructs/function_values.h"
#include "frontend/constructs/functions.h"
#include "frontend/constructs/giving_back.h"
#include "frontend/constructs/intrinsics.h"
#include "frontend/constructs/keywords.h"
#include "frontend/constructs/library_calls.h"
#include "frontend/constructs/opaque.h"
#include "frontend/constructs/staged_attributes.h"
#include "frontend/constructs/staging.h"
#include "frontend/constructs/tensor_subclasses.h"
#include "frontend/control/branches.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/emit.h"
#include "frontend/control/raising.h"
#include "frontend/state/borrowing.h"
#include "frontend/state/heap.h"
#include "frontend/state/locations.h"
#include "frontend/state/overrides.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"
#include "frontend/state/world.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

/// A `Treatment` of _frontend/callables.py, or None for the usual one.
Val treatment_of(Context& cx, const Val& callee) {
  auto& [kept, treatment] = cx.classified[callee.ptr()];
  if (!kept) {
    treatment = known().callables.attr("treatment_of")(callee);
    kept = callee;
  }
  return treatment;
}

/// Evaluates a submodule's call, and encloses its code in a block that `finish` makes a function.
Val call_module(Context& cx, const Val& module, const Val& method, const Arguments& arguments) {
  const Mark start = cx.flow.mark();
  const std::string path = path_of(cx, module);
  cx.budget.modules.insert(module.ptr());
  Val result;
  {
    const Scoped inside(cx.frame->module_path_of_callee, path);
    result = call(cx, method, arguments.with_first(module));
  }
  const bool in_place = cx.flow.region() == start.region && start.region->nodes.size() > start.nodes;
  if (!in_place || cx.frame->code == nullptr || cx.flow.jumped_past(start)) return result;
  if (is_opaque_module(cx, module)) return result;
  ir::Node* block = cx.module.arena.make_node(ir::Op::Block);
  block->location = current_location(cx);
  block->attributes = named("callee", path.empty() ? "self" : path);
  emit_node(cx, ir::Op::Exit, {}, ir::kPure)->target = block;
  cx.flow.enclose(start, block);
  cx.flow.continue_in(start.region);
  return result;
}

/// CPython may look at the code and the defaults of a function that it is given.
void guard_definition(Context& cx, const Val& value) {
  const Val function = PyMethod_Check(value.ptr()) ? borrow(PyMethod_GET_FUNCTION(value.ptr())) : value;
  if (PyFunction_Check(function.ptr())) cx.world.guards->function(function);
}

Val call_pure(Context& cx, const Val& callee, const Val& treatment, const Arguments& arguments) {
  const Val fallback = treatment.attr("target");
  const Val first = arguments.positional.empty() ? Val() : arguments.positional[0];
  if (first && needs_dispatch(first)) {
    return dispatch(cx, first, [&](const Val& one) {
      return call_pure(cx, callee, treatment, arguments.without_first().with_first(one));
    });
  }
  if (const std::string special = text_of(treatment.attr("detail")); first && !special.empty()) {
    if (const Val method = python_method(cx, first, special)) return call(cx, method, arguments);
  }
  if (all_concrete(cx, arguments)) {
    for (const Val& value : arguments.positional) guard_definition(cx, value);
    if (Val result = call_natively(cx, callee, arguments)) return settle(cx, adopt(cx, std::move(result)));
  }
  if (fallback.is_none())
    return PyType_Check(callee.ptr()) ? instantiate(cx, callee, arguments)
                                      : call_function(cx, callee, arguments);
  if (!PyUnicode_Check(fallback.ptr())) return call(cx, fallback, arguments);
  require_builtin(cx, callee, text_of(fallback), arguments);
  return call_builtin(cx, text_of(fallback), arguments);
}

Val call_setting(Context& cx, const Val& callee, const Val& treatment, const Arguments& arguments) {
  if (!arguments.keywords.empty())
    refuse(cx, "this form of " + describe(callee) + " cannot be compiled", "Pass its arguments by position");
  if (!all_concrete(cx, arguments)) {
    refuse(cx, describe(callee) + " is asked about a value that is known only at run time",
           "Ask it outside the compiled code");
  }
  // A getter that is written in Python cannot be asked on every call. Those describe the machine.
  const bool guarded = !PyFunction_Check(callee.ptr());
  Val value =
      guarded ? try_natively(cx, [&] { return read_setting(cx, callee, tuple_from(arguments.positional)); })
              : call_natively(cx, callee, arguments);
  const std::string name = text_of(treatment.attr("detail"));
  if (!name.empty()) cx.world.assumptions.insert(name + "() is " + text_of(py::repr(value)));
  return settle(cx, value);
}

Val call_by_treatment(Context& cx, const Val& callee, const Val& treatment, const Arguments& arguments) {
  if (Val result = call_with_subclasses(cx, callee, treatment, arguments)) return result;
  const std::string how = text_of(treatment.attr("how"));
  Val target = treatment.attr("target");
  const auto detail = [&] { return text_of(treatment.attr("detail")); };
  if (has_unsure_keywords(arguments) && how != "replace" && how != "generated" && how != "container") {
    return with_sure_keywords(
        cx, arguments, [&](const Arguments& sure) { return call_by_treatment(cx, callee, treatment, sure); },
        /*ordered=*/how != "function" && how != "method" && how != "constant");
  }
  if (how == "function" || how == "method") {
    return with_options(cx, arguments, [&](const Arguments& one) {
      return call_operator(cx, {text_of(target), detail(), how == "method"}, one);
    });
  }
  if (how == "constant") return target;
  if (how == "replace")
    return PyFunction_Check(target.ptr()) ? call_function(cx, target, arguments)
                                          : call(cx, target, arguments);
  if (how == "split") return call(cx, target, split_at_spread(cx, arguments));
  if (how == "intrinsic") return call_intrinsic(cx, text_of(target), arguments);
  if (how == "pure") {
    return with_options(cx, arguments,
                        [&](const Arguments& one) { return call_pure(cx, callee, treatment, one); });
  }
  if (how == "cached") return call_cached(cx, callee, target, arguments);
  if (how == "runtime") return call_builtin(cx, text_of(target), arguments);
  if (how == "setting") return call_setting(cx, callee, treatment, arguments);
  if (how == "container" && !arguments.positional.empty())
    return call_builtin_method(cx, callee, text_of(target), arguments);
  if (how == "generated" && !arguments.positional.empty()) {
    const Val& first = arguments.positional[0];
    const Val stand_in =
        known().callables.attr("stand_in")(callee, PyType_Check(first.ptr()) ? first : class_of(first));
    return call_function(cx, stand_in, arguments);
  }
  refuse(cx, text_of(target), detail());
}

Val call_staged(Context& cx, const Val& callee, const Arguments& arguments) {
  const Staged& staged = *as<Staged>(callee);
  const Val type = class_of(callee);
  if (staged.type.kinds == Kind::Object && type && as_type(type) == &PyFunction_Type) {
    return call_function(cx, open_closure(cx, staged), arguments);
  }
  if (const Val method = python_method(cx, callee, "__call__"))
    return call(cx, method, arguments.with_first(callee));
  if (!staged.type.kinds.may_be(Kind::Function))
    raise_error(cx, PyExc_TypeError, "this object is not callable");
  if (arguments.has_spread()) {
    refuse(cx, "a function that is passed at run time is given a number of arguments that is known only then",
           "Pass them as one tuple");
  }
  if (has_unsure_keywords(arguments))
    return with_sure_keywords(cx, arguments,
                              [&](const Arguments& sure) { return call_staged(cx, callee, sure); });
  require_no_overrides(cx);
  require_given_back(cx);
  Inputs inputs = {staged.value};
  std::vector<ir::Literal> keywords;
  const auto pass = [&](const Val& value) {
    const bool function = as<Closure>(value) != nullptr;
    inputs.push_back(lower(cx, function ? make_function_value(cx, value) : value, Lowering::Escape));
  };
  for (const Val& value : arguments.positional) pass(value);
  for (const auto& [name, value] : arguments.keywords) {
    pass(value);
    keywords.push_back(ir::Literal::of_str(text_of(name)));
  }
  Attributes attributes;
  if (!keywords.empty()) attributes.emplace_back("keywords", ir::Literal::of_tuple(std::move(keywords)));
  return emit(cx, ir::Op::Apply, std::move(inputs), cx.knowledge.read(cx.knowledge.outside()).element,
              ir::kAll, std::move(attributes));
}

Val call_token(Context& cx, const Val& callee, const Arguments& arguments) {
  if (as<Closure>(callee) != nullptr) return call_function(cx, callee, arguments);
  if (const StagedMethod* method = as<StagedMethod>(callee))
    return call_method(cx, settle(cx, method->receiver), method->name, arguments);
  if (const StagedType* type = as<StagedType>(callee))
    return call_prelude(cx, "construct_like", arguments.with_first(type->value));
  if (as<Staged>(callee) == nullptr) raise_error(cx, PyExc_TypeError, "this object is not callable");
  if (!needs_dispatch(callee)) return call_staged(cx, callee, arguments);
  return dispatch(cx, callee, [&](const Val& one) { return call(cx, one, arguments); });
}

}  // namespace

Val call(Context& cx, const Val& callee, const Arguments& arguments) {
  if (token_of(callee) != nullptr) return call_token(cx, callee, arguments);
  PyObject* object = callee.ptr();
  if (PyMethod_Check(object)) {
    return call(cx, borrow(PyMethod_GET_FUNCTION(object)),
                arguments.with_first(settle(cx, borrow(PyMethod_GET_SELF(object)))));
  }
  if (const Val treatment = treatment_of(cx, callee); !treatment.is_none())
    return call_by_treatment(cx, callee, treatment, arguments);
  if (PyFunction_Check(object)) return call_function(cx, callee, arguments);
  if (const Val method = python_method(cx, callee, "__call__")) {
    const bool submodule = has_type(callee, known().module) && is_lasting(cx, callee);
    return submodule ? call_module(cx, callee, method, arguments)
                     : call(cx, method, arguments.with_first(callee));
  }
  if (PyType_Check(object)) return instantiate(cx, callee, arguments);
  if (has_type(callee, known().module))
    return call_module(cx, callee, known().callables.attr("module_call")(callee), arguments);
  raise_error(cx, PyExc_TypeError, "'" + name_of_type(type_of(callee)) + "' object is not callable");
}

Val call_method(Context& cx, const Val& object, const Val& name, const Arguments& arguments) {
  return dispatch(cx, object, [&](const Val& one) {
    if (as<Staged>(one) != nullptr && !is_custom(class_of(one)))
      return call_builtin_attribute(cx, one, name, arguments);
    return call(cx, get_attribute(cx, one, name), arguments);
  });
}

Val call_method(Context& cx, const Val& object, const char* name, const Arguments& arguments) {
  return call_method(cx, object, intern(name), arguments);
}

Val call_prelude(Context& cx, const char* name, const Arguments& arguments) {
  return call(cx, known().prelude.attr(name), arguments);
}

Val call_natively(Context& cx, const Val& callee, const Arguments& arguments) {
  if (arguments.has_spread()) return {};
  if (!cx.borrowed.empty() && known().objects.attr("reads_attributes")(callee).cast<bool>()) {
    for (const Val& value : arguments.values()) require_unborrowed(cx, value);
  }
  return try_natively(cx, [&] {
    const py::dict keywords;
    for (const auto& [name, value] : arguments.keywords) {
      if (keywords.contains(name))
        raise_error(cx, PyExc_TypeError, "got multiple values for keyword argument '" + text_of(name) + "'");
      keywords[name] = value;
    }
    return checked(PyObject_Call(callee.ptr(), tuple_from(arguments.positional).ptr(), keywords.ptr()));
  });
}

Val instantiate(Context& cx, const Val& type, const Arguments& arguments) {
  const Val object = call(cx, get_attribute(cx, type, intern("__new__")), arguments.with_first(type));
  dispatch(cx, object, [&](const Val& one) {
    const Val made = class_of(one);
    if (!made || !derives(made, type)) return Val();
    const Val initialize = read_class_attribute(cx, made, intern("__init__"));
    call(cx, bind_descriptor(cx, initialize, one, made), arguments);
    return Val();
  });
  return if_alive(cx, object);
}

Val call_restated(Context& cx, const char* module, const std::string& name, const Arguments& arguments) {
  return call(cx, restated(module, name.c_str()), arguments);
}

}  // namespace rushlight::frontend
