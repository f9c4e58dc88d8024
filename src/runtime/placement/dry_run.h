#pragma once

#include "runtime/placement/check.h"
#include "runtime/placement/lifetimes.h"
#include "runtime/placement/paths.h"
#include "runtime/placement/report.h"

namespace rushlight::runtime::placement {

/// Ends a dry run at an operation that mixes devices. The program cannot catch it.
struct Clash {
  /// The PlacementError.
  Value exception;
  /// Of the operation, among the module's nodes.
  int position;
};

/// Runs a call once on simulated tensors, with `paths` deciding each test that depends on their elements.
/// `state` is the invocation's, and receives the stores. Throws a Clash, or what the program raises.
void dry_run(const Invocation& invocation, std::span<Value> state, const Lifetimes& lifetimes,
             const Simulation& simulation, Paths& paths);

}  // namespace rushlight::runtime::placement
