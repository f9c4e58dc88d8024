#pragma once

#include "lowering/tracer.h"

namespace rushlight::runtime::jit {

/// A path of control on its way to the end of a node, or to the next turn of a loop.
struct Edge {
  /// Null for the return from a function.
  const ir::Node* target = nullptr;
  bool repeats = false;
  std::vector<primitives::Operand> values;

  // Set by `seal`.
  primitives::State state;
  std::map<const primitives::Tensor*, primitives::Node*> reads;
  /// Those of them that require grad.
  std::set<const primitives::Tensor*> with_history;
  primitives::Body* body = nullptr;
  primitives::Node* predicate = nullptr;

  /// Records how things stand, which is needed once the path may meet another.
  void seal(primitives::Tracer& tracer);
};

/// Stands for `core::undefined`, which fits anything.
inline constexpr const char* kUndefined = "it reads a value that is not defined";

/// What holds where sealed edges meet. What is the same on all of them stays as it is, and the rest
/// becomes parameters. Edges that cannot be reconciled throw Unsupported.
class Merge {
 public:
  /// At the head of a loop, numbers are taken to vary from the start.
  Merge(primitives::Tracer& tracer, const Edge& first, bool is_loop);

  void absorb(const Edge& edge);
  /// Differs after `absorb` has learnt something.
  std::vector<int64_t> summary() const;

  /// Makes the tracer's state the merged one, adds the parameters of `owner` to `receivers`, and gives
  /// the merged values.
  std::vector<primitives::Operand> enter(primitives::Node* owner, primitives::Nodes& receivers);
  /// What an edge that has been absorbed passes to those parameters.
  primitives::Nodes operands(const Edge& edge) const;

 private:
  struct Pattern {
    /// The first that is defined.
    std::optional<primitives::Operand> sample;
    bool varies = false;
    std::vector<Pattern> items;
    bool maybe_int = false;

    // For a tensor.
    std::vector<primitives::TensorRef> history;
    primitives::Order order;
    bool loose = false;
    bool unreadable = false;
    bool has_history = false;
    std::set<int> roots;
  };
  struct Stored {
    bool varies = false;
    bool origin_varies = false;
    bool unreadable = false;
  };
  /// Finds in an edge the operand that a pattern describes, or null where it is undefined.
  using Finder = std::function<const primitives::Operand*(const Edge&)>;
  using Source = std::function<primitives::Node*(const Edge&)>;

  void absorb(Pattern& pattern, const primitives::Operand& operand, const Edge& edge);
  void absorb_number(Pattern& pattern, const primitives::Operand& operand);
  void absorb_tensor(Pattern& pattern, const primitives::TensorRef& tensor, const Edge& edge);
  void absorb_contents(const Edge& edge);
  bool is_visible(const primitives::Tensor& tensor) const;
  primitives::Operand enter(const Pattern& pattern, const Finder& find);
  primitives::Operand enter_tensor(const Pattern& pattern, const Finder& find);
  primitives::Node* add_parameter(primitives::Element element, primitives::Shape shape, Source source);

  primitives::Tracer& tracer_;
  primitives::Builder& b_;
  const primitives::State first_;
  const bool is_loop_;
  const int storage_count_;
  int edge_count_ = 0;

  std::vector<Pattern> values_;
  std::map<int, Pattern> cells_;
  std::map<int, Pattern> slots_;
  std::map<int, Stored> contents_;
  bool clock_varies_ = false;

  // Set by `enter`.
  primitives::Node* owner_ = nullptr;
  primitives::Nodes* receivers_ = nullptr;
  std::vector<Source> sources_;
  std::map<std::vector<primitives::TensorRef>, primitives::Operand> merged_tensors_;
};

}  // namespace rushlight::runtime::jit
