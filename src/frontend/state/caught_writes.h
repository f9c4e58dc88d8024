#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// After an exception at run time, what a cell holds depends on which node of the `try` raised. If the program
// then reads a cell that the body wrote, it moves to run time, and one `core::try` serves the whole body.
// Where it cannot, as for a variable that holds a generator, the body's nodes are guarded one by one (see
// lifetimes.h). The handler is then an ordinary merge, at the price of more code.

/// For the `try` or `with` at which the frame stands.
uint64_t handler_key(Context& cx);
bool is_guarded_handler(Context& cx, uint64_t key);

/// Has the next pass guard the nodes of each `try` that lost the value. Returns whether that is new.
bool guard_handlers_of(Context& cx, const Val& value);
/// Whether a variable, which has a site, lives at run time.
bool needs_box(Context& cx, const Cell& variable, const Site& site);

/// Has the next pass do without a box that only a handler needs. Returns whether that is new.
bool forgo_box(Context& cx, const Cell& variable);

}  // namespace rushlight::frontend
