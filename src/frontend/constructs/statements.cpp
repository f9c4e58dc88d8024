#include "frontend/constructs/statements.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "frontend/constructs/attributes.h"
#include "frontend/constructs/calls.h"
#include "frontend/constructs/exceptions.h"
#include "frontend/constructs/expressions.h"
#include "frontend/constructs/generators.h"
#include "frontend/constructs/items.h"
#include "frontend/constructs/iteration.h"
#include "frontend/constructs/names.h"
#include "frontend/constructs/operators.h"
#include "frontend/constructs/patterns.h"
#include "frontend/constructs/variables.h"
#include "frontend/control/branches.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/lifetimes.h"
#include "frontend/control/spending.h"
#include "frontend/control/unrolling.h"
#include "frontend/state/promotion.h"
#include "frontend/state/refusals.h"
#include "frontend/state/retreat.h"
#include "frontend/state/roots.h"

namespace rushlight::frontend {
namespace {

/// The hidden cells of a `for`, which are those of its Cursor.
constexpr int kSourceOfLoop = 0, kIndexOfLoop = 1;

/// Evaluates the right side of a statement, which may be a `yield`. Null when the frame has left.
Val evaluate_or_yield(Context& cx, const Syntax& expression) {
  if (expression.tag != Tag::Yield) return evaluate(cx, expression);
  Frame& frame = *cx.frame;
  const Syntax* value = expression.child("value");
  if (std::exchange(frame.resuming, Frame::kNotResuming) >= 0) {
    if (!frame.on_resume) return py::none();
    if (expression.class_name == "YieldFrom" && !frame.closing && !frame.code->file->prelude)
      refuse(cx, "a value or an exception is sent through `yield from`", "Send it to the inner generator");
    return frame.on_resume();
  }
  frame.on_yield(value != nullptr ? evaluate(cx, *value) : py::none(), expression.end_yield - 1);
  return cx.flow.alive() ? py::none() : Val();
}

void execute_assignment(Context& cx, const Syntax& statement) {
  const Syntax* right = statement.child("value");
  const Val value = right != nullptr ? evaluate_or_yield(cx, *right) : Val();
  if (!value) return;
  for (const Syntax* target : statement.children(statement.tag == Tag::Assign ? "targets" : "target"))
    assign(cx, *target, value);
}

void execute_augmented(Context& cx, const Syntax& statement) {
  const Syntax& target = *statement.child("target");
  const auto update = [&](const Val& old) {
    return binary(cx, operation_for(statement.child("op")->tag), old, evaluate(cx, *statement.child("value")),
                  true);
  };
  if (target.tag == Tag::Name) return store_name(cx, target.object("id"), update(evaluate(cx, target)));
  const Val object = evaluate(cx, *target.child("value"));
  if (target.tag == Tag::Attribute) {
    return set_attribute(cx, object, target.object("attr"),
                         update(get_attribute(cx, object, target.object("attr"))));
  }
  const Val index = evaluate(cx, *target.child("slice"));
  set_item(cx, object, index, update(get_item(cx, object, index)));
}

void execute_deletion(Context& cx, const Syntax& target) {
  if (target.tag == Tag::Tuple || target.tag == Tag::List) {
    for (const Syntax* part : target.children("elts")) execute_deletion(cx, *part);
  } else if (target.tag == Tag::Name) {
    load_name(cx, target.object("id"));
    store_name(cx, target.object("id"), unbound());
  } else {
    assign(cx, target, {});
  }
}

void execute_if(Context& cx, const Syntax& statement) {
  const Nodes& body = statement.children("body");
  const Val condition = cx.frame->resuming >= 0 ? py::bool_(resumes_in(*cx.frame, body))
                                                : evaluate_condition(cx, *statement.child("test"));
  branch(cx, condition, [&] { execute(cx, body); }, [&] { execute(cx, statement.children("orelse")); });
}

/// `repeat` runs the loop itself, given a function that evaluates its body once. `iterator` is what
/// a suspended loop has kept.
void execute_loop(Context& cx, const Syntax& statement, const std::function<void(const Step&)>& repeat,
                  const Cell* iterator = nullptr) {
  Frame& frame = *cx.frame;
  const Nodes& body = statement.children("body");
  const Nodes& otherwise = statement.children("orelse");
  if (resumes_in(frame, otherwise)) return execute(cx, otherwise);
  with_label(cx, [&](Label& broken) {
    const Step run_body = [&] {
      with_label(cx, [&](Label& continued) {
        const Scoped targets(frame.targets, {frame.targets.on_return, &broken, &continued});
        execute(cx, body);
      });
    };
    if (frame.resuming >= 0) {
      const RootScope scope(cx);
      cx.lifetimes.roots.push_back({.cell = iterator});
      run_body();
    }
    if (cx.flow.alive()) repeat(run_body);
    execute(cx, otherwise);
  });
}

void execute_while(Context& cx, const Syntax& statement) {
  execute_loop(cx, statement, [&](const Step& body) {
    bool unrolling = true;
    while_loop(cx, [&, outside = cx.repeating](Label& done) {
      unrolling = unrolling && cx.repeating == outside;
      branch(cx, evaluate_condition(cx, *statement.child("test")), {}, [&] { cx.flow.jump(done); });
      // A test that is left to the run time ends the unrolling, which takes this turn back.
      if (cx.flow.alive() && !(unrolling && !done.edges.empty())) body();
    });
  });
}

/// Whether all that a loop does is to yield each item on.
bool only_yields_on(const Syntax& loop) {
  const Nodes& body = loop.children("body");
  const Syntax* yield = body.size() == 1 && body[0]->tag == Tag::Expr ? body[0]->child("value") : nullptr;
  const Syntax* item = yield != nullptr && yield->tag == Tag::Yield ? yield->child("value") : nullptr;
  const Syntax& target = *loop.child("target");
  return item != nullptr && item->tag == Tag::Name && target.tag == Tag::Name &&
         item->object("id").is(target.object("id"));
}

/// The prelude never rebinds the name of an iterator that it loops over, so a suspended loop need keep
/// nothing.
bool loops_over_named_iterator(Context& cx, const Syntax& statement, bool resumed) {
  const Syntax& iterable = *statement.child("iter");
  if (!cx.frame->code->file->prelude || iterable.tag != Tag::Name) return false;
  // It began so if it kept no cursor, though merges may since have widened the name's type.
  if (resumed && read_variable(cx, hidden_cell(cx, statement, kSourceOfLoop)).is(unbound())) return true;
  return is_iterator(cx, load_name(cx, iterable.object("id")));
}

void execute_for(Context& cx, const Syntax& statement) {
  Frame& frame = *cx.frame;
  const bool resumed = frame.resuming >= 0;
  const bool is_yield_from = statement.class_name == "YieldFrom" && !frame.code->file->prelude;
  if (resumed && is_yield_from && frame.closing) {
    const Scoped running(frame.resuming, Frame::kNotResuming);
    const Val source = read_variable(cx, hidden_cell(cx, statement, kSourceOfLoop));
    if (is_iterator(cx, source)) call_prelude(cx, "close_delegate", {{source}});
  }
  const bool suspends = frame.suspends && statement.yields();
  const auto loop = [&](const Step& body) {
    const RootScope scope(cx);
    const ItemStep turn = [&](const Val& item) {
      {
        const RootScope assigning(cx);
        assign(cx, *statement.child("target"), hold(cx, item));
      }
      body();
    };
    if (suspends && loops_over_named_iterator(cx, statement, resumed)) {
      const Cursor cursor{cx.flow.make_cell({.value = evaluate(cx, *statement.child("iter"))}),
                          cx.flow.make_cell({.value = py::none()})};
      return run_cursor(cx, cursor, turn);
    }
    const Val iterable = resumed ? Val() : evaluate(cx, *statement.child("iter"));
    if (iterable && is_yield_from) note_delegation(cx, iterable);
    if (!suspends) return for_each(cx, iterable, turn, only_yields_on(statement) ? frame.sink : nullptr);
    const Cursor cursor{hidden_cell(cx, statement, kSourceOfLoop), hidden_cell(cx, statement, kIndexOfLoop)};
    if (!resumed) open_cursor(cx, cursor, iterable);
    run_cursor(cx, cursor, turn);
  };
  execute_loop(cx, statement, loop, resumed ? hidden_cell(cx, statement, kSourceOfLoop) : nullptr);
}

void execute_definition(Context& cx, const Syntax& statement) {
  Vals decorators;
  for (const Syntax* decorator : statement.children("decorator_list"))
    decorators.push_back(evaluate(cx, *decorator));
  Val function = make_nested_function(cx, statement);
  for (size_t i = decorators.size(); i-- > 0;) function = call(cx, decorators[i], {{function}});
  store_name(cx, statement.object("name"), function);
}

/// Such a class cannot be used, but a path that never names it has no need of it.
void execute_class(Context& cx, const Syntax& statement) {
  Pending token;
  token.local_class = true;
  const Val unusable = wrap(std::move(token));
  if (!statement.object("inert").cast<bool>()) need_at_run_time(cx, unusable);
  store_name(cx, statement.object("name"), unusable);
}

void execute_statement(Context& cx, const Syntax& statement) {
  switch (statement.tag) {
    case Tag::Expr:
      evaluate_or_yield(cx, *statement.child("value"));
      return;
    case Tag::Assign:
    case Tag::AnnAssign:
      return execute_assignment(cx, statement);
    case Tag::AugAssign:
      return execute_augmented(cx, statement);
    case Tag::Delete:
      for (const Syntax* target : statement.children("targets")) execute_deletion(cx, *target);
      return;
    case Tag::Return: {
      const Syntax* value = statement.child("value");
      const Val result = value != nullptr ? evaluate(cx, *value) : py::none();
      if (cx.frame->suspends) {
        branch(cx, has_kind(cx, result, Kind::None), {}, [&] {
          refuse(cx, "a generator that is advanced step by step returns a value", "Yield the value instead");
        });
        if_alive(cx, {});
      }
      return cx.flow.jump(*cx.frame->targets.on_return, result);
    }
    case Tag::Break:
      return cx.flow.jump(*cx.frame->targets.on_break);
    case Tag::Continue:
      return cx.flow.jump(*cx.frame->targets.on_continue);
    case Tag::If:
      return execute_if(cx, statement);
    case Tag::While:
      return execute_while(cx, statement);
    case Tag::For:
      return execute_for(cx, statement);
    case Tag::Match:
      return execute_match(cx, statement);
    case Tag::Raise:
      return execute_raise(cx, statement);
    case Tag::Assert:
      return execute_assert(cx, statement);
    case Tag::Try:
      return execute_try(cx, statement);
    case Tag::With:
      return execute_with(cx, statement);
    case Tag::FunctionDef:
      return execute_definition(cx, statement);
    case Tag::ClassDef:
      return execute_class(cx, statement);
    case Tag::Import:
    case Tag::ImportFrom:
      return import_names(cx, statement);
    case Tag::Pass:
    case Tag::Global:
    case Tag::Nonlocal:
      return;
    default:
      refuse(cx, "Python's `" + statement.class_name + "` statement cannot be compiled",
             "Move it out of the compiled code");
  }
}

/// One pass learns of every container of the state that the program changes, and not only of the first.
void execute_until_settled(Context& cx, const Syntax& statement) {
  const Mark start = cx.flow.mark();
  for (const int resuming = cx.frame->resuming;; cx.frame->resuming = resuming) {
    try {
      const RootScope scope(cx);
      return execute_statement(cx, statement);
    } catch (const Restart& restart) {
      if (!restart.can_wait) throw;
    } catch (const py::error_already_set& error) {
      if (!error.matches(leak_error())) throw;
      cx.flow.roll_back(start);
      refuse(cx, "this needs Python to look at a value that is known only at run time",
             "Do it outside the compiled code");
    }
    cx.knowledge.make_stale();
    cx.flow.roll_back(start);
  }
}

}  // namespace

void execute(Context& cx, const Nodes& statements) {
  // Part of a generator's state is not in the journal, so it cannot go back.
  const bool can_go_back = cx.frame->code->yield_count == 0;
  std::vector<Checkpoint> checkpoints;
  for (size_t next = 0; next < statements.size() && cx.flow.alive();) {
    const Syntax* statement = statements[next++];
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    if (cx.frame->resuming >= 0 && !statement->holds_yield(cx.frame->resuming)) continue;
    if (can_go_back) checkpoints.push_back(make_checkpoint(cx));
    try {
      const Scoped at(cx.frame->node, statement);
      if (cx.frame->resuming < 0) finalize_garbage(cx);
      within_budget(cx, [&] { execute_until_settled(cx, *statement); });
      finalize_garbage(cx);
    } catch (const Retreat& retreat) {
      std::erase_if(checkpoints, [&](const Checkpoint& one) { return one.mark.time >= retreat.birth; });
      if (checkpoints.empty()) throw;
      go_back(cx, checkpoints.back());
      checkpoints.pop_back();
      next = checkpoints.size();
    }
  }
}

void assign(Context& cx, const Syntax& target, const Val& value) {
  if (target.tag == Tag::Name) return store_name(cx, target.object("id"), value);
  const Scoped at(cx.frame->node, &target);
  if (target.tag == Tag::Attribute || target.tag == Tag::Subscript) {
    const Val object = evaluate(cx, *target.child("value"));
    if (target.tag == Tag::Attribute) {
      set_attribute(cx, object, target.object("attr"), value);
    } else {
      set_item(cx, object, evaluate(cx, *target.child("slice")), value);
    }
    if_alive(cx, {});
    return;
  }
  const Nodes& parts = target.children("elts");
  const auto star = std::ranges::find(parts, Tag::Starred, &Syntax::tag);
  const Vals items =
      unpack(cx, value, parts.size(), star == parts.end() ? kNoStar : static_cast<int>(star - parts.begin()));
  for (const Val& item : items) hold(cx, item);
  for (size_t i = 0; i < parts.size(); ++i) {
    assign(cx, parts[i]->tag == Tag::Starred ? *parts[i]->child("value") : *parts[i], if_alive(cx, items[i]));
  }
}

bool resumes_in(const Frame& frame, const Nodes& statements) {
  return std::ranges::any_of(statements,
                             [&](const Syntax* statement) { return statement->holds_yield(frame.resuming); });
}

Cell* hidden_cell(Context& cx, const Syntax& statement, int number) {
  Frame& frame = *cx.frame;
  if (!frame.suspends) return cx.flow.make_cell({});
  Cell*& cell = frame.hidden[{&statement, number}];
  if (cell == nullptr) cell = cx.flow.make_cell({.birth = frame.birth});
  return cell;
}

}  // namespace rushlight::frontend
