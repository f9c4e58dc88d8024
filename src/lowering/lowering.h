#pragma once

#include "lowering/merge.h"
#include "lowering/region.h"
#include "lowering/rules/decompose.h"
#include "lowering/tape.h"

// Lowering runs a function's nodes as an interpreter would, but on operands: Python values whose kinds are
// known, and whose numbers and tensors are nodes of a primitive program. Tuples, lists and checks on dtype or
// rank so vanish. A condition on the sizes and numbers passed in is decided for the signature's examples, and
// becomes a guard. One on computed values becomes control in the program, and merge.h joins its paths again.
//
// Whatever it cannot express throws Unsupported. On its way it notes each *ending*, a place where the region
// could stop, so that `lower` can go back to the last that will do.
//
// What it keeps true: where its guards and checks hold, the program gives what the nodes would, and it has no
// effect before its last check. A caller may therefore take a failed call back and interpret it.

namespace rushlight::lowering {

/// The region cannot end there, but may do before the program had this many nodes.
struct EndsSooner : Unsupported {
  EndsSooner(const char* reason, int before) : Unsupported(reason), before(before) {}
  int before;
};

class Lowering {
 public:
  explicit Lowering(const Request& request);

  /// A place where the region could end: no branch or loop on computed values is open there.
  struct Ending {
    int step = 0;
    const ir::Node* node = nullptr;
    int operators = 0;
    int work = 0;
    int nodes = 0;
  };

  /// Goes on until it cannot, or until the ending with this step.
  void run(std::optional<int> last_step);
  /// The region without its outputs.
  Region describe();
  /// Ends the program where `run` was told to stop, or met the end. Throws Unsupported.
  Region finish();
  /// The same, but that the program ends with the gradients. See `lower_backward`.
  Region finish_backward(const Region& forward);

  const std::vector<Ending>& endings() const { return endings_; }
  /// Whether it has met a branch on tensors that follow from the sizes alone.
  bool could_foresee() const { return could_foresee_; }
  bool depends_on_sizes() const { return !reader_.saw_unusable_tensor; }

 private:
  using Operands = std::vector<Operand>;
  /// The edge by which control leaves some nodes, or none where it cannot get that far.
  using Flow = std::optional<Edge>;

  /// A node that has been entered, and the edges to it that are not the only way on.
  struct Scope {
    const ir::Node* node = nullptr;
    std::vector<Edge> exits;
    std::vector<Edge> repeats;
    int first_step = 0;
  };
  struct Reached {};
  /// No other way to lower a loop is tried after this.
  struct OverBudget : Unsupported {
    using Unsupported::Unsupported;
  };
  /// The ways to lower a loop.
  enum class Strategy : uint8_t {
    /// A few certain turns of pointwise work are written out, and fuse into one pass over memory.
    Fuse,
    /// It stays a loop.
    Keep,
    /// The same after one turn, in which what began as None or 0 has become a tensor.
    Peel,
    /// Turns that each differ in shape, or index a tuple, are written out.
    Unroll,
  };
  /// What has been learnt from lowering a loop, which an outer one may have done many times.
  struct Attempts {
    int passes = 0;
    bool needs_first_turn = false;
    bool is_too_long = false;
  };
  struct Checkpoint {
    Builder::Mark mark;
    State state;
    std::vector<std::pair<size_t, size_t>> edge_counts;
    size_t operators = 0;
    int work = 0;
    int nesting = 0;
    bool has_loop = false;
    bool has_branch = false;
  };

  // Control: lowering.cpp.
  Flow run_nodes(const ir::Region& region, size_t first = 0);
  Flow run_terminator(const ir::Node& node);
  Flow run_structure(const ir::Node& node);
  Flow run_if(const ir::Node& node);
  Flow run_predicated(const ir::Node& node, Node* condition);
  Flow run_loop(const ir::Node& node);
  Flow run_loop_by(Strategy strategy, const ir::Node& loop, Operands values);
  Flow run_turns(const ir::Node& loop, Operands values, int most, bool only_to_fuse);
  void run_dynamic_loop(const ir::Node& loop, Operands values);
  Operand apply_to_elements(const Operand& function, Operands arguments);
  /// Throws Unsupported once a budget is used up.
  void spend_step();
  [[noreturn]] void give_up();
  bool at_ending() const;
  void begin_dynamic_control();
  void keep(Flow flow);
  Flow close_scope(Flow flow);
  Operands merge_predicated(const std::vector<Edge>& edges);
  Checkpoint checkpoint() const;
  void restore(const Checkpoint& checkpoint);

  std::vector<const ir::Value*> live_values() const;
  Operands operands_of(const std::vector<const ir::Value*>& values) const;
  /// Ends the program with what hands these on.
  Region hand_on(const Operands& results);

  // Outputs that require grad: lower_history.cpp.
  Nodes recorded_values(const Operands& live);
  History plan_history(const Operands& live);
  void check_independence(const Nodes& outputs) const;
  void plan_keeping(const Nodes& outputs, History& history);
  /// In the forward pass, and in the backward.
  Operands saved_products(const Operands& live, const History& history);
  void use_saved_products(const Nodes& outputs, const History& history);
  /// The leaf of each input, or null.
  Nodes input_leaves() const;

  // The other nodes: lower_nodes.cpp.
  Operand get(const ir::Value& value);
  /// With the items of a list that the region made filled in.
  Operand contents(Operand operand);
  void bind(const std::vector<ir::Value*>& values, const Operands& operands);
  void run_node(const ir::Node& node);
  Operand evaluate(const ir::Node& node, Operands inputs);
  Operand call_operator(const ir::Node& node, Operands inputs);
  Operand arithmetic(const ir::Node& node, const Operands& inputs);
  Operand call_builtin(const ir::Node& node, Operands inputs);
  Operand call_method(const ir::Node& node, const Operands& inputs);
  Operand get_item(const Operand& container, const Operand& index);
  Operand get_attribute(const Operand& object, const std::string& name);
  Operands items_of(const Operand& iterable);
  Operand make_list(Operands items);
  Operands& mutable_items(const Operand& list);
  Node* truth(const Operand& operand);
  Node* equal(const Operand& a, const Operand& b);
  Node* identical(const Operand& a, const Operand& b);
  Operand decompose(Spelling spelling);

  const Request& request_;
  const Modes& modes_;
  Survey& survey_;
  const Survey::Trials& trials_;
  std::shared_ptr<Program> program_;
  Tracer tracer_;
  Builder& b_;
  Tape tape_;
  InputReader reader_;
  std::unordered_map<const ir::Value*, Operand> values_;

  std::vector<Scope> scopes_;
  /// How many arms, loops and functions are open in which the region cannot end.
  int nesting_ = 0;
  /// The loop that is being unrolled only if its turns are certain.
  const ir::Node* unrolling_ = nullptr;
  /// How many operators there were when the outermost such loop began.
  size_t unrolled_from_ = 0;
  const ir::Node* current_ = nullptr;
  /// The node that was run at each step, which is the builder's site until the program is finished.
  std::vector<const ir::Node*> sites_;
  /// How many nodes have been run, those of attempts that were undone included.
  int steps_ = 0;
  std::unordered_map<const ir::Node*, Attempts> attempts_;
  std::optional<int> last_step_;
  std::vector<Ending> endings_;

  std::vector<const ir::Node*> operators_;
  int work_ = 0;
  bool has_loop_ = false;
  bool has_branch_ = false;
  bool could_foresee_ = false;
  const ir::Node* obstacle_ = nullptr;
  std::string reason_;
};

}  // namespace rushlight::lowering
