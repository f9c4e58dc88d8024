#pragma once

#include <map>

#include "freezing/snapshot.h"
#include "quantizing/sites.h"

// Where the tensors in a module's slots go.

namespace rushlight::quantizing {

/// A slot's tensor, or a part of it, may come to a site.
struct Use {
  const Site* site = nullptr;
  /// The dimension of the slot's tensor that is the site's `axis`, or -1 if that is not known.
  int axis = -1;
};

/// Follows each tensor of floats with several dimensions through views, casts, containers, branches, loops
/// and calls. Gives the uses by slot.
std::map<size_t, std::vector<Use>> find_uses(const freezing::Snapshot& snapshot,
                                             const std::vector<Site>& sites);

/// Whether the node gives the numbers of its first input in a floating dtype, or on a device.
bool is_cast(const ir::Node& node);
/// Whether its results only have elements of its first input, and are otherwise the same for any dtype.
bool rearranges(const ir::Node& node);

/// The views and casts by which a value comes of a slot, from the last to the load. Empty if it does not.
std::optional<std::vector<const ir::Node*>> way_from_slot(const ir::Value* value);

/// Where a loop or a function is always given the same constant tensor, loads that in its body instead.
void load_where_used(freezing::Snapshot& snapshot);

}  // namespace rushlight::quantizing
