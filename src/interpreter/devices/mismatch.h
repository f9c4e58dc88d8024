#pragma once

#include <array>
#include <optional>
#include <span>

#include "values/value.h"

// Torch's rules for which tensors of one operation must share a device.

namespace rushlight::runtime::placement {

/// A tensor among a node's inputs.
struct Placed {
  /// The tensor itself or, where the IR does not show that, the container that holds it.
  const ir::Value* source;
  c10::Device device;
};

using Mismatch = std::array<Placed, 2>;

/// The first two tensors that `node` needs on one device and that are not. It reads no elements.
std::optional<Mismatch> find_mismatch(const ir::Node& node, std::span<const Value> inputs);

}  // namespace rushlight::runtime::placement
