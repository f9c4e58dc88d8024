#include "lowering/rules/attention.h"

#include <cmath>

#include "autodiff/sweeps.h"
#include "lowering/rules/cuda.h"
#include "lowering/rules/drawing.h"
#include "lowering/rules/grouped_heads.h"
#include "lowering/rules/working_type.h"

namespace rushlight::lowering {
namespace {

/// With fewer queries, packing the keys costs more than storing the scores.
constexpr int64_t kFewestQueries = 4;
/// The weights of one head that are too many to keep in the first cache, and the widest values whose sums
/// stay there.
constexpr int64_t kManyWeights = 1 << 13;
constexpr int64_t kWidestValues = 256;
/// Narrower values leave too little work for each key to pay for splitting the keys.
constexpr int64_t kNarrowestSplitValues = 16;
/// On a GPU the scores are stored, which the library's kernels avoid.
constexpr int64_t kMostScoresOnGpu = 1 << 22;

/// Whether an Attend would read its keys and values where they lie, as suits decoding.
bool is_split(const Node& scores, const Node& values) {
  return bound_of(values.shape.back())->hint >= kNarrowestSplitValues && values.shape.back()->invariant &&
         payload::Attention::has_few_rows(scores.shape.end()[-2], scores.shape.back());
}

/// An Attend, in which heads that repeat their values share them.
Node* attend_in_groups(Builder& b, Node* scores, Node* values, payload::Attention attention) {
  const int heads = scores->rank() - 3;
  Node* repeats = heads >= 0 && scores->rank() < kHighestRank ? repeats_along(*values, heads) : nullptr;
  if (repeats == nullptr) return b.attend(scores, values, attention);
  Shape shape = scores->shape;
  shape.back() = values->shape.back();
  return b.reshape(
      b.attend(in_groups(b, scores, heads, repeats), in_groups(b, values, heads, repeats), attention), shape);
}

/// Null unless `softmax_along` has made them, along their rows.
Node* scores_of(Builder& b, Node* weights) {
  // They need not be rounded to 16 bits and back.
  if (weights->prim == Prim::Cast && weights->operands[0]->prim == Prim::Cast &&
      is_float(weights->operands[0]->element) &&
      weights->operands[0]->operands[0]->element == weights->element)
    weights = weights->operands[0]->operands[0];
  if (weights->prim != Prim::Mul) return nullptr;
  for (const Node* factor : weights->operands) {
    if (factor->prim != Prim::Exp || factor->operands[0]->prim != Prim::Sub) continue;
    // Equal nodes are shared.
    Node* scores = factor->operands[0]->operands[0];
    if (scores->rank() > 0 && softmax_along(b, scores, scores->rank() - 1) == weights) return scores;
  }
  return nullptr;
}

/// As two products around a softmax. `drop` may change the weights once they have been summed.
Node* attend_by_parts(Builder& b, Node* scores, Node* values, bool causal,
                      const std::function<Node*(Node*)>& drop = std::identity()) {
  const Shape shape = scores->shape;
  const int last = scores->rank() - 1;
  const std::vector<int> rows = row_major_order(last);
  Node* never = b.like(scores, -INFINITY);
  const auto position = [&](int d) { return b.spread(b.iota(shape[d]), shape, {d}); };
  if (causal) scores = b.where(b.le(position(last), position(last - 1)), scores, never);
  Node* peak = b.reduce(Prim::Max, plain_of(scores), {last});
  peak = b.where(b.eq(peak, never), b.like(peak, 0), peak);
  Node* weights = b.apply(Prim::Exp, {b.sub(scores, b.spread(peak, shape, rows))});
  Node* total = b.reduce(Prim::Add, weights, {last});
  Node* share = b.div(b.like(total, 1), b.where(b.eq(total, b.like(total, 0)), b.like(total, 1), total));
  Node* mixed = b.matmul(drop(weights), values);
  return b.mul(mixed, b.spread(share, mixed->shape, rows));
}

/// What the mask adds to scores of this shape.
Node* bias_of(const Call& call, const Shape& shape, Element element) {
  Builder& b = call.b;
  require(call.tensor("attn_mask")->rank() >= 2 && !call.flag("is_causal"), kUnknownForm);
  Node* bias = call.read("attn_mask");
  if (bias->element == Element::Bool)
    bias = b.where(bias, b.constant(element, 0), b.cast(b.real(-INFINITY), element));
  require(bias->element == element && (!bias->is_tracked() || call.tracer.is_whole), kUnknownForm);
  return call.tracer.stretch(bias, shape);
}

/// Whether eager takes its fused kernel, whose result is laid out like the query. The other's is contiguous.
bool is_fused_in_eager(const Call& call) {
  Builder& b = call.b;
  const Tensor& query = *call.tensor("query");
  const int rank = query.rank();
  if (!call.tracer.state.switches.has_fused_attention()) return false;
  if (rank > 4 || !b.decide(b.eq(query.shape.back(), call.tensor("value")->shape.back()))) return false;
  const bool stretches_heads =
      !call.flag("enable_gqa") && !b.decide(b.eq(query.shape[rank - 3], call.tensor("key")->shape[rank - 3]));
  if (!call.tracer.fuses_attention_of(rank == 4, stretches_heads)) return false;
  for (const std::string_view name : {"query", "key", "value"}) {
    require(!call.tensor(name)->loose || call.tracer.is_whole, "its layout depends on the path taken");
    if (!b.decide(b.eq(call.tensor(name)->strides.back(), b.integer(1)))) return false;
  }
  return !call.has("attn_mask") || rank == 3 || call.tensor("attn_mask")->rank() != 3;
}

/// Whether these depend on a variable that the region has made.
bool is_differentiated_here(const Tracer& tracer, const Nodes& parts) {
  Nodes variables;
  for (int id = 0; id < std::ssize(tracer.storages); ++id) {
    Node* content = tracer.storages[id].is_variable ? tracer.content_of(id, tracer.state).value : nullptr;
    if (content != nullptr && content->prim == Prim::Track) variables.push_back(content);
  }
  return !autodiff::between(variables, parts).empty();
}

Operand attention(const Call& call);

/// With the three stretched over one batch, which has a dimension of heads.
Operand attend_over_batch(Call call) {
  Builder& b = call.b;
  const auto parts = std::span(call.arguments).first(3);
  Shape batch = {b.integer(1)};
  int rank = 0;
  for (const Operand& part : parts) {
    require(part.tensor->rank() >= 2, kUnknownForm);
    batch = call.tracer.broadcast_shapes(batch, {part.tensor->shape.begin(), part.tensor->shape.end() - 2});
    rank = std::max(rank, part.tensor->rank());
  }
  for (Operand& part : parts) {
    Shape shape = batch;
    shape.insert(shape.end(), part.tensor->shape.end() - 2, part.tensor->shape.end());
    part = call.result(b.broadcast(call.tracer.read(*part.tensor), shape));
  }
  Node* mixed = call.tracer.read(*attention(call).tensor);
  return call.result(b.reshape(mixed, {mixed->shape.end() - rank, mixed->shape.end()}));
}

/// Whether they differ in rank, or in which dimensions before the heads have size 1, or have no heads.
bool needs_stretching(const Call& call) {
  const Tensor& query = *call.tensor("query");
  const auto is_unit = [](const Node* size) { return size->equals(1); };
  const auto differs = [&](const Tensor& other) {
    return other.rank() != query.rank() ||
           !std::ranges::equal(std::span(query.shape).first(query.rank() - 3),
                               std::span(other.shape).first(query.rank() - 3), {}, is_unit, is_unit);
  };
  const bool has_heads = query.rank() >= 3;
  return !has_heads || differs(*call.tensor("key")) || differs(*call.tensor("value"));
}

Operand attention(const Call& call) {
  Builder& b = call.b;
  Tracer& tracer = call.tracer;
  call.tensor("key");
  call.tensor("value");
  if (tracer.is_whole && needs_stretching(call)) return attend_over_batch(call);
  Node* queries = call.read_floats("query");
  Node* keys = call.read_floats("key");
  Node* values = call.read_floats("value");
  const int rank = queries->rank();
  const int heads = rank - 3;
  for (const Node* part : {queries, keys, values}) {
    require(rank >= 3 && part->rank() == rank && part->element == queries->element, kUnknownForm);
    for (int d = 0; d < heads; ++d) tracer.unify(part->shape[d], queries->shape[d]);
  }
  tracer.unify(keys->shape.back(), queries->shape.back());
  for (int d : {heads, heads + 1}) tracer.unify(keys->shape[d], values->shape[d]);
  const bool drops = b.decide(b.ne(call.number("dropout_p", b.real(0), 0), b.real(0)));
  Shape shape = queries->shape;
  shape.back() = keys->shape[rank - 2];
  if (tracer.is_on_gpu) call.leave_large_to_library(b.product(shape), kMostScoresOnGpu);
  Node* bias = call.has("attn_mask") ? bias_of(call, shape, queries->element) : nullptr;
  shape.back() = values->shape.back();

  if (!b.decide(b.eq(queries->shape[heads], keys->shape[heads]))) {
    // The heads of a group share their keys and values.
    require(call.flag("enable_gqa") || keys->shape[heads]->equals(1), kUnknownForm);
    const Shape groups = {keys->shape[heads],
                          tracer.settle(b.exact_quotient(shape[heads], keys->shape[heads]))};
    tracer.unify(b.product(groups), shape[heads]);
    const auto grouped = [&](const Node* x) {
      Shape sizes = x->shape;
      sizes.insert(sizes.erase(sizes.begin() + heads), groups.begin(), groups.end());
      return sizes;
    };
    std::vector<int> axes = row_major_order(rank + 1);
    axes.erase(axes.begin() + heads + 1);
    queries = b.reshape(queries, grouped(queries));
    keys = b.spread(keys, grouped(keys), axes);
    values = b.spread(values, grouped(values), axes);
    if (bias != nullptr) bias = b.reshape(bias, grouped(bias));
  }
  Node* depth = b.cast(queries->shape.back(), Element::Float64);
  Node* scale =
      call.has("scale") ? call.number("scale", depth, 0) : b.div(b.real(1), b.apply(Prim::Sqrt, {depth}));
  require(!call.flag("is_causal") || !call.has("scale") || b.decide(b.lt(b.real(0), scale)), kUnknownForm);
  scale = b.cast(scale, queries->element);
  // Eager's other kernel scales first, and so overflows later.
  const bool is_fused = !drops && (tracer.is_on_gpu ? cuda_fuses_attention(call) : is_fused_in_eager(call));
  require(is_fused || tracer.state.switches.has_plain_attention(), "eager has no kernel for it switched on");
  if (!tracer.is_whole && (queries->is_tracked() || keys->is_tracked() || values->is_tracked())) {
    // For training, the library's is faster.
    require(is_differentiated_here(tracer, {queries, keys, values}), "its derivative is not decomposed");
    require(!is_fused, "torch's fused attention has no second derivative: choose SDPBackend.MATH");
  }
  Node* scores = is_fused ? b.mul(b.matmul(queries, b.transpose(keys)), scale)
                          : b.matmul(b.mul(queries, scale), b.transpose(keys));
  if (bias != nullptr) scores = b.add(scores, bias);
  const bool causal = call.flag("is_causal");
  const auto drop = [&](Node* weights) {
    return drops ? dropped_out(tracer, weights, call["dropout_p"]) : weights;
  };
  // By parts, the width of the values need not be fixed.
  const bool by_parts =
      drops || tracer.is_on_gpu || (tracer.is_whole && !values->shape.back()->is_constant());
  Node* mixed = b.reshape(
      by_parts ? attend_by_parts(b, scores, values, causal, drop) : attend(b, scores, values, causal), shape);
  if (is_fused && tracer.is_on_gpu) return call.result(mixed, {0, 2, 1, 3});
  return is_fused ? call.result_like(mixed) : call.result(mixed);
}

}  // namespace

Node* attend(Builder& b, Node* scores, Node* values, bool causal) {
  if (scores->shape.back()->equals(1) || scores->is_tracked() || values->is_tracked() ||
      (b.decide(b.lt(bound_of(scores->shape[scores->rank() - 2]), b.integer(kFewestQueries))) &&
       (causal || !is_split(*scores, *values))))
    return attend_by_parts(b, scores, values, causal);
  // A block's sums have a fixed size.
  Shape shape = values->shape;
  shape.back() = b.integer(b.fix(shape.back()));
  return attend_in_groups(b, scores, b.view(values, shape, b.identity_map(values->rank())),
                          {.causal = causal});
}

Node* softmax_along(Builder& b, Node* x, int axis) {
  std::vector<int> others = row_major_order(x->rank());
  std::erase(others, axis);
  const auto back = [&](Node* folded) { return b.spread(folded, x->shape, others); };
  Node* weights = b.apply(Prim::Exp, {b.sub(x, back(b.reduce(Prim::Max, plain_of(x), {axis})))});
  return b.mul(weights, back(b.div(b.like(x, 1), b.reduce(Prim::Add, weights, {axis}))));
}

Node* attend_as_written(Builder& b, Node* weights, Node* values) {
  // Either form is right for any sizes, so the choice needs no guard.
  const Node* queries = weights->shape[weights->rank() - 2];
  const Node* keys = weights->shape.back();
  const Node* width = values->shape.back();
  const bool pays = std::ranges::all_of(weights->shape, &Node::invariant) && width->is_constant() &&
                    width->hint > 0 && width->hint <= kWidestValues && queries->hint >= kFewestQueries &&
                    keys->hint >= width->hint && keys->hint > 1 && queries->hint * keys->hint >= kManyWeights;
  const bool decodes = queries->is_constant() && width->is_constant() && is_split(*weights, *values);
  Node* scores =
      (pays || decodes) && !weights->is_tracked() && !values->is_tracked() ? scores_of(b, weights) : nullptr;
  return scores != nullptr ? attend_in_groups(b, scores, values, {.strict = true}) : nullptr;
}

Rules attention_rules() {
  return {
      in_working_type({"scaled_dot_product_attention",
                       "query key value attn_mask? dropout_p? is_causal? * scale enable_gqa", attention},
                      "attn_mask"),
  };
}

}  // namespace rushlight::lowering
