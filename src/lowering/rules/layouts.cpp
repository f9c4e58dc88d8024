// Memory formats, as eager suggests and applies them.

#include "lowering/rules/rule.h"

namespace rushlight::lowering {

bool is_channels_last(Tracer& tracer, const TensorRef& tensor) {
  Builder& b = tracer.builder;
  if ((tensor->rank() != 4 && tensor->rank() != 5) || tensor->is_empty() ||
      b.decide(b.lt(tensor->strides.back(), tensor->strides[1])))
    return false;
  require(!tensor->loose || tracer.is_whole, "its memory format depends on the path taken");
  const Order order = channels_last_order(tensor->rank());
  Node* reach = b.integer(1);
  for (auto d = order.rbegin(); d != order.rend(); ++d) {
    if (b.decide(b.lt(tensor->strides[*d], reach))) return false;
    if (*d == 0 && b.decide(b.eq(reach, tensor->strides[1]))) return false;
    reach = b.mul(tensor->strides[*d], bound_of(tensor->shape[*d]));
  }
  return true;
}

Order image_order(Tracer& tracer, const TensorRef& images) {
  require(!images->loose || tracer.is_whole, "its memory format depends on the path taken");
  if (!is_channels_last(tracer, images)) return row_major_order(images->rank());
  require(images->rank() == 4 || tracer.is_whole, "it is not decomposed for channels-last volumes");
  return channels_last_order(images->rank());
}

bool has_steady_sizes(const Tracer& tracer, const Shape& shape, size_t first) {
  return std::ranges::all_of(std::span(shape).subspan(tracer.is_whole ? std::min(first, shape.size()) : 0),
                             &Node::invariant);
}

Order order_like(Tracer& tracer, const TensorRef& tensor, const Operand& format) {
  if (format.kind == Kind::None || format.text == "preserve_format")
    return pointwise_order(tracer.builder, tensor->shape, {&tensor, 1});
  if (format.text == "contiguous_format") return row_major_order(tensor->rank());
  const int rank = tensor->rank();
  require((format.text == "channels_last" && rank == 4) || (format.text == "channels_last_3d" && rank == 5),
          kUnknownForm);
  return channels_last_order(rank);
}

}  // namespace rushlight::lowering
