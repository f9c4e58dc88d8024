#pragma once

#include <optional>

#include "frontend/state/context.h"

namespace rushlight::frontend {

// What run-time containers may hold.

/// What iterating over a value gives.
Abstract elements_of(Context& cx, const Abstract& type);
/// What indexing it with anything but a slice gives. `index` is that of a tuple, where known.
Abstract items_of(Context& cx, const Abstract& type, std::optional<int64_t> index = {});
/// The length that a staged tuple is sure to have.
std::optional<size_t> known_length(const Abstract& type);
/// A new list, set or dict, made at the expression being evaluated.
Abstract container_of(Context& cx, Kind kind, const Abstract& element, const Abstract& key = {},
                      const Val& type = {});
/// Records that a staged container may now hold this as well.
void add_element(Context& cx, const Abstract& container, const Abstract& element, const Abstract& key = {});

}  // namespace rushlight::frontend
