// What all pointwise operators share: promotion, broadcasting and the strides of the result.

#include "lowering/rules/broadcasting.h"

namespace rushlight::lowering {
namespace {

Element computing_type(const Call& call, std::span<const Operand> operands, Takes takes) {
  Element element = result_type(call.tracer, operands);
  const bool accepted = takes == Takes::Numbers ? element != Element::Bool
                        : takes == Takes::Bits  ? !is_float(element)
                                                : takes != Takes::Floats || is_float(element);
  const bool makes_floats = takes == Takes::AsFloats || takes == Takes::AsWideFloats;
  if (makes_floats && !is_float(element)) element = default_float(call.tracer);
  require(accepted && (takes != Takes::AsWideFloats || !is_narrow_float(element)),
          "it is not decomposed for this dtype");
  return takes == Takes::AsBools ? Element::Bool : element;
}

}  // namespace

Operand broadcast_and_apply(const Call& call, std::span<const Operand> operands, Takes takes,
                            const Formula& formula, Numbers numbers, size_t conditions) {
  const Element element = computing_type(call, operands.subspan(conditions), takes);
  const Element common = takes == Takes::AsBools ? result_type(call.tracer, operands) : element;
  Shape shape;
  std::vector<TensorRef> tensors;
  for (const Operand& operand : operands) {
    if (operand.number != nullptr) continue;
    // Eager converts an operand into a dense copy first, whose strides then decide the result's. A GPU's
    // kernels convert as they load, but for that of `where`.
    const bool is_converted = tensor_of(operand)->element != common && &operand >= &operands[conditions] &&
                              (!call.tracer.is_on_gpu || conditions > 0);
    tensors.push_back(is_converted ? laid_out(operand.tensor->shape, strides_like(call.b, operand.tensor))
                                   : operand.tensor);
    shape = call.tracer.broadcast_shapes(shape, operand.tensor->shape);
  }
  Builder& b = call.b;
  Nodes values;
  for (const Operand& operand : operands) {
    const Element own = values.size() < conditions ? Element::Bool : element;
    // A number that stands for a tensor is cast like one, so an int wraps around and a float overflows.
    const bool wraps =
        (call.tracer.is_whole || is_narrow_float(own)) && numbers == Numbers::AreTensors && conditions == 0;
    Node* value = operand.tensor ? b.cast(call.tracer.read(*operand.tensor), own)
                  : wraps        ? b.cast(operand.number, own)
                                 : convert_number(call.tracer, operand, own);
    value = b.cast(value, working_type(own));
    values.push_back(operand.tensor ? b.broadcast(value, shape) : value);
  }
  Node* result = formula(call, values);
  if (is_narrow_float(element) && is_float(result->element)) result = b.cast(result, element);
  const bool has_number = tensors.size() < operands.size() && numbers == Numbers::AreTensors;
  return call.strided_result(b.broadcast(result, shape), pointwise_strides(b, shape, tensors, has_number));
}

Node* rounded_setting(const Call& call, std::string_view name, Element own, double otherwise) {
  return call.b.cast(call.number(name, call.b.constant(own, 0), otherwise), working_type(own));
}

Operand made_contiguous(const Call& call, const Operand& result) {
  return call.result(call.tracer.read(*result.tensor));
}

}  // namespace rushlight::lowering
