#pragma once

#include <unordered_set>

#include "interpreter/devices/paths.h"
#include "interpreter/devices/report.h"
#include "placement/check.h"
#include "placement/lifetimes.h"

namespace rushlight::runtime::placement {

/// Ends a dry run at an operation that mixes devices. The program cannot catch it.
struct Clash {
  /// The PlacementError.
  Value exception;
  /// Of the operation, among the module's nodes.
  int position;
};

/// What the dry runs of one call share.
struct Exploration {
  const Simulation& simulation;
  const Lifetimes lifetimes;
  Paths paths;
  /// The nodes that any run has begun.
  std::unordered_set<const ir::Node*> visited;
  /// Where the latest error began.
  const ir::Node* failed_at = nullptr;
};

/// Runs a call once on simulated tensors, with `paths` deciding each test that depends on their elements.
/// `state` is the invocation's, and receives the stores. Throws a Clash, or what the program raises.
void dry_run(const Invocation& invocation, std::span<Value> state, Exploration& exploration);

}  // namespace rushlight::runtime::placement
