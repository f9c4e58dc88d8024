#pragma once

#include <functional>

#include "lowering/tracing/strides.h"

namespace rushlight::lowering {

/// Memory that tensors see.
struct Storage {
  /// The tensor that it was made for.
  TensorRef base;
  /// For an input's: its first content, and its place among the region's inputs.
  Node* initial = nullptr;
  int input = -1;
  bool requires_grad = false;
  /// Where paths of control meet, a storage stands for whichever one the path brought. Two storages
  /// may be the same memory if they have a root in common.
  std::set<int> roots;
  bool is_merged = false;
  /// Those that were merged with it, and are surely other memory whatever their roots.
  std::set<int> apart;
  /// It is a copy of what eager would share with its roots, so it must not be written.
  bool is_stand_in = false;
  /// For an input that requires grad, its first content as a leaf.
  Node* leaf = nullptr;
  /// It is another storage's memory, with a place of its own in autograd's graph.
  bool is_variable = false;
  /// It was merged from tensors of which one requires grad.
  bool lost_history = false;
  /// For an input: a derivative has been taken on the assumption that it is a leaf with no hooks.
  bool differentiated = false;
  /// Whether it has been written as eager counts in its version, and as a norm's statistics, which eager does
  /// not.
  bool has_counted_write = false;
  bool has_hidden_write = false;
  /// For an input: rows have been batched on the assumption that it overlaps no other.
  bool stands_apart = false;
  /// How often its tensor has been given other `data`.
  int generation = 0;
  /// Whether it is an input with just the strides that eager would see: an argument of a whole method.
  bool has_exact_strides = false;
  /// For an input: the region has made it require grad, and had used it or asked about it before.
  bool gets_grad = false;
  bool was_seen_without_grad = false;
  /// It is a variable that the region made out of a whole new tensor.
  bool is_new_leaf = false;
};

struct Content {
  /// Null once a write to another storage may have changed it.
  Node* value = nullptr;
  /// An int that tells, at run time, which tensor it is: positive for a whole new one, or else -1.
  Node* origin = nullptr;
  /// A large input with a part written, which could only be read again by copying all of it.
  bool is_patched = false;

  bool operator==(const Content&) const = default;
};

/// A function transform that has been entered.
struct Level {
  enum class Transform : uint8_t { Grad, Jvp, Vmap, Rows };
  Transform transform = Transform::Grad;
  /// Unique in the region.
  int id = 0;
  int first_storage = 0;
  bool grad_was_enabled = false;
  /// Of a batch.
  Node* size = nullptr;
  /// Of `vmap`: "error", "same" or "different".
  std::string randomness;
};

/// The modes that only a whole method changes, besides the grad mode. They must agree where paths meet.
struct Switches {
  /// By device type.
  std::set<std::string> autocasts;
  std::map<std::string, std::string> autocast_dtypes = {{"cpu", "bfloat16"}, {"cuda", "float16"}};
  int autocast_nesting = 0;
  bool caches_casts = true;
  /// For each inference mode that has been entered: whether it is on, and whether grad was before it.
  std::vector<std::pair<bool, bool>> inference;
  /// The level of dual tensors, if it is open.
  std::optional<int> dual_level;
  /// The tape's numbers for the tensor hooks that are in force.
  std::set<int> hooks;
  /// As in Modes. A region may change these too, if it puts them back.
  uint8_t attention_kernels = 0;

  bool has_plain_attention() const { return (attention_kernels & 1U) != 0; }
  bool has_fused_attention() const { return (attention_kernels & 2U) != 0; }

  bool operator==(const Switches&) const = default;
};

/// All that can differ between two paths of control.
struct State {
  std::map<int, Content> contents;
  /// The items of the containers that the region made or owns, each as a tuple. See containers.h.
  std::map<int, Operand> cells;
  std::map<int, Operand> stored_slots;
  /// Goes up with each turn of a loop, so that the tensors made in different turns differ in origin.
  Node* clock = nullptr;
  bool grad_enabled = false;
  std::vector<Level> levels;
  Switches switches;
  /// The `grad` of each leaf that has been given one, or None, by its storage.
  std::map<int, Operand> gradients;
};

/// Gives functional primitives the behaviour of eager's tensors: views, writes in place and strides.
class Tracer {
 public:
  explicit Tracer(Program& program);

  TensorRef add_input(Node* input, int place, bool requires_grad);
  /// A new tensor, row-major unless there is an `order`.
  TensorRef make(Node* value, const Order& order = {});
  /// The same, with strides that are dense in some order.
  TensorRef make_strided(Node* value, Nodes strides);
  /// A copy that stands for memory which eager shares with the sources. A write to either side is refused.
  TensorRef make_stand_in(Node* value, std::span<const TensorRef> sources);
  /// Gives the number of a new cell.
  int make_cell(Operand content);
  /// A view with `to[d] = map[d]` of its index.
  TensorRef view(const TensorRef& tensor, Shape shape, const IndexMap& map);
  TensorRef alias(const TensorRef& tensor) {
    return view(tensor, tensor->shape, builder.identity_map(tensor->rank()));
  }
  /// Null where eager could not make it a view.
  TensorRef reshaped_view(const TensorRef& tensor, const Shape& shape);

