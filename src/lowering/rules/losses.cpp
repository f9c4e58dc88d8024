// Loss functions.

#include <numbers>

#include "lowering/rules/broadcasting.h"
#include "lowering/rules/eager.h"
#include "lowering/rules/term.h"
#include "lowering/rules/working_type.h"

namespace rushlight::lowering {
namespace {

using formula::Term;

enum class Reduction : uint8_t { None, Mean, Sum };

Reduction reduction_of(const Call& call) {
  const int64_t number = call.has("reduction") ? call.b.fix(call.integer("reduction")) : 1;
  require(number >= 0 && number <= 2, kUnknownForm);
  return static_cast<Reduction>(number);
}

Operand reduced(const Call& call, const Eager& losses) {
  const Reduction reduction = reduction_of(call);
  return reduction == Reduction::None ? losses : losses(reduction == Reduction::Mean ? "mean" : "sum");
}

Eager floats(const Call& call, std::string_view name) {
  require(is_float(call.tensor(name)->element), "it is decomposed for floats only");
  return {call, name};
}

/// The argument `name`, which has the dtype of the input.
Eager matching(const Call& call, std::string_view name) {
  require(call.tensor(name)->element == floats(call, "input").tensor->element, "its dtypes differ");
  return {call, name};
}

/// A function of the input and the target, element by element.
Eager of_pairs(const Call& call, const std::function<Term(Term, Term)>& loss) {
  const Operand operands[] = {call["input"], matching(call, "target")};
  return {call.tracer, broadcast_and_apply(call, operands, Takes::Floats, [&](const Call& c, const Nodes& x) {
            return loss({c.b, x[0]}, {c.b, x[1]}).node;
          })};
}

/// Quadratic up to the parameter `name`, and linear beyond.
Operand robust_loss(const Call& call, std::string_view name, bool has_unit_slope) {
  Builder& b = call.b;
  Node* given = call.number(name, b.real(0), 1);
  require(b.decide(b.le(b.real(0), given)), kUnknownForm);
  const bool is_linear = b.decide(b.eq(given, b.real(0)));
  require(has_unit_slope || !is_linear, kUnknownForm);
  return reduced(call, of_pairs(call, [&](Term x, Term target) {
                   const Term gap = x - target;
                   if (is_linear) return abs(gap);
                   const Term knee = like(x, {b, given});
                   const Term far = abs(gap) - 0.5 * knee;
                   const Term near = 0.5 * gap * gap;
                   return has_unit_slope ? where(abs(gap) < knee, near / knee, far)
                                         : where(abs(gap) < knee, near, knee * far);
                 }));
}

Eager weighted(const Call& call, const Eager& losses) {
  if (!call.has("weight")) return losses;
  Node* weights = call.tracer.stretch(matching(call, "weight").read(), losses.tensor->shape);
  require(!weights->is_tracked(), kUnknownForm);
  return {call.tracer, call.strided_result(call.b.mul(losses.read(), weights), losses.tensor->strides)};
}

Operand binary_cross_entropy(const Call& call) {
  constexpr double kLeastLogarithm = -100;
  constexpr double kLeastVariance = 1e-12;
  Builder& b = call.b;
  const Term x(b, floats(call, "input").read());
  const Term target(b, call.tracer.stretch(matching(call, "target").read(), x.node->shape));
  require(!target.node->is_tracked(), "its derivative is not decomposed");
  call.tracer.check(((x >= 0) & (x <= 1) & (target >= 0) & (target <= 1)).node, Status::BadValue);
  Node* losses =
      ((target - 1) * max(log1p(-plain(x)), kLeastLogarithm) - target * max(log(plain(x)), kLeastLogarithm))
          .node;
  if (x.node->is_tracked()) {
    // At the ends, eager's slope is that of a parabola.
    const Term is_end = (1 - x) * x < kLeastVariance;
    const Term inside = where(is_end, 0.5, x);
    const Term parabola = (x - target) * (x - target) * (0.5 / kLeastVariance);
    losses = b.differentiate_as(
        losses, where(is_end, parabola, (target - 1) * log1p(-inside) - target * log(inside)).node);
  }
  return reduced(call, weighted(call, {call.tracer, call.result_like(losses)}));
}

Operand binary_cross_entropy_with_logits(const Call& call) {
  const Eager x = floats(call, "input");
  const Eager target = matching(call, "target");
  Eager likelihoods = x("log_sigmoid");
  if (call.has("pos_weight")) likelihoods = likelihoods * ((matching(call, "pos_weight") - 1) * target + 1);
  const Eager misses = 1.0 - target;
  Node* losses = call.tracer.stretch((misses * x - likelihoods).read(), target.tensor->shape);
  return reduced(call, weighted(call, {call.tracer, call.strided_result(losses, misses.tensor->strides)}));
}

/// The classes that a target names, and what each counts for.
class Classes {
 public:
  Classes(const Call& call, const Eager& scores)
      : call_(call), b_(call.b), axis_(scores.rank() == 1 ? 0 : 1) {
    Node* target = call.read("target");
    require(scores.rank() == target->rank() + 1 && target->element == Element::Int64, kUnknownForm);
    for (int d = 0; d < target->rank(); ++d)
      call.tracer.unify(target->shape[d], scores.size(d < axis_ ? d : d + 1));
    counts_ = b_.ne(target, call.has("ignore_index") ? call.integer("ignore_index") : b_.integer(-100));
    classes_ = b_.where(counts_, target, b_.integer(0));
    call.tracer.check(b_.both(b_.le(b_.integer(0), classes_), b_.lt(classes_, scores.size(axis_))),
                      Status::BadIndex);
    weights_ = b_.cast(counts_, scores.tensor->element);
    if (call.has("weight"))
      weights_ = counted(b_.gather(class_weights(call, scores).read(), target->shape, {classes_}));
  }

