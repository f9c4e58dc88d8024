#pragma once

#include <functional>

#include "primitives/strides.h"

namespace rushlight::primitives {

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

/// All that can differ between two paths of control.
struct State {
  std::map<int, Content> contents;
  /// The items of the lists that the region made, each as a tuple.
  std::map<int, Operand> cells;
  std::map<int, Operand> stored_slots;
  /// Goes up with each turn of a loop, so that the tensors made in different turns differ in origin.
  Node* clock = nullptr;
};

/// Gives functional primitives the behaviour of eager's tensors: views, writes in place and strides.
class Tracer {
 public:
  explicit Tracer(Program& program);

  TensorRef add_input(Node* input, int place, bool requires_grad);
  /// A new tensor, row-major unless there is an `order`.
  TensorRef make(Node* value, const Order& order = {});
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
  Content content_of(int storage, const State& in) const;
  bool may_alias(int a, int b) const;

  /// The size to use for a new dimension: a constant if it is 1. One that varies needs a `limit`.
  Node* settle(Node* size, Node* limit = nullptr);
  /// Checks that two sizes are equal, and gives the better known.
  Node* unify(Node* a, Node* b);
  Shape broadcast_shapes(const Shape& a, const Shape& b);
  /// `value`, stretched to `shape`, which it must fit.
  Node* stretch(Node* value, const Shape& shape);
  /// Like Builder::check, but only where `predicate` holds.
  void check(Node* condition);

  Builder builder;
  State state;
  std::vector<Storage> storages;
  /// Inside the function of a `map_`: the elements that take the path being lowered.
  Node* predicate = nullptr;

  // What depends on the call being lowered, or on the run time.
  bool grad_enabled = false;
  /// Every size that can be is made a constant.
  bool fixes_sizes = false;
  std::optional<Element> default_element;
  std::function<std::shared_ptr<const ir::Class>(std::string_view name)> find_class;
  /// Applies a function value to numbers that stand for each element of a tensor.
  std::function<Operand(const Operand& function, std::vector<Operand> arguments)> apply_to_elements;

 private:
  Node* follow(Node* value, std::span<const Step> steps);
  Node* replace(Node* whole, std::span<const Step> steps, Node* part);
};

}  // namespace rushlight::primitives
