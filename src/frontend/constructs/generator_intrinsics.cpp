#include "frontend/constructs/generator_intrinsics.h"

#include <functional>

#include "frontend/constructs/generators.h"
#include "frontend/constructs/iteration.h"
#include "frontend/constructs/operators.h"
#include "frontend/control/branches.h"
#include "frontend/control/raising.h"
#include "frontend/state/refusals.h"
#include "frontend/values/choices.h"

namespace rushlight::frontend {
namespace {

/// Gives the result of `step`, or where that jumps to its label the default, which is to raise StopIteration.
Val step_iterator(Context& cx, const std::function<Val(Label&)>& step, const Val& fallback) {
  return if_alive(cx, with_label(cx, [&](Label& found) {
                    with_label(cx, [&](Label& exhausted) { cx.flow.jump(found, step(exhausted)); });
                    if_alive(cx, {});
                    if (fallback) return cx.flow.jump(found, fallback);
                    raise_value(cx, borrow(PyExc_StopIteration)());
                  }));
}

/// `next(item for ... if ...)` is a loop that is left at its first item, and needs no way to go on.
Val first_item(Context& cx, const Generator& generator, Label& exhausted) {
  return if_alive(cx, with_label(cx, [&](Label& found) {
                    run_in_place(cx, generator, [&](const Val& item) { cx.flow.jump(found, item); });
                    if (cx.flow.alive()) cx.flow.jump(exhausted);
                  }));
}

Generator& generator_in(Context& cx, const Val& value) {
  Generator* generator = as<Generator>(value);
  if (generator == nullptr) {
    refuse(cx, "this uses a generator that was made outside the compiled code",
           "Make it inside, or keep its items in a list");
  }
  return *generator;
}

Val next(Context& cx, const Val& iterator, const Optional& fallback) {
  const Generator* generator = as<Generator>(iterator);
  const bool searches =
      generator != nullptr && generator->frame->code->comprehension && can_run_in_place(cx, *generator);
  const auto step = [&](Label& exhausted) {
    return searches ? first_item(cx, *generator, exhausted) : next_item(cx, iterator, exhausted);
  };
  return step_iterator(cx, step, fallback);
}

Val send(Context& cx, const Val& iterator, const Val& value) {
  const Generator& generator = generator_in(cx, iterator);
  if (value.is_none()) return next(cx, iterator, {});
  const Computation sent = [&] { return value; };
  return step_iterator(cx, [&](Label& finished) { return resume(cx, generator, finished, sent); }, {});
}

/// Raises the exception at the generator's yield, and gives what it yields next, or else `fallback`.
/// With `passes_stop_on`, a StopIteration comes out as it is.
Val throw_at_yield(Context& cx, const Val& iterator, const Val& exception, const Val& fallback,
                   const Optional& passes_stop_on) {
  Generator& generator = generator_in(cx, iterator);
  const Scoped stop(generator.stop, passes_stop_on ? Generator::Stop::PassesOn : generator.stop);
  return step_iterator(
      cx, [&](Label& finished) { return throw_into(cx, generator, finished, exception); }, fallback);
}

Val has_started(Context& cx, const Val& iterator) {
  return compare(cx, ir::Op::Ne, position_of(cx, generator_in(cx, iterator)),
                 py::int_(Generator::kNotStarted));
}

/// Has a generator stand for a built-in iterator of this class.
Val passing_as(Context& cx, const Val& type, const Val& iterator, const Optional& restarts) {
  Generator& generator = generator_in(cx, iterator);
  generator.builtin_class = type;
  generator.stop = Generator::Stop::EndsIt;
  generator.restarts = restarts.ptr() == Py_True;
  return iterator;
}

bool is_generator(Context& /*cx*/, const Val& value) { return as<Generator>(value) != nullptr; }

Val stepped(Context& cx, const Val& iterator) {
  for (const Val& option : options_of(iterator)) {
    if (const Generator* generator = as<Generator>(option)) forbid_running_in_place(cx, *generator);
  }
  return iterator;
}

bool is_stepped(Context& cx) { return cx.frame->suspends; }

}  // namespace

std::span<const Intrinsic> generator_intrinsics() {
  static const Intrinsic table[] = {
      {"next", next},
      {"send", send},
      {"throw_at_yield", throw_at_yield},
      {"has_started", has_started},
      {"passing_as", passing_as},
      {"is_generator", is_generator},
      {"stepped", stepped},
      {"is_stepped", is_stepped},
  };
  return table;
}

}  // namespace rushlight::frontend
