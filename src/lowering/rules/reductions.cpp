// Operators that fold dimensions away, or scan along one.

#include <cmath>

#include "lowering/rules/attention.h"
#include "lowering/rules/folding.h"
#include "lowering/rules/working_type.h"

namespace rushlight::lowering {
namespace {

/// Along the last dimension. A recurrence has its derivatives even where a factor is zero.
Node* running_products(Builder& b, Node* x) {
  Node* first = b.where(b.eq(b.places(x->shape, x->rank() - 1), b.integer(0)), x, b.like(x, 0));
  return b.procedure(Prim::Recur, {x, first}, {x->shape.back()});
}

/// The input, in the type that sums and products use.
Node* accumulated(const Call& call) {
  const Element own = call.tensor("input")->element;
  const Element element = call.element("dtype").value_or(is_float(own) ? own : Element::Int64);
  require(element != Element::Bool, kUnknownForm);
  return call.b.cast(call.read("input"), element);
}

Operand reduce(const Call& call, Prim combine, Node* x) {
  require(call.has("dim") || !call.has("keepdim"), kUnknownForm);
  const Folding folding(call, x->shape);
  Builder& b = call.b;
  Node* folded = folding.fold(combine, x);
  if (combine == Prim::Mul && folded->is_tracked() && folded->prim == Prim::Reduce) {
    Node* rows = folding.as_rows(x);
    Node* last = b.sub(rows->shape.back(), b.integer(1));
    call.tracer.check(b.le(b.integer(0), last), Status::RarePath);
    folded = b.differentiate_as(
        folded,
        b.reshape(b.slice(running_products(b, rows), rows->rank() - 1, last, b.integer(1)), folded->shape));
  }
  return folding.result(folded, call.flag("keepdim"));
}

Operand mean(const Call& call) {
  require(call.has("dim") || !call.has("keepdim"), kUnknownForm);
  Node* x = accumulated(call);
  require(is_float(x->element), "it is decomposed for floats only");
  const Folding folding(call, x->shape);
  return folding.result(folding.mean(x), call.flag("keepdim"));
}

Operand any_or_all(const Call& call, Prim combine) {
  require(!call["dim"].is_sequence() || !call["dim"].items.empty(), kUnknownForm);
  const Operand result = reduce(call, combine, call.b.cast(call.read("input"), Element::Bool));
  return call.tensor("input")->element == Element::UInt8 ? decompose(call.tracer, {"byte", {result}})
                                                         : result;
}

Operand max_or_min(const Call& call, Prim combine) {
  const bool is_max = combine == Prim::Max;
  if (call["dim"].kind == Kind::Tensor && !call.has("keepdim")) {
    return decompose(call.tracer, {is_max ? "maximum" : "minimum", {call["input"], call["dim"]}});
  }
  Node* x = call.read("input");
  if (!call.has("dim")) return reduce(call, combine, x);
  require(!call["dim"].is_sequence(), kUnknownForm);
  const Folding folding(call, x->shape);
  Builder& b = call.b;
  Node* extreme = folding.fold(combine, plain_of(x));
  Node* place = folding.place_of(extreme, x);
  if (x->is_tracked())
    extreme = b.differentiate_as(
        extreme, folding.sum(b.where(b.eq(folding.places(), folding.back(place)), x, b.like(x, 0))));
  return Operand::tuple(
      {folding.result(extreme, call.flag("keepdim")), folding.result(place, call.flag("keepdim"))},
      call.tracer.find_class(is_max ? "torch.return_types.max" : "torch.return_types.min"));
}

Operand arg_extreme(const Call& call, Prim combine) {
  Node* x = call.read("input");
  require(x->element != Element::Bool && !call["dim"].is_sequence(), kUnknownForm);
  const Folding folding(call, x->shape);
  return folding.result(folding.place_of(folding.fold(combine, x), x), call.flag("keepdim"));
}

Operand variance(Call call, bool root) {
  // As in `x.var(False)`.
  if (call["dim"].kind == Kind::Bool && !call.has("unbiased"))
    std::swap(call.arguments[1], call.arguments[2]);
  Builder& b = call.b;
  Node* x = call.read_floats("input");
  require(!(call.has("unbiased") && call.has("correction")), kUnknownForm);
  const Folding folding(call, x->shape);
  Node* correction = call.number("correction", b.real(0), call.flag("unbiased", true) ? 1 : 0);
  Node* freedom = b.sub(folding.count(Element::Float64), correction);
  // Eager warns when there is no degree of freedom.
  call.leave_to_eager_unless(b.lt(b.real(0), freedom));
  freedom = b.max(freedom, b.real(0));
  // Eager works in doubles, so a large mean costs it no digits.
  Node* spread = b.div(folding.sum(square(b, folding.centred(b.cast(x, Element::Float64)))), freedom);
  return folding.result(b.cast(root ? root_of_sum(b, spread) : spread, x->element), call.flag("keepdim"));
}

Node* norm_of(const Call& call, const Folding& folding, Node* x, std::string_view order) {
  Builder& b = call.b;
  const double p = to_real(b.fix(call.number(order, b.real(0), 2)));
  Node* size = b.apply(Prim::Abs, {x});
  // Eager does not square a lone element, which might overflow.
  if (p == 1 || (p == 2 && folding.count(Element::Int64)->equals(1))) return folding.sum(size);
  if (p == 2) return root_of_sum(b, folding.sum(square(b, x)));
  if (std::isinf(p)) return folding.fold(p > 0 ? Prim::Max : Prim::Min, size);
  Node* zero = b.like(x, 0);
  if (p == 0) return folding.sum(b.cast(b.ne(x, zero), x->element));
  // Eager takes the slope of a zero to be zero, in the vector and in its norm.
  const auto power = [&](Node* of, double exponent) {
    const auto raised = [&](Node* base) { return b.apply(Prim::Pow, {base, b.like(x, exponent)}); };
    return of->is_tracked()
               ? b.differentiate_as(raised(plain_of(of)), raised(b.where(b.eq(of, zero), b.like(x, 1), of)))
               : raised(of);
  };
  return power(folding.sum(power(size, p)), 1 / p);
}

Operand vector_norm(const Call& call) {
  Node* x = call.read_floats("x");
  const Element element = call.element("dtype").value_or(x->element);
  require(element >= x->element, kUnknownForm);
  const Folding folding(call, x->shape);
  return folding.result(norm_of(call, folding, call.b.cast(x, element), "ord"), call.flag("keepdim"));
}

Operand distance(const Call& call) {
  Node* gap = call.tracer.read(
      *decompose(call.tracer, {"sub", {call["input"], Operand::of(call.tensor("other"))}}).tensor);
  require(is_float(gap->element), "it is decomposed for floats only");
  return call.result(norm_of(call, Folding(call, gap->shape, row_major_order(gap->rank())), gap, "p"));
}

Operand logsumexp(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read_floats("input");
  require(call.has("dim"), kUnknownForm);
  const Folding folding(call, x->shape);
  Node* peak = folding.peak(x);
  peak = b.where(b.eq(b.apply(Prim::Abs, {peak}), b.like(x, INFINITY)), b.like(x, 0), peak);
  Node* total = folding.sum(b.apply(Prim::Exp, {b.sub(x, folding.back(peak))}));
  return folding.result(b.add(b.apply(Prim::Log, {total}), peak), call.flag("keepdim"));
}

Operand softmax(const Call& call, bool logarithm) {
  Builder& b = call.b;
  Node* x = b.cast(call.read("input"), call.element("dtype").value_or(call.tensor("input")->element));
  require(is_float(x->element) && call.has("dim"), kUnknownForm);
  const int axis = call.axis("dim", x->rank());
  if (!logarithm) {
    call.leave_to_eager_unless(b.lt(b.integer(0), x->shape[axis]));
    return call.result(softmax_along(b, x, axis));
  }
  const Folding folding(call, x->shape, {axis});
  Node* shifted = b.sub(x, folding.back(folding.peak(x)));
  Node* total = folding.sum(b.apply(Prim::Exp, {shifted}));
  return call.result(b.sub(shifted, folding.back(b.apply(Prim::Log, {total}))));
}

/// `reduction` is 0, 1 or 2, for none, the mean or the sum.
Operand mse_loss(const Call& call) {
  Node* x = call.read_floats("input");
  const int64_t reduction = call.has("reduction") ? call.b.fix(call.integer("reduction")) : 1;
  const Operand gaps = decompose(call.tracer, {"sub", {call["input"], Operand::of(call.tensor("target"))}});
  require(call.tensor("target")->element == x->element && reduction >= 0 && reduction <= 2, kUnknownForm);
  Node* errors = square(call.b, call.tracer.read(*gaps.tensor));
  if (reduction == 0) return call.strided_result(errors, gaps.tensor->strides);
  const Folding folding(call, errors->shape, row_major_order(errors->rank()));
  return call.result(reduction == 1 ? folding.mean(errors) : folding.sum(errors));
}

Operand trace(const Call& call) {
  require(call.tensor("input")->rank() == 2 && call.tensor("input")->element != Element::Bool, kUnknownForm);
  return decompose(call.tracer, {"sum", {decompose(call.tracer, {"diagonal", call.arguments})}});
}

Operand cumulative(const Call& call, Prim combine) {
  require(call.has("dim"), kUnknownForm);
  Builder& b = call.b;
  Node* x = accumulated(call);
  const int axis = call.axis("dim", x->rank());
  if (combine == Prim::Add || !x->is_tracked()) return call.result(b.scan(combine, x, axis));
  const int last = x->rank() - 1;
  return call.result(
      b.differentiate_as(b.scan(combine, plain_of(x), axis),
                         b.move_axis(running_products(b, b.move_axis(x, axis, last)), last, axis)));
}

/// Eager rounds the input to a `dtype` of 16 bits before all else.
void convert_first(Rule& rule) {
  rule.apply = [fold = rule.apply](Call call) {
    if (is_narrow_float(call.element("dtype").value_or(Element::Float32)))
      call.arguments[0] = Operators{call.tracer}("to", call["input"], call["dtype"]);
    return fold(call);
  };
}

}  // namespace

Rules reduction_rules() {
  using C = const Call&;
  Rules rules = in_working_type({
      {"sum", "input dim? keepdim? * dtype", [](C c) { return reduce(c, Prim::Add, accumulated(c)); }},
      {"prod", "input dim? keepdim? * dtype",
       [](C c) {
         require(!c["dim"].is_sequence(), kUnknownForm);
         return reduce(c, Prim::Mul, accumulated(c));
       }},
      {"mean", "input dim? keepdim? * dtype", mean},
      {"amax", "input dim? keepdim?", [](C c) { return reduce(c, Prim::Max, c.read("input")); }},
      {"amin", "input dim? keepdim?", [](C c) { return reduce(c, Prim::Min, c.read("input")); }},
      {"max", "input dim? keepdim?", [](C c) { return max_or_min(c, Prim::Max); }},
      {"min", "input dim? keepdim?", [](C c) { return max_or_min(c, Prim::Min); }},
      {"argmax", "input dim? keepdim?", [](C c) { return arg_extreme(c, Prim::Max); }},
      {"argmin", "input dim? keepdim?", [](C c) { return arg_extreme(c, Prim::Min); }},
      {"any", "input dim? keepdim?", [](C c) { return any_or_all(c, Prim::Or); }},
      {"all", "input dim? keepdim?", [](C c) { return any_or_all(c, Prim::And); }},
      {"var", "input dim? unbiased? keepdim? * correction", [](C c) { return variance(c, /*root=*/false); }},
      {"std", "input dim? unbiased? keepdim? * correction", [](C c) { return variance(c, /*root=*/true); }},
      {"linalg_vector_norm", "x ord? dim? keepdim? * dtype", vector_norm},
      {"dist", "input other p?", distance},
      {"mse_loss", "input target reduction?", mse_loss},
      {"trace", "input", trace},
      {"logsumexp", "input dim keepdim?", logsumexp},
      {"softmax", "input dim dtype?", [](C c) { return softmax(c, /*logarithm=*/false); }},
      {"log_softmax", "input dim dtype?", [](C c) { return softmax(c, /*logarithm=*/true); }},
      {"cumsum", "input dim * dtype", [](C c) { return cumulative(c, Prim::Add); }},
      {"cumprod", "input dim * dtype", [](C c) { return cumulative(c, Prim::Mul); }},
  });
  for (Rule& rule : rules) {
    if (rule.name != "mean" && rule.name != "linalg_vector_norm" &&
        rule.parameters.find("dtype") != std::string_view::npos)
      convert_first(rule);
  }
  return rules;
}

}  // namespace rushlight::lowering
