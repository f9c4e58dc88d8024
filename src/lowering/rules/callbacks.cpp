// Operators that call a function of Python's on each element.

#include "lowering/rules/rule.h"

namespace rushlight::lowering {
namespace {

/// `map_`, `map2_` and `apply_`. The function sees Python numbers.
Operand map_elements(const Call& call) {
  Tracer& tracer = call.tracer;
  const TensorRef& self = call.tensor("input");
  std::vector<Operand> elements;
  for (const Operand& operand : std::span(call.arguments).first(call.arguments.size() - 1)) {
    const TensorRef& tensor = tensor_of(operand);
    require(tensor->element == self->element, "its dtypes differ");
    require(!tracer.requires_grad(*tensor), "a tensor requires grad");
    tracer.forbid_partial_overlap(*self, *tensor);
    const Element wide = is_float(self->element)          ? Element::Float64
                         : self->element == Element::Bool ? Element::Bool
                                                          : Element::Int64;
    elements.push_back(Operand::of(tracer.stretch(call.b.cast(tracer.read(*tensor), wide), self->shape)));
  }
  const Operand result = tracer.apply_to_elements(call["callable"], std::move(elements));
  require(result.number != nullptr && (is_float(self->element) || result.kind == Kind::Bool ||
                                       (result.kind == Kind::Int && self->element != Element::Bool)),
          "its function gives another kind than the tensor holds");
  Node* value = is_float(self->element)
                    ? call.b.cast(call.b.cast(result.number, Element::Float64), self->element)
                    : convert_number(tracer, result, self->element);
  tracer.write(self, call.b.broadcast(value, self->shape));
  return call["input"];
}

}  // namespace

Rules callback_rules() {
  return {
      {"apply_", "input callable", map_elements},
      {"map_", "input other callable", map_elements},
      {"map2_", "input x y callable", map_elements},
  };
}

}  // namespace rushlight::lowering
