#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/module.h"

// Two nodes that readers of a graph see under other names.
//
// An opaque node is a `core::call` that no pass inlines. Its inputs are, in order:
//   - captures: values that the body needs and that no argument leads to. There are seldom any.
//   - {names}: the call's first {arguments} arguments, then the module's parameters and buffers.
//   - {keywords}: the module's settings, each a constant or a load of its slot.
// {opaque} is its name, and {module} says that it stands for a module's `forward`. The body may read the
// module's state from its slots, and may have been compiled for the arguments that are constants.
//
// An assumption is a `core::if` with {assumed}, one arm of which only refuses. {raises} says that the
// program would have raised on that arm.

namespace rushlight::ir {

inline bool is_opaque(const Node& node) { return node.op == Op::Call && node.find("opaque") != nullptr; }
inline bool is_assumption(const Node& node) { return node.op == Op::If && node.flag("assumed"); }

/// The value that an assumption's condition must have.
inline bool assumed_truth(const Node& node) { return node.regions[0]->terminator()->op != Op::Refuse; }

/// "opaque::Name", "core::assume", or else the node's own kind.
std::string shown_kind(const Node& node);

/// The inputs of an opaque node, by what they are.
struct OpaqueInputs {
  explicit OpaqueInputs(const Node& node);

  std::span<Value* const> captures;
  std::span<Value* const> arguments;
  /// Parameters, then buffers.
  std::span<Value* const> state;
  std::span<Value* const> settings;
};

/// The names of the module's opaque nodes, sorted, each once.
std::vector<std::string> opaque_names(const Module& module);

}  // namespace rushlight::ir
