#pragma once

#include <optional>

#include "frontend/state/context.h"

namespace rushlight::frontend {

// The objects that evaluation makes. They are real Python objects, kept at compile time unless an earlier
// pass has shown that their site needs run-time ones.

/// Null for an object that was there before the call.
Fresh* find_fresh(Context& cx, const Val& object);
/// When an object, a function or a generator was made, on the clock of Cell::birth. Nothing for all else.
std::optional<uint64_t> birth_of(Context& cx, const Val& object);
/// The dict in which a new instance keeps its attributes. For a class with `__slots__`, one beside it.
Val dict_of_attributes(const Val& object);

}  // namespace rushlight::frontend