  Node* read(const Tensor& tensor);
  /// Null where `read` would refuse.
  Node* try_read(const Tensor& tensor);
  /// `value` has the tensor's shape and element type.
  void write(const TensorRef& tensor, Node* value);
  /// Eager's answer is an error, or is undefined, when a source partly overlaps what it is written to.
  void forbid_partial_overlap(const Tensor& written, const Tensor& source);
  /// Whether autograd would now record what is done with the tensor, were it to require grad.
  bool records(const Tensor& tensor) const;
  bool requires_grad(const Tensor& tensor) const;
  bool is_inside(Level::Transform transform) const;
  /// Whether its memory was made inside the innermost transform, if there is one.
  bool is_local(const Tensor& tensor) const;
  /// The same memory under a new name, whose content is `value`.
  TensorRef make_variable(const Tensor& tensor, Node* value);
  /// `tensor.requires_grad_()`, which changes the tensor object itself.
  void require_grad(const TensorRef& tensor);

  Content content_of(int storage, const State& in) const;
  /// Whether it names the device that the tensors are on.
  bool is_here(const Operand& place) const;
  bool may_alias(int a, int b) const;

  /// The size to use for a new dimension: a constant if it is 1. One that varies needs a `limit`, but in a
  /// whole method.
  Node* settle(Node* size, Node* limit = nullptr);
  /// Whether it is a multiple of `zero_size`.
  bool is_zero(const Node* size) const;
  /// Whether the condition holds. Where the data decide that, a whole method is lowered once for each answer.
  bool assume(Node* condition, bool first_answer = true);
  /// Whether lowering may go on as if the condition held, as it nearly always does. If not, it may or may
  /// not.
  bool speculate(Node* condition);
  /// Checks that two sizes are equal, and gives the better known.
  Node* unify(Node* a, Node* b);
  Shape broadcast_shapes(const Shape& a, const Shape& b);
  /// `value`, stretched to `shape`, which it must fit.
  Node* stretch(Node* value, const Shape& shape);
  /// Like Builder::check, but only where `predicate` holds.
  void check(Node* condition, Status failure);

  Builder builder;
  State state;
  std::vector<Storage> storages;
  /// Inside the function of a `map_`: the elements that take the path being lowered.
  Node* predicate = nullptr;

  /// To make a tensor require grad changes more than the state, so an attempt that fails must undo it.
  struct Change {
    TensorRef tensor;
    /// A copy of the object as it was, or itself if only its storage has changed.
    TensorRef before;
    std::function<void()> undo;
  };
  std::vector<Change> changes;

  /// What the operator being lowered has read: the storages, and their contents as autograd sees them.
  std::vector<std::pair<int, Node*>> reads;
  /// The roots of the storages that eager would have saved for a backward pass.
  std::set<int> saved;
  /// For each write to one of those, after which eager's backward pass may be an error: the ids of the nodes
  /// from the old content up to the write. Whatever saved that content is among them.
  std::vector<std::pair<int, int>> spoiled;
  /// Goes up when an input is written, differentiated by, or has to stand apart.
  int input_changes = 0;

  /// A dict that a region is given and has looked into: the entries that it came with, and its cell.
  struct GivenDict {
    Operand entries;
    int cell = -1;
  };
  /// By their places among the inputs.
  std::map<int, GivenDict> given_dicts;

  // What depends on the call being lowered, or on the run time.
  /// False in inference mode, and where saved tensors go through hooks.
  bool may_record = true;
  /// Every size that can be is made a constant.
  bool fixes_sizes = false;
  /// There is no interpreter to fall back on, so whatever can be lowered is, however slowly it runs.
  bool is_whole = false;
  std::optional<Element> default_element;
  /// Where all its tensors are.
  std::string device;
  bool is_on_gpu = false;
  bool is_current_device = true;
  /// `is_here` has counted on that.
  mutable bool needs_current_device = false;

  double (*clamp_slope_at_bound)(bool is_tensor) = nullptr;
  bool (*fuses_attention_of)(bool has_batch, bool stretches_heads) = nullptr;
  std::function<std::shared_ptr<const ir::Class>(std::string_view name)> find_class;
  /// Applies a function value to numbers that stand for each element of a tensor.
  std::function<Operand(const Operand& function, std::vector<Operand> arguments)> apply_to_elements;
  /// Applies a function value to operands, in a whole method.
  std::function<Operand(const Operand& function, std::vector<Operand> arguments)> call;
  /// Gives the default random number generator, which is an input.
  std::function<TensorRef()> default_generator;
  bool (*draws_through_mkl)() = nullptr;
  /// In a region that may take counts: see lowering/counts.h.
  std::function<Node*(Node* computed)> expect_count;
  /// Whether every call that ends well comes to the node being lowered, and only once.
  std::function<bool()> is_on_every_path;

  // Only a whole method has these.
  /// The size of an empty dimension. No primitive has a constant one, so this is 0 in a form that may vary.
  Node* zero_size = nullptr;
  /// What `assume` and `speculate` do with a computed condition.
  std::function<bool(Node* condition, bool first_answer)> choose_path;
  std::function<bool(Node* condition)> try_speculation;
  /// Gives the capacity of the node being lowered: an argument that the caller raises until it is enough.
  std::function<Node*()> find_capacity;
  /// For each capacity, the site of the checks that ask for more of it.
  std::map<const Node*, int> capacity_sites;

 private:
  /// Gives the result of the operator being lowered its place in autograd's graph.
  Node* record(Node* value);
  Node* follow(Node* value, std::span<const Step> steps);
  Node* replace(Node* whole, std::span<const Step> steps, Node* part);
  /// An invariant that the size does not exceed, or null if none follows from how it is computed.
  Node* derive_limit(Node* size);

  int cell_count_ = 0;
};

}  // namespace rushlight::lowering
