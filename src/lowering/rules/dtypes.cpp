// Type promotion, and Python's numbers as elements.

#include <cmath>
#include <limits>

#include "ir/classes.h"
#include "lowering/rules/rule.h"

namespace rushlight::lowering {
namespace {

template <class Float>
Operand finfo(Builder& b, const std::string& dtype) {
  using Limits = std::numeric_limits<Float>;
  const auto real = [&](double value) { return Operand::of(b.real(value)); };
  return Operand::tuple(
      {Operand::of(b.integer(sizeof(Float) * 8)), real(Limits::epsilon()), real(Limits::max()),
       real(Limits::lowest()), real(Limits::min()), real(Limits::min()),
       real(std::pow(10, -Limits::digits10)), Operand::of(Kind::Str, dtype)},
      ir::finfo_class());
}

}  // namespace

Operand finfo_of(Builder& b, const Operand& dtype) {
  require(dtype.kind == Kind::Dtype && (dtype.text == "float32" || dtype.text == "float64"),
          "it is decomposed for float32 and float64 only");
  return dtype.text == "float32" ? finfo<float>(b, dtype.text) : finfo<double>(b, dtype.text);
}

int category_of(Element element) { return is_float(element) ? 2 : element == Element::Bool ? 0 : 1; }

Node* convert_number(Tracer& tracer, const Operand& number, Element element) {
  // torch takes a tensor with no dimensions for a number.
  if (number.tensor && number.tensor->rank() == 0 && number.opaque == nullptr) {
    Node* own = tracer.read(*number.tensor);
    if (is_float(element) && (own->is_tracked() || own->batches != 0 || own->element <= element))
      return tracer.builder.cast(own, element);
    return convert_number(tracer, item_of(tracer, number.tensor), element);
  }
  require(number.number != nullptr, number.opaque != nullptr ? number.opaque : kUnknownForm);
  Builder& b = tracer.builder;
  Node* value = number.number;
  if (is_float(element) && element != Element::Float64 && number.kind == Kind::Float) {
    const double largest = element == Element::Float32 ? std::numeric_limits<float>::max() : 0x1.fep127;
    Node* size = b.apply(Prim::Abs, {value});
    tracer.check(b.invert(b.both(b.lt(b.real(largest), size), b.lt(size, b.real(INFINITY)))),
                 Status::Overflow);
  } else if (category_of(element) == 1 && element != value->element && number.kind != Kind::Bool) {
    const auto end = [&](Prim combine) {
      return b.cast(b.constant(element, identity_of(combine, element)), value->element);
    };
    // As a double, the largest int64 is rounded up.
    Node* is_low_enough = b.apply(element == Element::Int64 ? Prim::Lt : Prim::Le, {value, end(Prim::Min)});
    tracer.check(b.both(b.le(end(Prim::Max), value), is_low_enough), Status::Overflow);
  }
  return b.cast(value, element);
}

Element default_float(const Tracer& tracer) {
  require(tracer.default_element >= Element::Float32, "the default dtype is not float32 or float64");
  return *tracer.default_element;
}

Element result_type(Tracer& tracer, std::span<const Operand> operands) {
  // Tensors with dimensions, then those without, then numbers. A later sort counts only if its
  // category is higher.
  std::optional<Element> widest[3];
  for (const Operand& operand : operands) {
    const int sort = operand.number != nullptr ? 2 : tensor_of(operand)->rank() == 0 ? 1 : 0;
    Element element = sort == 2 ? operand.number->element : operand.tensor->element;
    if (operand.kind == Kind::Float) element = default_float(tracer);
    widest[sort] = std::max(widest[sort].value_or(element), element);
  }
  std::optional<Element> result;
  for (const std::optional<Element>& element : widest) {
    if (element && (!result || category_of(*element) > category_of(*result))) result = element;
  }
  const auto is_unsure = [](const Operand& operand) { return operand.maybe_int; };
  require(std::ranges::none_of(operands, is_unsure) || is_float(widest[0].value_or(Element::Bool)) ||
              is_float(widest[1].value_or(Element::Bool)),
          "a number may be an int or a float");
  return *result;
}

}  // namespace rushlight::lowering
