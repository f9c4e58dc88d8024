#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// The methods of the built-in classes, and conversions between containers.

/// `arguments` begin with the receiver. `method` is the built-in class's own, and may be null for a
/// staged receiver.
Val call_builtin_method(Context& cx, const Val& method, const std::string& name, const Arguments& arguments);

void append_to(Context& cx, const Val& list, const Val& item);
/// A new tuple, list or set of the items of `iterable`.
Val convert_sequence(Context& cx, const Val& iterable, Kind kind);
/// A new dict of these keys and values in turn.
Val make_dict(Context& cx, const Vals& flat);

}  // namespace rushlight::frontend
