// Type promotion, and Python's numbers as elements.

#include <cmath>

#include "ir/classes.h"
#include "lowering/rules/rule.h"
#include "primitives/float_format.h"
#include "primitives/spelling.h"

namespace rushlight::lowering {

Operand finfo_of(Builder& b, const Operand& dtype) {
  const std::optional<Element> element = element_named(dtype.text);
  require(dtype.kind == Kind::Dtype && element && is_float(*element), "it is not decomposed for this dtype");
  const FloatFormat format = format_of(*element);
  const auto real = [&](double value) { return Operand::of(b.real(value)); };
  const double decimals = std::floor(-std::log10(format.epsilon()));
  return Operand::tuple(
      {Operand::of(b.integer(int64_t{8} * info(*element).bytes)), real(format.epsilon()),
       real(format.largest()), real(-format.largest()), real(format.least_normal()),
       real(format.least_normal()), real(std::pow(10, -decimals)), Operand::of(Kind::Str, dtype.text)},
      ir::finfo_class());
}

int category_of(Element element) { return is_float(element) ? 2 : element == Element::Bool ? 0 : 1; }

Node* convert_number(Tracer& tracer, const Operand& number, Element element) {
  // torch takes a tensor with no dimensions for a number.
  if (number.tensor && number.tensor->rank() == 0 && number.opaque == nullptr) {
    Node* own = tracer.read(*number.tensor);
    const bool fits =
        is_float(own->element) ? promote(own->element, element) == element : element != Element::Float16;
    if (is_float(element) && (own->is_tracked() || own->batches != 0 || fits))
      return tracer.builder.cast(own, element);
    return convert_number(tracer, item_of(tracer, number.tensor), element);
  }
  require(number.number != nullptr, number.opaque != nullptr ? number.opaque : kUnknownForm);
  Builder& b = tracer.builder;
  Node* value = number.number;
  if (is_float(element) && element != Element::Float64 &&
      (number.kind == Kind::Float || (number.kind == Kind::Int && element == Element::Float16))) {
    const double largest = format_of(element).largest();
    Node* size = b.apply(Prim::Abs, {b.cast(value, Element::Float64)});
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
  require(tracer.default_element.has_value(), "the default dtype has no machine code");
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
    widest[sort] = promote(widest[sort].value_or(element), element);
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
