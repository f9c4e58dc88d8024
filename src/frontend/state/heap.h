#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Reading and changing containers and attributes, whether evaluation made them or found them.

/// The dict of an object's attributes, fresh or not. Null when it has none.
Val attributes_of(Context& cx, const Val& object);

/// A container's items in the layout of Cell::Role::Content. A record must become a run-time dict for this.
Val content(Context& cx, const Val& container);
/// A container that CPython may read in place of this one. Anything else is returned as it is.
Val readable(Context& cx, const Val& value);
/// The cell to commit after changing the container. Restarts if it was there before the call.
Cell* writable(Context& cx, const Val& container);
/// Whether there is no token or tensor at any depth, so that CPython may compute with it.
bool is_concrete(Context& cx, const Val& value);
/// Call before CPython looks into the value though it may hold tokens: guards it, and leaves no record in it.
void prepare_to_compare(Context& cx, const Val& value);

/// Whether CPython may compute with all of them.
bool all_concrete(Context& cx, const Arguments& arguments);

}  // namespace rushlight::frontend
