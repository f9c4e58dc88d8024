#include "frontend/generators.h"

#include "frontend/emit.h"
#include "frontend/functions.h"
#include "frontend/heap.h"
#include "frontend/operators.h"

namespace rushlight::frontend {
namespace {

void run_from(Context& cx, const Generator& generator, int position, Label& yielded,
              const Computation& sent) {
  Frame& frame = *generator.frame;
  if (frame.on_yield) raise_error(cx, PyExc_ValueError, "generator already executing");
  if (position == Generator::kNotStarted && sent) sent();
  const Scoped suspends(frame.suspends, true);
  const Scoped resuming(frame.resuming, position);
  const Scoped on_resume(frame.on_resume, sent);
  const Scoped on_yield(frame.on_yield, [&](const Val& value, int number) {
    cx.flow.write(generator.position, py::int_(number));
    cx.flow.jump(yielded, value);
  });
  run_frame(cx, frame);
}

}  // namespace

Val make_generator(Context& cx, Frame& frame) {
  Generator generator;
  generator.frame = &frame;
  generator.position =
      cx.flow.make_cell({.name = intern("position"), .site = mix(frame.context, 10), .birth = frame.birth});
  cx.flow.write(generator.position, py::int_(Generator::kNotStarted));
  return wrap(std::move(generator));
}

bool can_run_in_place(Context& cx, const Generator& generator) {
  const Val& position = generator.position->value;
  return generator.frame->code->plain_yields && cx.knowledge.find_site(generator.position->site) == nullptr &&
         PyLong_Check(position.ptr()) && position.cast<int>() == Generator::kNotStarted;
}

void run_in_place(Context& cx, const Generator& generator, const ItemStep& body) {
  // If the loop is left early and the generator is used again, the next pass resumes it instead.
  Pending abandoned;
  abandoned.cell = generator.position;
  cx.flow.write(generator.position, wrap(std::move(abandoned)));

  Frame* consumer = cx.frame;
  const Scoped on_yield(generator.frame->on_yield, [&](const Val& value, int /*number*/) {
    const Scoped frame(cx.frame, consumer);
    body(value);
  });
  run_frame(cx, *generator.frame);
  if (cx.flow.alive()) cx.flow.write(generator.position, py::int_(Generator::kFinished));
}

Val resume(Context& cx, const Generator& generator, Label& finished, const Computation& sent) {
  const Val position = read_variable(cx, generator.position);
  return if_alive(cx, with_label(cx, [&](Label& yielded) {
                    with_label(cx, [&](Label& returned) {
                      for (int number = Generator::kNotStarted;
                           number < generator.frame->code->yield_count && cx.flow.alive(); ++number) {
                        branch(cx, compare(cx, ir::Op::Eq, position, py::int_(number)), [&] {
                          run_from(cx, generator, number, yielded, sent);
                          if (cx.flow.alive()) cx.flow.jump(returned);
                        });
                      }
                    });
                    if_alive(cx, {});
                    cx.flow.write(generator.position, py::int_(Generator::kFinished));
                    cx.flow.jump(finished);
                  }));
}

}  // namespace rushlight::frontend