  /// One for each class.
  static Eager class_weights(const Call& call, const Eager& scores) {
    const Eager weights = matching(call, "weight");
    require(weights.rank() == 1 && !weights.read()->is_tracked(), kUnknownForm);
    call.tracer.unify(weights.size(0), scores.size(scores.rank() == 1 ? 0 : 1));
    return weights;
  }

  Node* negated_picks(Node* scores) const {
    Nodes indices;
    for (int d = 0; d < classes_->rank(); ++d) indices.push_back(b_.places(classes_->shape, d));
    indices.insert(indices.begin() + axis_, classes_);
    return counted(b_.apply(Prim::Neg, {b_.mul(b_.gather(scores, classes_->shape, indices), weights_)}));
  }
  Node* counted(Node* losses) const { return b_.where(counts_, losses, b_.like(losses, 0)); }

  Operand reduced(Node* losses) const {
    const Reduction reduction = reduction_of(call_);
    if (reduction != Reduction::None) losses = b_.reduce_all(Prim::Add, losses);
    if (reduction != Reduction::Mean) return call_.result(losses);
    Node* total = b_.reduce_all(Prim::Add, weights_);
    return call_.result(b_.div(losses, total));
  }

 private:
  const Call& call_;
  Builder& b_;
  const int axis_;
  Node* counts_ = nullptr;
  Node* classes_ = nullptr;
  Node* weights_ = nullptr;
};

Operand negative_log_likelihood(const Call& call) {
  const Eager scores = floats(call, "input");
  const Classes classes(call, scores);
  return classes.reduced(classes.negated_picks(scores.read()));
}

Operand cross_entropy(const Call& call) {
  Builder& b = call.b;
  const Eager scores = floats(call, "input");
  const int axis = scores.rank() == 1 ? 0 : 1;
  const Eager logarithms = scores("log_softmax", axis);
  Node* smoothing = call.number("label_smoothing", b.real(0), 0);
  require(b.decide(b.both(b.le(b.real(0), smoothing), b.le(smoothing, b.real(1)))), kUnknownForm);
  const bool smooths = b.decide(b.lt(b.real(0), smoothing));
  Node* kept = b.sub(b.real(1), smoothing);
  Node* shared = b.div(smoothing, b.cast(scores.size(axis), Element::Float64));
  Eager terms = logarithms;
  if (call.has("weight"))
    terms = terms *
            Eager(call, b.spread(Classes::class_weights(call, scores).read(), scores.tensor->shape, {axis}));

  if (call.tensor("target")->rank() == scores.rank()) {
    Eager target = matching(call, "target");
    for (int d = 0; d < scores.rank(); ++d) call.tracer.unify(target.size(d), scores.size(d));
    require(!call.has("ignore_index") || b.decide(b.lt(call.integer("ignore_index"), b.integer(0))),
            kUnknownForm);
    if (smooths) target = target * kept + shared;
    return reduced(call, -(terms * target)("sum", axis));
  }
  const Classes classes(call, scores);
  Node* losses = classes.negated_picks(logarithms.read());
  if (smooths)
    losses = (Eager(call, losses) * kept - Eager(call, classes.counted(terms("sum", axis).read())) * shared)
                 .read();
  return classes.reduced(losses);
}

Operand divergence(const Call& call) {
  const Eager x = floats(call, "input");
  const Eager target = floats(call, "target");
  if (call.flag("log_target")) {
    const Eager chances = target("exp");
    return reduced(call, chances * (target - x));
  }
  const Eager entropies = target("xlogy", target);
  return reduced(call, entropies - target * x);
}

Operand poisson_loss(const Call& call) {
  const Eager x = floats(call, "input");
  const Eager target = floats(call, "target");
  const bool is_logarithm = call.flag("log_input");
  const Eager rates = is_logarithm ? x("exp") : x;
  Eager losses = rates - target * (is_logarithm ? x : (x + call["eps"])("log"));
  if (call.flag("full")) {
    const Eager stirling = target * target("log") - target + 0.5 * (target * (2 * std::numbers::pi))("log");
    losses = losses + stirling("masked_fill", target("le", 1), 0);
  }
  return reduced(call, losses);
}

Operand margin_ranking(const Call& call) {
  const Eager first = floats(call, "input1");
  require(first.rank() == call.tensor("input2")->rank() && first.rank() == call.tensor("target")->rank(),
          kUnknownForm);
  const Eager gaps = first - call["input2"];
  return reduced(call, (-Eager(call, "target") * gaps + given_or(call, "margin", 0))("clamp_min", 0));
}

Operand hinge_embedding(const Call& call) {
  const Eager x = floats(call, "input");
  const Eager target(call, "target");
  const Eager apart = target("ne", 1)("where", (-x + given_or(call, "margin", 1))("clamp_min", 0), 0);
  return reduced(call, apart + target("ne", -1)("where", x, 0));
}

Operand cosine_embedding(const Call& call) {
  constexpr double kEpsilon = 1e-12;
  const Eager x = floats(call, "input1");
  const Eager y = floats(call, "input2");
  const Eager target(call, "target");
  require(target.rank() <= 1 && x.rank() == target.rank() + 1 && y.rank() == x.rank(), kUnknownForm);
  const Eager squares = (x * x)("sum", -1) + kEpsilon;
  const Eager lengths = (squares * ((y * y)("sum", -1) + kEpsilon))("sqrt");
  const Eager cosines = (x * y)("sum", -1) / lengths;
  const Eager apart = target("eq", -1)("where", (cosines - given_or(call, "margin", 0))("clamp_min", 0), 0);
  return reduced(call, target("eq", 1)("where", 1.0 - cosines, 0) + apart);
}

Operand triplet_margin(const Call& call) {
  const auto distance = [&](std::string_view from, std::string_view to) {
    require(call.tensor(from)->rank() == call.tensor(to)->rank(), kUnknownForm);
    return floats(call, from)("pairwise_distance", call[to], call["p"], call["eps"]);
  };
  Eager far = distance("anchor", "negative");
  if (call.flag("swap")) far = far("minimum", distance("positive", "negative"));
  return reduced(call, (distance("anchor", "positive") + given_or(call, "margin", 1) - far)("clamp_min", 0));
}

}  // namespace

Rules loss_rules() {
  using C = const Call&;
  return {
      {"l1_loss", "input target reduction?",
       [](C c) { return reduced(c, (floats(c, "input") - Eager(c, "target"))("abs")); }},
      {"smooth_l1_loss", "input target reduction? beta?",
       [](C c) { return robust_loss(c, "beta", /*has_unit_slope=*/true); }},
      {"huber_loss", "input target reduction? delta?",
       [](C c) { return robust_loss(c, "delta", /*has_unit_slope=*/false); }},
      {"soft_margin_loss", "input target reduction?",
       [](C c) {
         return reduced(c, of_pairs(c, [](Term x, Term target) { return softplus(-x * target); }));
       }},
      in_working_type({"binary_cross_entropy", "input target weight? reduction?", binary_cross_entropy}),
      {"binary_cross_entropy_with_logits", "input target weight? pos_weight? reduction?",
       binary_cross_entropy_with_logits},
      in_working_type(
          {"nll_loss_nd", "input target weight? reduction? ignore_index?", negative_log_likelihood}),
      in_working_type({"cross_entropy_loss", "input target weight? reduction? ignore_index? label_smoothing?",
                       cross_entropy}),
      {"kl_div", "input target reduction? * log_target", divergence},
      {"poisson_nll_loss", "input target log_input full eps reduction", poisson_loss},
      {"margin_ranking_loss", "input1 input2 target margin? reduction?", margin_ranking},
      {"hinge_embedding_loss", "input target margin? reduction?", hinge_embedding},
      {"cosine_embedding_loss", "input1 input2 target margin? reduction?", cosine_embedding},
      {"triplet_margin_loss", "anchor positive negative margin? p? eps? swap? reduction?", triplet_margin},
  };
}

}  // namespace rushlight::lowering
