#pragma once

#include <functional>

#include "frontend/state/context.h"

namespace rushlight::frontend {

// A generator is evaluated in one of two ways. A loop over a new one runs *in place*: the loop's body
// is evaluated at each `yield`, which leaves plain loops in the IR. Otherwise it is *resumed*: its
// statements are skipped up to the last `yield`, and evaluated up to the next.

using ItemStep = std::function<void(const Val&)>;

Val make_generator(Context& cx, Frame& frame);

bool can_run_in_place(Context& cx, const Generator& generator);
/// `sink` is that of Frame, where `body` only yields each item on.
void run_in_place(Context& cx, const Generator& generator, const ItemStep& body, const Frame* sink = nullptr);
/// Has every generator that is made where this one was resumed, and never run in place.
void forbid_running_in_place(Context& cx, const Generator& generator);

/// Raises ValueError for one that is running.
Val position_of(Context& cx, const Generator& generator);
/// Gives the next value, or jumps to `finished`. `sent` is evaluated as the value of the last `yield`.
Val resume(Context& cx, const Generator& generator, Label& finished, const Computation& sent = {});
/// The same, with `exception` raised at the last `yield`, or where the generator has ended.
Val throw_into(Context& cx, const Generator& generator, Label& finished, const Val& exception);

/// Call where the running frame starts a `yield from` over `iterator`.
void note_delegation(Context& cx, const Val& iterator);

}  // namespace rushlight::frontend
