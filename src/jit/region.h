#pragma once

#include <unordered_map>

#include "jit/outputs.h"

namespace rushlight::runtime::jit {

/// Where each node of a function stands, in program order, and where each value is last used.
struct Positions {
  explicit Positions(const ir::Function& function);

  std::unordered_map<const ir::Node*, int> of;
  std::unordered_map<const ir::Value*, int> last_use;
  std::set<int> stored_slots;
  /// The loops that have used up a lowering's budget, which no other then tries, and after how many steps.
  /// Guarded by `lock_tiers`.
  mutable std::unordered_map<const ir::Node*, int> costly_loops;
};

struct Request {
  const ir::Module& module;
  const Positions& positions;
  const ir::Node& head;
  const Frame& frame;
  Environment environment;
  bool fixes_sizes = false;
  /// Whether branches and loops on computed values may be taken in.
  bool takes_control = true;
};

/// What autograd needs to go backwards through a region whose outputs require grad.
struct History {
  /// How an input is kept for the backward pass, which computes the region again.
  enum class Keeping : uint8_t {
    /// It cannot change, or kernels cannot use it.
    AsItIs,
    /// Its elements do not matter.
    Loosely,
    /// Its elements do not matter, but eager may have saved it, so that writing to it may be an error.
    Watched,
    /// Eager has not saved it, so it may be changed. A copy is kept unless nothing else can reach it.
    Copied,
    /// Both. Eager's backward pass then sees a change only where it reads what it saved.
    Compared,
  };
  /// Outputs that share a part of the graph get one node of autograd's.
  struct Part {
    /// Places in Outputs::recorded, and among the region's inputs.
    std::vector<int> outputs;
    std::vector<int> inputs;
  };

  std::vector<Keeping> keepings;
  std::vector<Part> parts;
  /// For each recorded output: whether eager has freed a part of its graph.
  std::vector<bool> freed;
  /// To lower the region again.
  int last_step = 0;
  bool fixes_sizes = false;
  bool takes_control = true;
};

/// A stretch of a function, from a head on, lowered for calls like one that was seen.
struct Region {
  Environment environment;
  std::vector<Input> inputs;
  int word_count = 0;
  std::vector<int> symbolic_words;
  /// For a declined region, only the guards, and null if it needs none.
  std::shared_ptr<const primitives::Program> program;
  Outputs outputs;
  History history;

  /// Where the interpreter goes on.
  const ir::Node* stop = nullptr;
  /// The nodes that work on tensors, in program order.
  std::vector<const ir::Node*> operators;
  bool has_loop = false;
  bool has_branch = false;

  /// It is not worth machine code, so its nodes are to be interpreted.
  bool declined = false;
  /// The node that could not be lowered, and why. Null at the end of a function or of a turn.
  const ir::Node* obstacle = nullptr;
  std::string reason;
};

/// Lowers as far as it can from the request's head, with the frame's values as examples.
Region discover(const Request& request);

/// The backward pass of `forward`. After the function's own registers, the request's frame has one for the
/// cotangent of each recorded output, or None, and then one for the gradient of each input.
Region discover_backward(const Request& request, const Region& forward);

/// The first that the interpreter has an instruction for.
const ir::Node* first_node(const ir::Function& function);
/// Whether the node may compute with tensors, given the types of its values.
bool may_use_tensors(const ir::Node& node);
/// False for a node that is never lowered, whatever its inputs.
bool may_lower(const ir::Node& node);

}  // namespace rushlight::runtime::jit
