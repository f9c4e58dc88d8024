#include "frontend/control/unrolling.h"

#include "frontend/control/branches.h"
#include "frontend/control/loops.h"
#include "frontend/control/spending.h"
#include "frontend/state/budget.h"

namespace rushlight::frontend {
namespace {

/// A `range` longer than this stays a loop, if its body makes code and has no need of a known index.
constexpr int64_t kLongRange = 32;
/// The most turns to unroll of a loop of unknown length that makes code.
constexpr int64_t kMostTurnsWithCode = 256;
/// An iterator is given this long to run out, before a run-time `break` makes its loop a run-time one.
constexpr int64_t kIteratorPatience = 64;
constexpr int kMostPeeledTurns = 1;

bool made_code(const Mark& since) { return since.region->nodes.size() > since.nodes; }

/// Whether a loop that began at this much of Budget::spent has been unrolled far enough.
bool has_grown(Context& cx, int64_t spent) { return cx.budget.spent() - spent > kMostUnrolledWork; }

void loop_of_unknown_length(Context& cx, const Turn& turn, int64_t patience) {
  const int64_t spent = cx.budget.spent();
  with_label(cx, [&](Label& done) {
    const bool unrolled = unroll(cx, done, turn, [&](const Mark& start, int64_t turns) {
      return !done.edges.empty() || turns >= (made_code(start) ? kMostTurnsWithCode : kMostTurns) ||
             (turns >= kMostTurnsWithCode && has_grown(cx, spent)) ||
             (turns >= patience && cx.flow.jumped_past(start));
    });
    if (!unrolled) stage_turns(cx, done, turn);
  });
}

}  // namespace

bool unroll(Context& cx, Label& done, const Turn& turn,
            const std::function<bool(const Mark&, int64_t)>& gives_up) {
  const Mark start = cx.flow.mark();
  for (int64_t turns = 1;; ++turns) {
    spend_step(cx);
    attempt([&] { turn(done); });
    if (!cx.flow.alive()) return true;
    if (gives_up && gives_up(start, turns)) break;
  }
  cx.flow.roll_back(start);
  return false;
}

void stage_turns(Context& cx, Label& done, const Turn& turn) {
  // The first turns may set up what the rest only use, such as an iterator, so they can be peeled off.
  for (int peeled = 0; cx.flow.alive(); ++peeled) {
    const Mark start = cx.flow.mark();
    const int unmergeable = cx.unmergeable;
    staged_loop(cx, [&](Label&) { turn(done); });
    if (cx.unmergeable == unmergeable || peeled == kMostPeeledTurns) return;
    cx.flow.roll_back(start);
    cx.unmergeable = unmergeable;
    attempt([&] { turn(done); });
  }
}

void loop_over_range(Context& cx, Label& done, const Turn& turn, int64_t length) {
  const int64_t spent = cx.budget.spent();
  const size_t modules = cx.budget.modules.size();
  const auto gives_up = [&](const Mark& start, int64_t turns) {
    if (length > kLongRange && made_code(start)) return true;
    // A loop over layers is as long as the model, and needs its index.
    return turns < length && cx.budget.modules.size() == modules && has_grown(cx, spent);
  };
  if (unroll(cx, done, turn, gives_up)) return;
  const Mark start = cx.flow.mark();
  const int troubles = cx.refusals + cx.dispatches;
  stage_turns(cx, done, turn);
  if (cx.refusals + cx.dispatches == troubles || length > kMostTurnsWithCode) return;
  cx.flow.roll_back(start);
  unroll(cx, done, turn, {});
}

void loop_over_list(Context& cx, Label& done, const Turn& turn, int64_t length) {
  const auto gives_up = [&](const Mark& start, int64_t turns) {
    return turns > length + kIteratorPatience && cx.flow.jumped_past(start);
  };
  if (!unroll(cx, done, turn, gives_up)) stage_turns(cx, done, turn);
}

void while_loop(Context& cx, const Turn& turn) { loop_of_unknown_length(cx, turn, /*patience=*/1); }

void loop_over_iterator(Context& cx, const Turn& turn) {
  loop_of_unknown_length(cx, turn, kIteratorPatience);
}

}  // namespace rushlight::frontend
