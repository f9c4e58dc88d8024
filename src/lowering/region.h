#pragma once

#include <unordered_map>

#include "lowering/outputs.h"

namespace rushlight::lowering {

/// What all lowerings of one function share. One at a time may use it.
struct Survey {
  explicit Survey(const ir::Function& function);

  const ir::Function& function;
  /// Where each node stands, in program order, and where each value is last used.
  std::unordered_map<const ir::Node*, int> position;
  std::unordered_map<const ir::Value*, int> last_use;
  /// The order in which values are defined.
  std::unordered_map<const ir::Value*, int> number;
  std::set<int> stored_slots;

  /// The loops that have used up a lowering's budget, which no other then tries, and after how many steps.
  std::unordered_map<const ir::Node*, int> costly_loops;
  /// What came of the trials so far, by grad mode.
  struct Trials {
    /// The steps that they took past the ends of their regions.
    int wasted_steps = 0;
    /// The most operators that a region has kept.
    size_t longest_region = 0;
  };
  std::map<bool, Trials> trials;
};

struct Request {
  const ir::Module& module;
  Survey& survey;
  /// The node that the region begins with.
  const ir::Node& head;
  const Signature& signature;
  /// Every size becomes a constant.
  bool fixes_sizes = false;
  /// Whether branches and loops on computed values may be taken in.
  bool takes_control = true;
  /// Of a branch on tensors that follow from the sizes alone, only the arm that this call takes is lowered.
  /// `lower` sets it where the arms could not be joined.
  bool foresees = false;
  /// `lower` sets these too.
  EqualSizes equal_sizes;
  /// Whether it may take counts, and the first of those in this call, if they are known. See counts.h.
  bool takes_counts = false;
  std::vector<int64_t> counts;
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
    /// If the history is replayed: the outputs that its one output may depend on, and whether it is a leaf.
    std::vector<int> earlier;
    bool is_leaf = false;
  };

  std::vector<Keeping> keepings;
  /// Which of the region's products the backward pass is given, and need not compute again.
  std::vector<int> saved_products;
  std::vector<Part> parts;
  /// For each recorded output: whether eager has freed a part of its graph.
  std::vector<bool> freed;
  /// The region has freed much of its graph, as one that takes forces does, so a backward pass is unlikely.
  /// Should one come, the interpreter finds what eager would give or raise. Weights are not copied for it.
  bool is_replayed = false;
  /// To lower the region again.
  int last_step = 0;
  bool fixes_sizes = false;
  bool takes_control = true;
  bool foresees = false;
  EqualSizes equal_sizes;
};

/// A stretch of a function, from a head on, lowered for one signature.
struct Region {
  std::vector<Input> inputs;
  /// As the program has it, which a declined region may not keep.
  int word_count = 0;
  std::vector<int> symbolic_words;
  /// The word of each count, and the example that it was lowered for.
  std::vector<int> count_words;
  std::vector<int64_t> counts;
  /// Its kernel only counts, for a caller that does not know the counts yet.
  bool is_probe = false;
  /// For a declined region, only the guards, and null if it needs none.
  std::shared_ptr<const Program> program;
  Outputs outputs;
  /// What each of `outputs.results` is: a value of the function, or in a backward pass the gradient of an
  /// input.
  std::vector<const ir::Value*> live_values;
  std::vector<int> gradient_inputs;
  History history;
  /// The node of each site at which the kernel can fail, from site 1 on.
  std::vector<const ir::Node*> sites;
  /// Those at which a GPU stops with a failed assertion, as eager's kernels do, so that no caller need wait
  /// to hear of it.
  std::set<int> asserted_sites;
  /// It has taken the name of its device's type to mean its device.
  bool needs_current_device = false;

  /// The first node after it.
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

/// Lowers as far as it can from the request's head.
Region lower(const Request& request);

/// The backward pass of `forward`. The request is as it was for that, with cotangents in its signature.
Region lower_backward(const Request& request, const Region& forward);

/// The first that does anything.
const ir::Node* first_node(const ir::Function& function);
/// Whether the node may compute with tensors, given the types of its values.
bool may_use_tensors(const ir::Node& node);
/// False for a node that is never lowered, whatever its inputs.
bool may_lower(const ir::Node& node);

}  // namespace rushlight::lowering
