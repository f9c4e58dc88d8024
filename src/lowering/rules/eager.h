#pragma once

#include "lowering/rules/rule.h"

// Eager's operators as C++ expressions. An operator that is spelled here as eager spells it gets eager's
// promotion, broadcasting and strides from its parts.

namespace rushlight::lowering {

/// An argument that goes by keyword.
struct Named {
  std::string name;
  Operand value;
};

inline Operand operand_of(Builder& /*b*/, Operand value) { return value; }
inline Operand operand_of(Builder& /*b*/, TensorRef tensor) { return Operand::of(std::move(tensor)); }
inline Operand operand_of(Builder& /*b*/, Node* number) { return Operand::of(number); }
inline Operand operand_of(Builder& /*b*/, const char* text) { return Operand::of(Kind::Str, text); }
inline Operand operand_of(Builder& /*b*/, Element dtype) {
  return Operand::of(Kind::Dtype, std::string(info(dtype).name));
}
inline Operand operand_of(Builder& b, bool value) { return Operand::of(b.boolean(value)); }
inline Operand operand_of(Builder& b, int value) { return Operand::of(b.integer(value)); }
inline Operand operand_of(Builder& b, double value) { return Operand::of(b.real(value)); }
template <class Item>
Operand operand_of(Builder& b, const std::vector<Item>& values) {
  std::vector<Operand> items;
  for (const Item& value : values) items.push_back(operand_of(b, value));
  return Operand::tuple(std::move(items));
}

struct Eager : Operand {
  Eager(Tracer& tracer, Operand value) : Operand(std::move(value)), tracer(&tracer) {}
  /// The argument `name`, which must be a tensor.
  Eager(const Call& call, std::string_view name) : Eager(call.tracer, Operand::of(call.tensor(name))) {}
  /// A new contiguous tensor.
  Eager(const Call& call, Node* value) : Eager(call.tracer, call.result(value)) {}

  /// `torch.name(arguments...)`
  template <class... Arguments>
  static Eager call(Tracer& tracer, std::string_view name, const Arguments&... arguments) {
    Spelling spelling{name};
    (add(tracer.builder, spelling, arguments), ...);
    return {tracer, decompose(tracer, std::move(spelling))};
  }
  /// `torch.name(this, arguments...)`
  template <class... Arguments>
  Eager operator()(std::string_view name, const Arguments&... arguments) const {
    return call(*tracer, name, *this, arguments...);
  }

  /// Of a tuple.
  Eager item(size_t i) const { return {*tracer, items[i]}; }
  int rank() const { return tensor_of(*this)->rank(); }
  /// The axis may count from the end.
  Node* size(int axis) const { return tensor->shape[wrap_axis(axis, rank())]; }
  Node* read() const { return tracer->read(*tensor_of(*this)); }

  Tracer* tracer;

 private:
  static void add(Builder& /*b*/, Spelling& spelling, const Named& argument) {
    spelling.keywords.push_back(argument.name);
    spelling.arguments.push_back(argument.value);
  }
  template <class Argument>
  static void add(Builder& b, Spelling& spelling, const Argument& argument) {
    spelling.arguments.push_back(operand_of(b, argument));
  }
};

#define RUSHLIGHT_EAGER_OPERATOR(symbol, rule)                                                          \
  template <class Right>                                                                                \
  Eager operator symbol(const Eager& left, const Right& right) {                                        \
    return left(rule, right);                                                                           \
  }                                                                                                     \
  inline Eager operator symbol(double left, const Eager& right) {                                       \
    const Operand number = operand_of(right.tracer->builder, left);                                     \
    return {*right.tracer,                                                                              \
            decompose(*right.tracer, {.name = rule, .arguments = {number, right}, .is_syntax = true})}; \
  }
RUSHLIGHT_EAGER_OPERATOR(+, "add")
RUSHLIGHT_EAGER_OPERATOR(-, "sub")
RUSHLIGHT_EAGER_OPERATOR(*, "mul")
RUSHLIGHT_EAGER_OPERATOR(/, "div")
#undef RUSHLIGHT_EAGER_OPERATOR
inline Eager operator-(const Eager& x) { return x("neg"); }

/// The argument `name` as it is, or else a default.
template <class Default>
Operand given_or(const Call& call, std::string_view name, const Default& otherwise) {
  return call.has(name) ? call[name] : operand_of(call.b, otherwise);
}

}  // namespace rushlight::lowering
