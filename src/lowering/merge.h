#pragma once

#include "autodiff/junction.h"
#include "lowering/merged_size.h"

// Where paths of control meet, at the end of a block or the head of a loop, lowering must go on with one
// state. Each path is sealed as an Edge, with its own values and tracer state. A Merge absorbs the edges into
// a pattern for each value, list, slot and storage, and then makes a receiver for each part that differs.
//
// Patterns only ever widen, from "the same" to "varies" to "cannot be read". So a loop is lowered again until
// a pass learns nothing, and that ends. A merged tensor gets a new storage with the roots of all that it may
// be, so that a later write through any of them is noticed, and a run-time origin that says which it was.

namespace rushlight::lowering {

/// A path of control on its way to the end of a node, or to the next turn of a loop.
struct Edge {
  /// Null for the return from a function.
  const ir::Node* target = nullptr;
  bool repeats = false;
  std::vector<Operand> values;

  // Set by `seal`.
  State state;
  /// Only in a whole method are these tracked, or rows of a batch.
  std::map<const Tensor*, Node*> reads;
  /// Those of them that require grad.
  std::set<const Tensor*> with_history;
  /// Inside a batch: each of those values, and each content that is a row, for all the rows.
  std::map<const Node*, Node*> stacks;
  size_t change_count = 0;
  Body* body = nullptr;
  Node* predicate = nullptr;
  /// For the one way out of a counted loop: what the sizes that have grown steadily have come to.
  std::map<Node*, Node*> final_sizes;
  /// It leaves a loop that was lowered leniently.
  bool is_lenient = false;

  /// Records how things stand, which is needed once the path may meet another.
  void seal(Tracer& tracer);
  /// Gives it the tensor objects as they were then, where a later path has made them require grad.
  void ignore_later_changes(const Tracer& tracer);
};

/// Stands for `core::undefined`, which fits anything.
inline constexpr const char* kUndefined = "it reads a value that is not defined";

/// What holds where sealed edges meet. What is the same on all of them stays as it is, and the rest
/// becomes parameters. Edges that cannot be reconciled throw Unsupported.
class Merge {
 public:
  /// At the head of a loop, most numbers are taken to vary from the start. If it `is_lenient`, sizes may
  /// differ, and a value may be None on some paths. Elsewhere in a whole method those may only stay so.
  Merge(Tracer& tracer, const Edge& first, bool is_loop, bool is_lenient = false);

  void absorb(const Edge& edge);
  /// After a pass over a loop. `turns` is the most that it takes, or null.
  void allow_growth(Node* turns);
  /// Differs after `absorb` has learnt something.
  std::vector<int64_t> summary();

  /// Makes the tracer's state the merged one, gives `owner` its receivers, and gives
  /// the merged values.
  std::vector<Operand> enter(Node* owner);
  /// What an edge that has been absorbed passes to those parameters.
  Nodes operands(const Edge& edge) const;
  /// To be called once all the edges have passed theirs.
  void close();
  /// Ends the edge's body with checks that what it has grown still fits.
  void check_room(const Edge& edge) const;
  /// What the sizes are after `turns` turns, for those to which each of the `repeats` adds the same.
  std::map<Node*, Node*> sizes_after(Node* turns, const Edge& entry, std::span<const Edge> repeats) const;

 private:
  /// What the elements that a parameter is given may be, besides plain.
  struct Cargo {
    bool is_tracked = false;
    bool is_row = false;

    void absorb(const Node* value);
  };
  struct Pattern {
    /// The first that is defined.
    std::optional<Operand> sample;
    bool varies = false;
    std::vector<Pattern> items;
    bool maybe_int = false;
    /// It is None on some edge, which `sample` does not show; and on one it already may be.
    bool has_none = false;
    bool has_maybe_none = false;
    /// For a tensor that is a number on some edges: one, for those. It already may be on some.
    std::vector<Pattern> numbers;
    bool has_maybe_number = false;

    // For a container. If its cell differs between edges, it gets a new one, and the others can no longer be
    // used.
    std::vector<int> cells;
    bool is_copied = false;
    /// One, of what is in the cell.
    std::vector<Pattern> content;

    // For a tensor.
    std::vector<TensorRef> history;
    std::vector<MergedSize> sizes;
    Order order;
    bool loose = false;
    bool unreadable = false;
    bool has_history = false;
    bool loses_history = false;
    Cargo cargo;
    bool is_stand_in = false;
    std::set<int> roots;
  };
  struct Stored {
    bool varies = false;
    bool origin_varies = false;
    bool unreadable = false;
    Cargo cargo;
  };
  /// Finds in an edge the operand that a pattern describes, or null where it is undefined.
  using Finder = std::function<const Operand*(const Edge&)>;
  using Provider = std::function<Node*(const Edge&)>;

  struct SizeParameter {
    const MergedSize* size;
    Provider provider;
  };

  void absorb(Pattern& pattern, const Operand& operand, const Edge& edge);
  void absorb_value(Pattern& pattern, const Operand& operand, const Edge& edge);
  void absorb_tensor_or_number(Pattern& pattern, const Operand& operand, const Edge& edge);
  void absorb_container(Pattern& pattern, const Operand& container, const Edge& edge);
  void absorb_cell(int cell, int grown, Pattern& pattern, const Edge& edge);
  void absorb_number(Pattern& pattern, const Operand& operand);
  void absorb_tensor(Pattern& pattern, const TensorRef& tensor, const Edge& edge);
  void absorb_sizes(Pattern& pattern, const Tensor& tensor, const Edge& edge);
  void absorb_strides(Pattern& pattern, const TensorRef& tensor);
  void absorb_contents(const Edge& edge);
  void make_vary(Pattern& pattern);
  void for_each_pattern(const std::function<void(Pattern&)>& visit);
  bool is_visible(const Tensor& tensor) const;
  Operand enter(Pattern& pattern, const Finder& find);
  Operand enter_tensor_or_number(Pattern& pattern, const Finder& find);
  Operand enter_value(Pattern& pattern, const Finder& find);
  int enter_copy(Pattern& pattern, const Finder& find);
  Operand enter_tensor(Pattern& pattern, const Finder& find);
  Node* enter_size(MergedSize& size, Provider provider);
  void keep_apart();
  Node* add_parameter(Element element, Shape shape, Provider source);
  /// One for a tensor's elements, which is then tracked or a row as they are.
  Node* add_elements(Element element, Shape shape, Cargo cargo, const Provider& provider);

  Tracer& tracer_;
  Builder& b_;
  const State first_;
  const bool is_loop_;
  const bool is_lenient_;
  const int storage_count_;
  int edge_count_ = 0;
  /// Of containers inside each other.
  int depth_ = 0;

  std::vector<Pattern> values_;
  std::map<int, Pattern> cells_;
  std::map<int, Pattern> slots_;
  std::map<int, Pattern> gradients_;
  std::map<int, Stored> contents_;
  /// The storage of each tensor on the edge being absorbed, and the tensors that have shared memory on any.
  std::vector<std::pair<const Pattern*, int>> on_edge_;
  std::set<std::pair<const Pattern*, const Pattern*>> touching_;
  bool clock_varies_ = false;

  // Set by `enter`.
  Node* owner_ = nullptr;
  std::vector<Provider> providers_;
  std::optional<autodiff::Junction> junction_;
  std::map<std::vector<TensorRef>, Operand> merged_tensors_;
  std::vector<std::pair<const Pattern*, int>> merged_storages_;
  std::vector<SizeParameter> size_parameters_;
  std::map<std::vector<int>, int> copies_;
};

}  // namespace rushlight::lowering
