#pragma once

#include "jit/merge.h"
#include "jit/region.h"
#include "lowering/rules/decompose.h"
#include "lowering/tape.h"

namespace rushlight::runtime::jit {

/// The region cannot end there, but may do before the program had this many nodes.
struct EndsSooner : primitives::Unsupported {
  EndsSooner(const char* reason, int before) : Unsupported(reason), before(before) {}
  int before;
};

/// An abstract interpreter. It runs a function's nodes on operands and so builds a tensor program.
/// A branch on what is known, or follows from the sizes and numbers passed in, is simply taken.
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
  /// The same, but that the program ends with the gradients. See `discover_backward`.
  Region finish_backward(const Region& forward);

  const std::vector<Ending>& endings() const { return endings_; }
  bool depends_on_sizes() const { return !reader_.saw_unusable_tensor; }

 private:
  using Operand = primitives::Operand;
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
  struct OverBudget : primitives::Unsupported {
    using Unsupported::Unsupported;
  };
  /// What has been learnt from lowering a loop, which an outer one may have done many times.
  struct Attempts {
    int passes = 0;
    bool needs_first_turn = false;
    bool is_too_long = false;
  };
  struct Checkpoint {
    primitives::Builder::Mark mark;
    primitives::State state;
    std::vector<std::pair<size_t, size_t>> edge_counts;
    size_t operators = 0;
    int work = 0;
    int nesting = 0;
    bool has_branch = false;
  };

  // Control: lowering.cpp.
  Flow run_nodes(const ir::Region& region, size_t first = 0);
  Flow run_terminator(const ir::Node& node);
  Flow run_structure(const ir::Node& node);
  Flow run_if(const ir::Node& node);
  Flow run_predicated(const ir::Node& node, primitives::Node* condition);
  Flow run_loop(const ir::Node& node);
  Flow run_turns(const ir::Node& loop, Operands values, int most, bool only_to_fuse);
  void run_dynamic_loop(const ir::Node& loop, Operands values);
  Operand apply_to_elements(const Operand& function, Operands arguments);
  [[noreturn]] void give_up();
  bool at_ending() const;
  void begin_dynamic_control();
  void keep(Flow flow);
  Flow close_scope(Flow flow);
  Operands merge_predicated(const std::vector<Edge>& edges);
  Checkpoint checkpoint() const;
  void restore(const Checkpoint& checkpoint);

  std::vector<std::pair<int, Operand>> live_registers();

  // Outputs that require grad: lower_history.cpp.
  primitives::Nodes recorded_values(const std::vector<std::pair<int, Operand>>& live);
  History plan_history(const std::vector<std::pair<int, Operand>>& live);
  void check_independence(const primitives::Nodes& outputs) const;
  std::vector<History::Keeping> plan_keeping(const primitives::Nodes& outputs);
  /// The leaf of each input, or null.
  primitives::Nodes input_leaves() const;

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
  primitives::Node* truth(const Operand& operand);
  primitives::Node* equal(const Operand& a, const Operand& b);
  primitives::Node* identical(const Operand& a, const Operand& b);
  Operand decompose(primitives::Spelling spelling);

  const Request& request_;
  std::shared_ptr<primitives::Program> program_;
  primitives::Tracer tracer_;
  primitives::Builder& b_;
  autodiff::Tape tape_;
  InputReader reader_;
  std::unordered_map<const ir::Value*, Operand> values_;
  int cell_count_ = 0;

  std::vector<Scope> scopes_;
  /// How many arms, loops and functions are open in which the region cannot end.
  int nesting_ = 0;
  /// The loop that is being unrolled only if its turns are certain.
  const ir::Node* unrolling_ = nullptr;
  const ir::Node* current_ = nullptr;
  /// How many nodes have been run, those of attempts that were undone included.
  int steps_ = 0;
  std::unordered_map<const ir::Node*, Attempts> attempts_;
  std::optional<int> last_step_;
  std::vector<Ending> endings_;

  std::vector<const ir::Node*> operators_;
  int work_ = 0;
  bool has_loop_ = false;
  bool has_branch_ = false;
  const ir::Node* obstacle_ = nullptr;
  std::string reason_;
};

}  // namespace rushlight::runtime::jit
