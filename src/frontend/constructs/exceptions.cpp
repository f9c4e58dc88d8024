#include "frontend/constructs/exceptions.h"

#include <algorithm>

#include "frontend/constructs/calls.h"
#include "frontend/constructs/exception_links.h"
#include "frontend/constructs/expressions.h"
#include "frontend/constructs/names.h"
#include "frontend/constructs/operators.h"
#include "frontend/constructs/statements.h"
#include "frontend/constructs/type_tests.h"
#include "frontend/constructs/variables.h"
#include "frontend/control/branches.h"
#include "frontend/control/catching.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/lifetimes.h"
#include "frontend/control/raising.h"
#include "frontend/state/fresh.h"
#include "frontend/state/refusals.h"
#include "frontend/state/roots.h"
#include "frontend/state/world.h"

namespace rushlight::frontend {
namespace {

void handle_from(Context& cx, const Nodes& handlers, size_t i, const Val& exception) {
  if (i == handlers.size()) return raise_value(cx, exception);
  const Syntax& handler = *handlers[i];
  const Syntax* classes = handler.child("type");
  const Val matches =
      classes != nullptr ? is_instance(cx, exception, evaluate(cx, *classes)) : py::bool_(true);
  branch(
      cx, matches,
      [&] {
        const Val name = handler.object("name");
        if (name) store_name(cx, name, exception);
        execute(cx, handler.children("body"));
        if (name && cx.flow.alive()) store_name(cx, name, unbound());
      },
      [&] { handle_from(cx, handlers, i + 1, exception); });
}

void execute_handlers(Context& cx, const Syntax& statement) {
  const Nodes& handlers = statement.children("handlers");
  const Step body = [&] { execute(cx, statement.children("body")); };
  const Step otherwise = [&] { execute(cx, statement.children("orelse")); };
  if (handlers.empty()) return body();
  if (resumes_in(*cx.frame, statement.children("orelse"))) return otherwise();
  protect(cx, body, [&](const Val& exception) { handle_from(cx, handlers, 0, exception); }, otherwise, {});
}

/// Null when no handler is running.
Val exception_being_handled(Context& cx) {
  for (const Frame* frame = cx.frame; frame != nullptr; frame = frame->caller) {
    if (frame->handling) return frame->handling;
  }
  return {};
}

void execute_items(Context& cx, const Syntax& statement, size_t i) {
  const Nodes& items = statement.children("items");
  if (i == items.size()) return execute(cx, statement.children("body"));
  const Mark start = cx.flow.mark();
  Cell* held = hidden_cell(cx, statement, static_cast<int>(i));
  Val entered;
  if (cx.frame->resuming < 0) {
    const RootScope scope(cx);
    cx.flow.write(held, evaluate(cx, *items[i]->child("context_expr")));
    entered = call_method(cx, held->value, "__enter__", {});
  }
  const RootScope scope(cx);
  const Val manager = hold(cx, read_variable(cx, held));
  const Step leave = [&] {
    finalize_garbage(cx);
    call_method(cx, manager, "__exit__", {{py::none(), py::none(), py::none()}});
  };
  const Step body = [&] {
    if (const Syntax* target = items[i]->child("optional_vars"); target != nullptr && entered) {
      const RootScope assigning(cx);
      assign(cx, *target, hold(cx, entered));
    }
    execute_items(cx, statement, i + 1);
  };
  protect(
      cx, [&] { managed_by(cx, manager, body); },
      [&](const Val& exception) {
        const Val traceback = known().prelude.attr("TRACEBACK");
        note_reached(cx, traceback, "traceback");
        const Val swallowed =
            call_method(cx, manager, "__exit__", {{type_of_value(cx, exception), exception, traceback}});
        branch(cx, truth(cx, swallowed), {}, [&] { raise_value(cx, exception); });
      },
      leave, leave);
  if (!cx.frame->suspends) forget_managed(cx, manager, start);
}

/// Records in an exception why it was raised.
void chain_exception(Context& cx, const Val& exception, const Val& cause) {
  if (cause) {
    const Val given = PyExceptionClass_Check(cause.ptr()) ? call(cx, cause, {}) : cause;
    set_link(cx, exception, intern("__cause__"), given);
  }
  if (find_fresh(cx, exception) == nullptr) return;
  const Val context = exception_being_handled(cx);
  if (context && !context.is(exception)) set_link(cx, exception, intern("__context__"), context);
}

}  // namespace

void execute_raise(Context& cx, const Syntax& statement) {
  if (statement.child("exc") == nullptr) {
    if (const Val exception = exception_being_handled(cx)) return raise_value(cx, exception);
    raise_error(cx, PyExc_RuntimeError, "No active exception to reraise");
  }
  const Val raised = evaluate(cx, *statement.child("exc"));
  const Syntax* from = statement.child("cause");
  const Val cause = from != nullptr ? evaluate(cx, *from) : Val();
  dispatch(cx, raised, [&](const Val& one) {
    const Val exception = PyExceptionClass_Check(one.ptr()) ? call(cx, one, {}) : one;
    branch(
        cx, is_instance(cx, exception, borrow(PyExc_BaseException)),
        [&] {
          chain_exception(cx, exception, cause);
          raise_value(cx, exception);
        },
        [&] { raise_error(cx, PyExc_TypeError, "exceptions must derive from BaseException"); });
    return Val();
  });
}

void execute_assert(Context& cx, const Syntax& statement) {
  if (!known().builtins.attr("__debug__").cast<bool>()) return;
  branch(cx, evaluate_condition(cx, *statement.child("test")), {}, [&] {
    Arguments message;
    if (const Syntax* given = statement.child("msg")) message.positional.push_back(evaluate(cx, *given));
    raise_value(cx, call(cx, borrow(PyExc_AssertionError), message));
  });
}

void execute_try(Context& cx, const Syntax& statement) {
  const Nodes& cleanup = statement.children("finalbody");
  const auto yields = [](const Syntax* node) { return node->yields(); };
  if (std::ranges::any_of(cleanup, yields) || std::ranges::any_of(statement.children("handlers"), yields)) {
    refuse(cx, "a `yield` stands in an `except` or `finally` clause",
           "Set a flag there, and yield after the `try`");
  }
  if (cleanup.empty()) return execute_handlers(cx, statement);
  const Step leave = [&] { execute(cx, cleanup); };
  protect(
      cx, [&] { execute_handlers(cx, statement); },
      [&](const Val& exception) {
        leave();
        if (cx.flow.alive()) raise_value(cx, exception);
      },
      leave, leave);
}

void execute_with(Context& cx, const Syntax& statement) { execute_items(cx, statement, 0); }

}  // namespace rushlight::frontend
