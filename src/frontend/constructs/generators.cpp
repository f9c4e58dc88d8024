#include "frontend/constructs/generators.h"

#include "frontend/constructs/functions.h"
#include "frontend/constructs/operators.h"
#include "frontend/constructs/variables.h"
#include "frontend/control/branches.h"
#include "frontend/control/lifetimes.h"
#include "frontend/control/raising.h"
#include "frontend/state/roots.h"
#include "frontend/values/keys.h"

namespace rushlight::frontend {
namespace {

using Stop = Generator::Stop;

/// Where it stands while it runs, and so wherever a `return` or an exception leaves it.
Val position_when_left(const Generator& generator) {
  return py::int_(generator.restarts ? Generator::kNotStarted : Generator::kFinished);
}

/// Its `runtime` says that the generator can stand at this yield, as far as the passes have seen.
Site& site_of_yield(Context& cx, const Generator& generator, int number) {
  return cx.knowledge.site(key_of(Topic::Yield, generator.position->site, number), {});
}

void run_body(Context& cx, const Generator& generator) {
  with_label(cx, [&](Label& ended) {
    const Scoped edge(cx.generator_edge, generator.stop == Stop::PassesOn
                                             ? cx.generator_edge
                                             : GeneratorEdge{generator.stop, cx.handler, &ended});
    run_frame(cx, *generator.frame);
  });
}

void run_from(Context& cx, const Generator& generator, int position, Label& yielded,
              const Computation& sent) {
  Frame& frame = *generator.frame;
  cx.flow.write(generator.position, position_when_left(generator));
  if (position == Generator::kNotStarted && sent) sent();
  const Scoped suspends(frame.suspends, true);
  const Scoped resuming(frame.resuming, position);
  const Scoped on_resume(frame.on_resume, sent);
  const Scoped on_yield(frame.on_yield, [&](const Val& value, int number) {
    Site& site = site_of_yield(cx, generator, number);
    if (site.move_to_run_time() && site.read_in_pass == cx.knowledge.pass()) cx.knowledge.make_stale();
    cx.flow.write(generator.position, py::int_(number));
    cx.flow.jump(yielded, value);
  });
  run_body(cx, generator);
}

}  // namespace

Val make_generator(Context& cx, Frame& frame) {
  Generator generator;
  generator.frame = &frame;
  generator.stop = frame.code->file->prelude ? Stop::EndsIt : Stop::BecomesError;
  generator.position = cx.flow.make_cell({.name = intern("position"),
                                          .site = key_of(Topic::GeneratorPosition, frame.context),
                                          .birth = frame.birth});
  Val made = wrap(generator);
  watch_generator(cx, made);
  cx.flow.write(generator.position, py::int_(Generator::kNotStarted));
  return made;
}

bool can_run_in_place(Context& cx, const Generator& generator) {
  const Val& position = generator.position->value;
  return generator.frame->code->plain_yields && !cx.knowledge.knows(generator.position->site) &&
         !is_guarded(cx, *generator.frame) && !generator.frame->on_yield && PyLong_Check(position.ptr()) &&
         position.cast<int>() == Generator::kNotStarted;
}

void forbid_running_in_place(Context& cx, const Generator& generator) {
  cx.knowledge.learn(generator.position->site, Kind::Object);
}

void run_in_place(Context& cx, const Generator& generator, const ItemStep& body, const Frame* sink) {
  // If the loop is left early and the generator is used again, the next pass resumes it instead.
  Pending abandoned;
  abandoned.cell = generator.position;
  cx.flow.write(generator.position, wrap(std::move(abandoned)));

  Frame* consumer = cx.frame;
  const GeneratorEdge outer_edge = cx.generator_edge;
  const size_t first_root = cx.lifetimes.roots.size();
  const Scoped feeds(generator.frame->sink, sink != nullptr ? sink : generator.frame);
  const Scoped on_yield(generator.frame->on_yield, [&](const Val& value, int /*number*/) {
    // Left early, it would drop what its loops hold, though something may still hold the generator.
    if (holds_unfinished(cx, first_root)) {
      forbid_running_in_place(cx, generator);
      throw Restart();
    }
    const Scoped frame(cx.frame, consumer);
    const Scoped edge(cx.generator_edge, outer_edge);
    body(value);
  });
  run_body(cx, generator);
  if (cx.flow.alive()) cx.flow.write(generator.position, position_when_left(generator));
}

Val position_of(Context& cx, const Generator& generator) {
  // One that runs in place is being used by its own loop's body, and must be resumed instead.
  if (generator.frame->on_yield && !generator.frame->suspends) read_variable(cx, generator.position);
  if (generator.frame->on_yield) raise_error(cx, PyExc_ValueError, "generator already executing");
  // It was resumed, and still its position is lost: an exception at run time has left it.
  if (as<Pending>(generator.position->value) != nullptr && cx.knowledge.knows(generator.position->site))
    guard_generator(cx, *generator.frame);
  return read_variable(cx, generator.position);
}

Val resume(Context& cx, const Generator& generator, Label& finished, const Computation& sent) {
  const Val position = position_of(cx, generator);
  const auto step = [&](Label& yielded) {
    with_label(cx, [&](Label& returned) {
      const int count = generator.frame->code->yield_count;
      for (int number = Generator::kNotStarted; number < count && cx.flow.alive(); ++number) {
        if (number >= 0 && as<Staged>(position) != nullptr &&
            !cx.knowledge.read(site_of_yield(cx, generator, number)).runtime)
          continue;
        branch(cx, compare(cx, ir::Op::Eq, position, py::int_(number)), [&] {
          run_from(cx, generator, number, yielded, sent);
          if (cx.flow.alive()) cx.flow.jump(returned);
        });
      }
    });
    if_alive(cx, {});
    cx.flow.write(generator.position, position_when_left(generator));
    cx.flow.jump(finished);
  };
  return if_alive(cx, with_label(cx, step));
}

Val throw_into(Context& cx, const Generator& generator, Label& finished, const Val& exception) {
  const Computation raised = [&]() -> Val {
    raise_value(cx, exception);
    throw PathEnded();
  };
  branch(cx, compare(cx, ir::Op::Eq, position_of(cx, generator), py::int_(Generator::kFinished)), raised);
  if_alive(cx, {});
  const Scoped closing(generator.frame->closing, has_type(exception, borrow(PyExc_GeneratorExit)));
  return resume(cx, generator, finished, raised);
}

void note_delegation(Context& cx, const Val& iterator) {
  const Generator* inner = as<Generator>(iterator);
  Frame& frame = *cx.frame;
  if (inner == nullptr || inner->builtin_class || frame.code->file->prelude) return;
  // Closing the outer one closes the inner, which shows if that came from elsewhere.
  if (inner->frame->birth < frame.birth) guard_generator(cx, frame);
}

}  // namespace rushlight::frontend
