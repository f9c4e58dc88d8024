#pragma once

#include <map>
#include <span>

#include "autodiff/batching.h"
#include "autodiff/gradients.h"
#include "lowering/tracing/tracer.h"

// The tape is autograd and functorch at compile time. A value that requires grad is a *tracked* node, which
// has its formula beside the plain node that computes it (primitives/node.h). Each operator's result gets a
// Track, as it would get a node in eager's graph. `grad`, `jvp` and `vmap` are sweeps of src/autodiff over
// those formulas, and give more primitives, which may be tracked in their turn.
//
// What it keeps true: a derivative is given only where eager would give the same. So it follows eager's
// bookkeeping too: which graphs have been freed, which saved tensors were written since, and which level owns
// a variable. No tracked node is left in a finished program.

namespace rushlight::lowering {

using autodiff::Batch;
using autodiff::Seeds;

/// The built-in functions that take derivatives and open transforms, on a tracer's tensors. They mean what
/// those of aten/derivatives mean, and throw Unsupported wherever eager would raise an error.
class Tape {
 public:
  explicit Tape(Tracer& tracer);

  static bool has_builtin(std::string_view name);
  Operand call(std::string_view name, std::span<const Operand> arguments);

  /// To be told of each operator that has been decomposed.
  void note(std::string_view name, std::span<const Operand> arguments, const Operand& result);
  /// Throws Unsupported if torch's formulas would give these no true derivative of this order.
  void check_order(const Nodes& roots, int order) const;
  /// Throws Unsupported unless a backward pass from outside the region may go through these nodes.
  void check_for_export(const Nodes& roots) const;
  /// Whether eager would have freed a part of the graph under `root`.
  bool is_freed(Node* root) const;
  /// A view has no Track of its own. So in a whole method, one that the node has just made becomes a variable
  /// if the module is seen to differentiate by it.
  void set_views_apart(const ir::Module& module, const ir::Node& node, Operand& result);
  /// Calls a function that `register_hook` has given. False for any other.
  bool remove_hook(const Operand& function);
  bool has_differentiated() const { return has_differentiated_; }
  /// How many columns of Hessians have been asked for. A loop over those is worth writing out in full.
  int columns_of_hessians() const { return gradients_.columns(); }

 private:
  using Arguments = std::span<const Operand>;
  using Transform = Level::Transform;

  Operand set_grad_enabled(Arguments in);
  Operand records(Arguments in);
  Operand fork(Arguments in);
  Operand grad(Arguments in);
  Operand jacobian(Arguments in);
  Operand hessian(Arguments in);
  Operand enter(Arguments in);
  Operand exit(Arguments in);
  Operand wrap(Arguments in);
  Operand unwrap(Arguments in);
  Operand tangent(Arguments in);
  Operand depth(Arguments in);
  Operand enter_rows(Arguments in);
  Operand get_row(Arguments in);
  Operand collect_rows(Arguments in);
  Operand stack_rows(Arguments in);

  // Only in a whole method.
  Operand backward(Arguments in);
  Operand enter_inference(Arguments in);
  Operand exit_inference(Arguments in);
  Operand is_in_inference(Arguments in);
  Operand enter_duals(Arguments in);
  Operand exit_duals(Arguments in);
  Operand has_duals(Arguments in);
  Operand pack_dual(Arguments in);
  Operand unpack_dual(Arguments in);

  // The same, in tape_callbacks.cpp.
  class CustomFunction;
  Operand attach(Arguments in);
  Operand register_hook(Arguments in);
  /// Runs the program's own code in the course of a sweep. It gives the value of each result, or null for
  /// None.
  Nodes call_back(bool keeps_graph, const std::function<Operand()>& function);

  struct Builtin {
    std::string_view name;
    Operand (Tape::*function)(Arguments);
    /// The JIT leaves it to the interpreter.
    bool needs_whole = false;
  };
  static const Builtin* find(std::string_view name);

  /// How many times a norm has been differentiated on the way to these, or -1 if there is none.
  int order_of_norms(const Nodes& roots) const;
  /// What a built-in adds to that. A derivative that torch cannot truly differentiate again counts as a
  /// second.
  int order_added(std::string_view name, Arguments in, int taken) const;
  /// The contents of the tensors in it.
  void collect_contents(const Operand& operand, Nodes& found) const;
  bool flag(const Operand& operand);
  /// As autograd sees it, whatever the grad mode.
  Node* history_of(const Operand& operand);
  /// The Track of a tensor to differentiate by.
  Node* variable_of(const Operand& tensor);
  Nodes variables_in(const Operand& tensors, const Nodes& outputs);
  /// Each output that requires grad, with its cotangent. With `lenient` the others are passed over.
  Seeds seeds_of(const Operand& outputs, const Operand& cotangents, bool lenient);
  /// Makes those gradients null whose variables the call's path through branches and loops has not used.
  void drop_unused(Nodes& gradients, const Nodes& variables, const Nodes& outputs);
  /// Those of the tensors that are no leaves, and have a `grad` all the same.
  std::vector<int> retaining_storages() const;
  /// `pull_back`, which also adds to the `grad` of those that it passes.
  Nodes sweep_back(const Seeds& cotangents, Nodes variables, bool keeps_graph, bool tells_unused);
  void add_to_grad(int storage, Node* gradient, bool keeps_graph);
  void free_graph(const Nodes& variables, const Nodes& outputs);
  /// A tensor, or None for null.
  Operand derivative(Node* value, bool keeps_graph, const TensorRef& like = nullptr);
  /// The same, for the gradient of an objective.
  Operand gradient_of(const autodiff::Objective& objective, Node* value, bool keeps_graph,
                      const TensorRef& like);
  Node* stack_level(Node* value);
  void open(Transform transform, Node* size);
  const Level& innermost() const;
  Node* leave_level(Node* value);
  int free_batch() const { return static_cast<int>(tracer_.state.levels.size()); }

  Tracer& tracer_;
  Builder& b_;
  autodiff::Gradients gradients_;
  int level_count_ = 0;
  // By the id of their level.
  std::map<int, Batch> batches_;
  std::map<int, Seeds> variables_;
  /// The variables of the levels that have been left.
  Nodes closed_;
  std::set<const Node*> freed_;
  std::map<const Node*, int> norm_orders_;
  Nodes norm_weights_;
  /// The levels of `vmap` that have been given a batch which is not outermost in memory.
  std::set<int> interleaved_;
  bool has_differentiated_ = false;
  bool has_attached_ = false;
  int hook_count_ = 0;
  /// The nodes whose results are differentiated by, once they have been looked for.
  std::optional<std::set<const ir::Node*>> makers_of_variables_;
  /// Where the built-in that is being lowered stands.
  const Body* sweep_body_ = nullptr;
};

}  // namespace rushlight::lowering
