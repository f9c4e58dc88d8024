#pragma once

#include "frontend/state/nodes.h"

namespace rushlight::frontend {

// A value is *simple* if the IR can have it for nothing: a staged value, a constant, a slot, a handle, or a
// tuple of those.

/// Whether it can be staged with no node in any region, and with no change to later passes.
bool is_simple(Context& cx, const Val& value);
/// The type of a simple value, in which holes may stand.
Abstract type_of_simple(Context& cx, const Val& value);
/// Unlike `stage`, this applies no facts, so that it can be used for a path that has ended.
ir::Value* lower_simple(Context& cx, const Val& value);
/// Whether it is a tuple or a slice.
bool has_parts(const Val& value);
Vals parts_of(const Val& value);
/// What a node that makes this tuple or container must say of its class.
Attributes class_attribute_of(Context& cx, const Val& value);
/// Null for a plain tuple.
Val tuple_class(const Val& tuple);

}  // namespace rushlight::frontend
