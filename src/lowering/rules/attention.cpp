// Short attention, as two products around a softmax.

#include <cmath>

#include "lowering/rules/rule.h"

namespace rushlight::lowering {
namespace {

constexpr const char* kLeftToLibrary = "this form of attention is left to the library";

/// The library never holds all the scores at once, which wins when they would leave the caches.
constexpr int64_t kMostScores = 1 << 18;

/// The scores with the mask taken in.
Node* masked(const Call& call, Node* scores) {
  Builder& b = call.b;
  const Tensor& mask = *call.tensor("attn_mask");
  require((mask.rank() == 2 || mask.rank() == 4) && !call.flag("is_causal"), kLeftToLibrary);
  Node* bias = call.read("attn_mask");
  if (mask.element == Element::Bool) bias = b.where(bias, b.like(scores, 0), b.like(scores, -INFINITY));
  require(bias->element == scores->element && !bias->is_tracked(), kLeftToLibrary);
  return b.add(scores, call.tracer.stretch(bias, scores->shape));
}

/// The forms for which eager takes its fused kernel, whose result is laid out like the query.
Operand attention(const Call& call) {
  Builder& b = call.b;
  Tracer& tracer = call.tracer;
  Nodes parts;
  for (const std::string_view name : {"query", "key", "value"}) {
    const Tensor& tensor = *call.tensor(name);
    require(tensor.rank() == 4 && !tensor.loose && b.decide(b.eq(tensor.strides[3], b.integer(1))),
            kLeftToLibrary);
    parts.push_back(call.read_floats(name));
    require(tensor.element == parts[0]->element && tensor.element != Element::BFloat16 &&
                !parts.back()->is_tracked(),
            kLeftToLibrary);
    for (int d : {0, 1, 3}) tracer.unify(tensor.shape[d], parts[0]->shape[d]);
  }
  Node* queries = parts[0];
  tracer.unify(parts[1]->shape[2], parts[2]->shape[2]);
  require(b.decide(b.eq(call.number("dropout_p", b.real(0), 0), b.real(0))), "it draws random numbers");

  Node* scores = b.matmul(queries, b.transpose(parts[1]));
  const Shape shape = scores->shape;
  Shape bounds;
  for (Node* size : shape) bounds.push_back(bound_of(size));
  require(b.decide(b.le(b.product(bounds), b.integer(kMostScores))), "long attention is left to the library");
  Node* width = b.cast(queries->shape[3], Element::Float64);
  Node* scale =
      call.has("scale") ? call.number("scale", width, 0) : b.div(b.real(1), b.apply(Prim::Sqrt, {width}));
  scores = b.mul(scores, b.cast(scale, scores->element));
  Node* never = b.like(scores, -INFINITY);
  if (call.has("attn_mask")) {
    scores = masked(call, scores);
  } else if (call.flag("is_causal")) {
    const auto position = [&](int d) { return b.spread(b.iota(shape[d]), shape, {d}); };
    scores = b.where(b.le(position(3), position(2)), scores, never);
  }

  // A row that is wholly masked gives zeros.
  Node* peak = b.reduce(Prim::Max, scores, {3});
  peak = b.where(b.eq(peak, never), b.like(peak, 0), peak);
  Node* weights = b.apply(Prim::Exp, {b.sub(scores, b.spread(peak, shape, {0, 1, 2}))});
  Node* total = b.reduce(Prim::Add, weights, {3});
  Node* share = b.div(b.like(total, 1), b.where(b.eq(total, b.like(total, 0)), b.like(total, 1), total));
  Node* mixed = b.matmul(weights, parts[2]);
  return call.result_like(b.mul(mixed, b.spread(share, mixed->shape, {0, 1, 2})));
}

}  // namespace

Rules attention_rules() {
  return {
      {"scaled_dot_product_attention", "query key value attn_mask? dropout_p? is_causal? * scale enable_gqa",
       attention},
  };
}

}  // namespace rushlight::lowering
