#pragma once

#include "frontend/constructs/generators.h"

namespace rushlight::frontend {

// A call is evaluated in line, so a function that recurses under a run-time branch would never end. Once the
// calls on the stack look endless, the outermost is marked, and the next pass builds a function of the IR
// there. At first that has no parameters. Each argument that a call inside it changes becomes one, in yet
// another pass, and the others stay known. The call's site sums up the types of those arguments and of the
// result.

/// Compiles a call as a run-time one if the function recurses under a run-time branch. Null if not.
Val call_recursively(Context& cx, const Val& function, const Code& code, const Arguments& arguments);

/// The same for a loop over a new generator that delegates to itself: `body` becomes part of the function.
/// `sink` is as in `for_each`. Returns false, with nothing evaluated, for any other generator.
bool run_recursively(Context& cx, const Generator& generator, const ItemStep& body, const Frame* sink);
/// Refuses a generator that nests in itself, under run-time branches, deeper than Budget::nesting.
void limit_nesting(Context& cx, const Frame& frame);

}  // namespace rushlight::frontend
