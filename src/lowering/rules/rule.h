#pragma once

#include "lowering/rules/decompose.h"

// What the tables of rules are made of.

namespace rushlight::primitives {

/// A call with one argument for each parameter of its rule; None where it was left out.
struct Call {
  Tracer& tracer;
  Builder& b;
  std::vector<Operand> arguments;
  bool method = false;
  bool is_syntax = false;

  bool has(size_t i) const { return arguments[i].kind != Kind::None; }
  const TensorRef& tensor(size_t i) const;
  Node* read(size_t i) const { return tracer.read(*tensor(i)); }
  /// The same, but that it must be of floats.
  Node* read_floats(size_t i) const;
  Node* integer(size_t i) const;
  /// One int, or a sequence of them.
  Nodes integers(size_t i) const;
  /// A number in the element type of `like`.
  Node* number(size_t i, const Node* like, double otherwise) const;
  bool flag(size_t i, bool otherwise = false) const;
  /// A dimension of a tensor of this rank, counted from the front.
  int axis(size_t i, int rank, int otherwise = 0) const;
  std::vector<int> axes(size_t i, int rank) const;
  std::optional<Element> element(size_t i) const;

  Operand result(Node* value, const Order& order = {}) const {
    return Operand::of(tracer.make(value, order));
  }
  Operand strided_result(Node* value, Nodes strides) const {
    return Operand::of(tracer.make_strided(value, std::move(strides)));
  }
  /// Laid out as `empty_like` of the first argument would be, for a memory format that may be None.
  Operand result_like(Node* value, const Operand& format = {}) const;
};

struct Rule {
  enum Traits : uint8_t {
    kFree = 0,
    /// It computes elements.
    kArithmetic = 1,
    /// It does, and with a trailing underscore writes them to its first argument.
    kHasInPlace = 3,
    /// It does, and is worth a kernel even alone.
    kBeatsLibrary = 5,
  };

  /// Separated by spaces.
  std::string_view names;
  /// Separated by spaces. "?" ends an optional one. "..." ends a sequence of ints that may be spelled
  /// item by item. Those after "*" go by keyword.
  std::string_view parameters;
  Traits traits;
  std::function<Operand(const Call&)> apply;
};
using Rules = std::vector<Rule>;

Rules pointwise_rules();
Rules view_rules();
Rules copy_rules();
Rules reduction_rules();
Rules product_rules();
Rules attention_rules();
Rules pooling_rules();
Rules factory_rules();

// Parts that several tables use.
const TensorRef& tensor_of(const Operand& operand);
Node* integer_of(const Operand& operand);
int wrap_axis(int64_t axis, int rank);
/// A Python number as an element, if it is in range.
Node* convert_number(Tracer& tracer, const Operand& number, Element element);
/// `torch.result_type`, over tensors and numbers.
Element result_type(Tracer& tracer, std::span<const Operand> operands);
Element default_float(const Tracer& tracer);
/// The order of `empty_like`, for a memory format that may be None.
Order order_like(Tracer& tracer, const TensorRef& tensor, const Operand& format = {});
/// Whether `suggest_memory_format` says channels last.
bool is_channels_last(Tracer& tracer, const TensorRef& tensor);
/// A position in [0, size) from one that may count from the end.
Node* wrap_index(Tracer& tracer, Node* index, Node* size);
TensorRef select(Tracer& tracer, const TensorRef& tensor, int axis, Node* index);
/// `length` is settled, and the range is in bounds.
TensorRef narrow(Tracer& tracer, const TensorRef& tensor, int axis, Node* start, Node* length,
                 Node* step = nullptr);
TensorRef unsqueeze(Tracer& tracer, const TensorRef& tensor, int axis);
TensorRef permute(Tracer& tracer, const TensorRef& tensor, const std::vector<int>& axes);
/// `destination.copy_(source)`, from a tensor or a number.
void assign(Tracer& tracer, const TensorRef& destination, const Operand& source);

}  // namespace rushlight::primitives
