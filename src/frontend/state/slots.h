#pragma once

#include <optional>

#include "frontend/state/nodes.h"

namespace rushlight::frontend {

// The places of the Python heap that each call reads anew. `owner` is a dict, or a closure's cell.

/// The slot for a tensor or a container of the state, reached where no attribute can be rebound.
Val pinned_slot(Context& cx, const Val& object);
/// Whether it is a tensor or a container of the state.
bool is_slot(Context& cx, const Val& value);

// What world_reads.h and stores.h are built from.

/// The key of a site that exists only for a place that compiled code stores to. Its element is what may be
/// stored.
uint64_t store_key(const Val& owner, const Val& key);
Attributes slot_attribute(int number);
/// Fixes what the place holds into the code.
void guard_place(Context& cx, const Val& owner, const Val& key, const Val& value);
/// The kinds that an attribute marked `Attribute` was declared with. Nothing where it has no mark.
std::optional<ir::Type> marked_kinds(Context& cx, const Val& owner, const Val& key);
/// The value of a slot that the code never stores to, which is loaded where it is used.
Val read_only_slot(Context& cx, const Val& owner, const Val& key, const Val& value);
/// The number of a slot that is stored to, whose type then takes in its present value.
int stored_slot(Context& cx, Site& site, const Val& owner, const Val& key, const Val& present);

}  // namespace rushlight::frontend
