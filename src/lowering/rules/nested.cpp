#include "lowering/rules/nested.h"

namespace rushlight::lowering {
namespace {

/// [batch, length]: whether each place is inside its sequence.
Node* inside(Builder& b, const Shape& shape, Node* lengths) {
  const Shape places = {shape[0], shape[1]};
  return b.lt(b.spread(b.iota(shape[1]), places, {1}), b.spread(lengths, places, {0}));
}

Node* filled(Tracer& tracer, const Operand& batch, Node* lengths, Node* fill) {
  Builder& b = tracer.builder;
  Node* x = tracer.read(*tensor_of(batch));
  return b.where(b.spread(inside(b, x->shape, lengths), x->shape, {0, 1}), x, fill);
}

Operand from_mask(Tracer& tracer, const Spelling& call) {
  Builder& b = tracer.builder;
  require(call.arguments.size() >= 2, kUnknownForm);
  const TensorRef& batch = tensor_of(call.arguments[0]);
  Node* mask = tracer.read(*tensor_of(call.arguments[1]));
  require(batch->rank() == 3 && mask->rank() == 2 && mask->element == Element::Bool, kUnknownForm);
  for (const int d : {0, 1}) tracer.unify(mask->shape[d], batch->shape[d]);
  Node* lengths = b.reduce(Prim::Add, b.cast(mask, Element::Int64), {1});
  Node* is_aligned = b.reduce_all(Prim::And, b.eq(mask, inside(b, mask->shape, lengths)));
  if (call.name != "_nested_tensor_from_mask") return Operand::of(is_aligned);
  tracer.check(is_aligned, Status::RarePath);
  // What the padding holds must not reach the rest, as a NaN would.
  Node* padded = filled(tracer, call.arguments[0], lengths, b.constant(batch->element, 0));
  return {.kind = Kind::Tensor,
          .items = {Operand::of(tracer.make(padded)), Operand::of(tracer.make(lengths))},
          .opaque = kNested};
}

}  // namespace

bool is_for_nested(std::string_view name) {
  return name == "_nested_tensor_from_mask" || name == "_nested_tensor_from_mask_left_aligned" ||
         name == "to_padded_tensor";
}

std::optional<Operand> call_on_nested(Tracer& tracer, const Spelling& given) {
  if (given.name.starts_with("_nested_tensor_from_mask")) return from_mask(tracer, given);
  if (given.arguments.empty() || !is_nested(given.arguments[0])) return std::nullopt;
  Builder& b = tracer.builder;
  Operand nested = given.arguments[0];
  Spelling call = given;
  call.arguments[0] = nested.items[0];
  if (call.name == "dim" || call.name == "is_floating_point") return decompose(tracer, call);
  const TensorRef batch = nested.items[0].tensor;
  Node* lengths = tracer.read(*nested.items[1].tensor);
  if (call.name == "to_padded_tensor") {
    require(call.arguments.size() == 3 && call.arguments[2].items.size() == 3, kUnknownForm);
    for (const int d : {0, 1, 2})
      tracer.check(b.eq(integer_of(call.arguments[2].items[d]), batch->shape[d]), Status::RarePath);
    return Operand::of(tracer.make(
        filled(tracer, nested.items[0], lengths, convert_number(tracer, call.arguments[1], batch->element))));
  }
  // Its last two arguments are a mask and the mask's type.
  require(call.name == "_transformer_encoder_layer_fwd" && call.keywords.empty() &&
              call.arguments.end()[-2].kind == Kind::None,
          kNested);
  // A sequence with no elements still needs something to attend to.
  call.arguments.end()[-2] =
      Operand::of(tracer.make(b.invert(inside(b, batch->shape, b.max(lengths, b.integer(1))))));
  call.arguments.back() = Operand::of(b.integer(1));
  nested.items[0] = decompose(tracer, call);
  return nested;
}

Operand nested_attribute(Tracer& tracer, const Operand& nested, std::string_view name) {
  if (name == "is_nested") return Operand::of(tracer.builder.boolean(true));
  require(
      name == "device" || name == "dtype" || name == "layout" || name == "requires_grad" || name == "ndim",
      kNested);
  return get_attribute(tracer, nested.items[0].tensor, name);
}

}  // namespace rushlight::lowering
