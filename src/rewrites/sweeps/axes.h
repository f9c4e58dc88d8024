#pragma once

#include <set>

#include "rewrites/sweeps/rows.h"
#include "rewrites/sweeps/stretch.h"

namespace rushlight::primitives::sweeps {

/// A node's id, and one of its dimensions.
using Place = std::pair<int, int>;

/// Dimensions of many nodes that go together, and so have one size.
struct Axis {
  Node* size = nullptr;
  std::set<Place> places;
  /// The rows that the data send somewhere, such as edges, or those that they are sent to.
  bool is_sent = false;
  bool is_target = false;
};

/// For a Scatter that sums along this dimension of its value: the dimension of its base whose index, the
/// *key*, comes from the data and is the same all through a row.
std::optional<int> key_dimension(const Node& scatter, int axis);

/// The one with the most work that has none of these places. One that is sent comes before any other.
std::optional<Axis> best_axis(const Stretch& stretch, const Rows& rows, const std::set<Place>& tried);

}  // namespace rushlight::primitives::sweeps
