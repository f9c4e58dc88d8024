#pragma once

#include "frontend/iteration.h"

// A generator is evaluated in one of two ways. A loop over a new one runs *in place*: the loop's body
// is evaluated at each `yield`, which leaves plain loops in the IR. Otherwise it is *resumed*: its
// statements are skipped up to the last `yield`, and evaluated up to the next.

namespace rushlight::frontend {

Val make_generator(Context& cx, Frame& frame);

bool can_run_in_place(Context& cx, const Generator& generator);
void run_in_place(Context& cx, const Generator& generator, const ItemStep& body);

/// Gives the next value, or jumps to `finished`. `sent` is evaluated as the value of the last `yield`.
Val resume(Context& cx, const Generator& generator, Label& finished, const Computation& sent = {});

}  // namespace rushlight::frontend
