#pragma once

#include "lowering/counts.h"
#include "lowering/merge.h"
#include "lowering/region.h"
#include "lowering/rules/decompose.h"
#include "lowering/tape.h"
#include "lowering/whole.h"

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

  /// Or that it only counts.
  Region finish_probe();

  /// Instead of all those.
  Whole run_whole(const WholeRequest& request);

  const std::vector<Ending>& endings() const { return endings_; }
  /// Whether it has met a branch on tensors that follow from the sizes alone.
  bool could_foresee() const { return could_foresee_; }
  EqualSizes equal_sizes() const { return find_equal_sizes(*program_, reader_.coordinate_words); }
  const Counts& counts() const { return counts_; }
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
    /// Of a loop that is kept: the contents of the parameters that are stacked lists.
    std::map<size_t, Operand> stacked;
    /// The first branch on computed values that has led to one of its exits.
    const ir::Node* branch = nullptr;
  };
  struct Reached {};
  /// No other way to lower a loop is tried after this.
  struct OverBudget : Unsupported {
    explicit OverBudget(int steps)
        : Unsupported("lowering it was given up after " + std::to_string(steps) + " steps") {}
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
    // Only a whole method goes on to these.
    /// As Peel and Keep, but that sizes may vary, lists may grow, and a value may be None in some turns.
    PeelLeniently,
    KeepLeniently,
    /// As PeelLeniently, but that a branch whose arms differ in kinds or in known sizes forks the turn.
    PeelForking,
    /// Its turns are written out, with a guard or a fork at each way out.
    Split,
  };
  /// What has been learnt from lowering a loop, which an outer one may have done many times.
  struct Attempts {
    int passes = 0;
    bool needs_first_turn = false;
    bool is_too_long = false;
    /// The one that last served in a whole method.
    std::optional<Strategy> served;
    /// The branches that fork its turns.
    std::set<const ir::Node*> splits;
  };
  /// A turn that forks is lowered once for each way through it. Each way is a Block, which is left for the
  /// next where the data go another way. Until then the turn has had no effect, so the next starts it again.
  struct Way {
    const ir::Node* loop = nullptr;
    Node* block = nullptr;
    std::map<Fork, bool> wanted;
    std::vector<std::pair<Fork, bool>> answers;
  };
  /// A computed condition that a fork has settled, wherever `witness` is visible.
  struct Settled {
    const Node* condition = nullptr;
    bool holds = false;
    const Node* witness = nullptr;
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
    size_t answers = 0;
    size_t changes = 0;
  };
  /// What must be put back when an attempt is given up from deep inside.
  struct Surroundings {
    /// The calls and the turns written out that the current node is in.
    Fork place;
    /// The `try`s around it that may catch.
    std::vector<const ir::Node*> handlers;
    bool is_lenient = false;
    /// The loop being unrolled is split.
    bool forks_at_exits = false;
    /// Of the innermost loop that is kept, if its turns may fork.
    std::shared_ptr<Way> way;
  };

  // Control: lowering.cpp.
  Flow run_nodes(const ir::Region& region, size_t first = 0);
  Flow run_terminator(const ir::Node& node);
  Flow run_structure(const ir::Node& node);
  Flow run_if(const ir::Node& node);
  /// Goes on with one arm.
  Flow run_arm(const ir::Node& node, bool first);
  Flow run_predicated(const ir::Node& node, Node* condition);
  Operand apply_to_elements(const Operand& function, Operands arguments);
  /// Throws Unsupported once a budget is used up.
  void spend_step();
  [[noreturn]] void give_up();
  bool at_ending() const;
  bool is_on_every_path() const;
  void begin_dynamic_control();
  void keep(Flow flow);
  Flow close_scope(Flow flow);
  Operands merge_predicated(const std::vector<Edge>& edges);
  Checkpoint checkpoint() const;
  void restore(const Checkpoint& checkpoint);

  // Loops: lower_loops.cpp.
  Flow run_loop(const ir::Node& node);
  std::vector<Strategy> strategies_for(const ir::Node& loop);
  /// Tries again, with the lists stacked that turn out to grow inside the node.
  Flow run_stacking_lists(const ir::Node& node, const std::function<Flow()>& run);
  Flow run_loop_by(Strategy strategy, const ir::Node& loop, Operands values);
  Flow run_turns(const ir::Node& loop, Operands values, int most, bool only_to_fuse);
  void run_dynamic_loop(const ir::Node& loop, Operands values, bool forks);
  /// One pass over the body. False if it has to be made again, as it has found a branch to split.
  bool run_forking_turn(const ir::Node& loop, const Operands& parameters);
  /// Whether a turn has made a tensor from before the loop require grad, which only the first turn would.
  bool changes_older_tensor(const ir::Node& loop, const Edge& entry, const Checkpoint& start) const;
  /// The edges that have been kept since the checkpoint.
  std::vector<Edge*> edges_since(const Checkpoint& start);
  /// Whether the loop being unrolled may be written out for one count of turns among others.
  bool may_guard_turns() const;

  // What only a whole method has: lower_whole.cpp.
  void begin_whole(const WholeRequest& request);
  void describe_whole();
  bool is_split(const ir::Node& node) const { return course_ != nullptr && course_->splits.contains(&node); }
  void note_join(const ir::Node& node);
  int add_site(const ir::Node* node, Site::Means means = Site::Means::Error);
  /// Whether this branch on a computed condition forks, and notes it if it might.
  bool forks_at(const ir::Node& branch, const Node* condition);
  bool choose_path(Node* condition, bool first_answer);
  /// The condition, or a constant if a fork on the way here has settled it.
  Node* as_settled(Node* condition);
  Node* find_capacity();
  /// Gives nothing if control goes on to the next node.
  std::optional<Flow> run_whole_node(const ir::Node& node);
  /// Runs a node in a loop once for each of the two that this input may be.
  Flow run_on_either(const ir::Node& node, const ir::Value& input);
  Flow run_call(const std::string& callee, const Operands& arguments);
  Operand call_closure(const Operand& function, Operands arguments);
  Flow run_try(const ir::Node& node);
  /// Goes on with the innermost handler.
  Flow run_handler(const Operand& exception);
  /// The exception of a check that fails at the current node, if a handler may take it and its class is
  /// certain.
  std::optional<Operand> exception_for(Status status);
  Operand make_exception(const ir::Class& type);
  bool divert(Node* condition, Status status);

  // The containers and objects of a whole method: lower_containers.cpp. Each gives nothing for a node that is
  // no such thing's.
  std::optional<Operand> evaluate_on_containers(const ir::Node& node, const Operands& inputs);
  std::optional<Operand> evaluate_on_list(const ir::Node& node, const Operands& inputs);
  std::optional<Operand> evaluate_on_stacked(const ir::Node& node, const Operands& inputs);
  std::optional<Operand> evaluate_on_mapping(const ir::Node& node, const Operands& inputs);
  std::optional<Operand> evaluate_on_columns(const ir::Node& node, const Operands& inputs);
  std::optional<Operand> evaluate_on_walk(const ir::Node& node, const Operands& inputs);
  std::optional<Operand> combine_sets(const ir::Node& node, const Operands& inputs);
  std::optional<Operand> call_on_lists(const Spelling& spelling);
  /// For a NumPy array that torch is given: lower_arrays.cpp.
  std::optional<Operand> array_for_torch(const std::string& builtin, const Operand& given);
  Operand call_stacked_method(const std::string& name, const Operands& inputs);
  Operand sorted(const Operand& iterable);
  /// Its content, stacked if it is not yet.
  Operand columns_of(const Operand& container);
  Operand call_list_method(const std::string& name, const Operands& inputs);
  Operand call_dict_method(const std::string& name, const Operands& inputs);
  Operand choose_item(const Operands& items, const Operand& index);
  Operand& content_of(const Operand& container);
  bool is_growing(const Operand& operand);
  Operand make_container(Kind kind, Operand content);
  /// What was stacked stays so in a loop.
  void refill(const Operand& container, Operand content);
  void extend(const Operand& list, const Operand& more);
  /// The pair of a key and its value, or null.
  Operand* find_entry(const Operand& mapping, const Operand& key);
  void set_entry(const Operand& mapping, const Operand& key, const Operand& value);

  // The dicts of a region: lower_dicts.cpp.
  std::optional<Operand> evaluate_on_dict(const ir::Node& node, Operands inputs);
  /// With a cell, if it is a dict that the region is given.
  Operand opened(const Operand& dict);

  std::vector<const ir::Value*> live_values() const;
  Operands operands_of(const std::vector<const ir::Value*>& values) const;
  /// Ends the program with what hands these on.
  Region hand_on(const Operands& results);

  // Outputs that require grad: lower_history.cpp.
  Nodes recorded_values(const Operands& live);
  History plan_history(const Operands& live);
  void check_independence(const Nodes& outputs) const;
  History plan_replay(const Nodes& outputs, std::span<const TensorRef> tensors);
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
  bool can_lower(const ir::Node& node) const;
  /// Whether the node only keeps its inputs, or tests them for None.
  static bool passes_on(const ir::Node& node);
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
  Counts counts_;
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

  /// Null but for a whole method.
  const Course* course_ = nullptr;
  Whole whole_;
  Surroundings around_;
  std::vector<Settled> settled_;
  /// While paths are being joined, the first branch that parted them.
  const ir::Node* joining_ = nullptr;
  std::map<int, Site::Means> site_meanings_;
  /// No two of these are one object in eager.
  std::set<TensorRef> new_views_;
  std::vector<ir::Class> exception_classes_;
};

}  // namespace rushlight::lowering
