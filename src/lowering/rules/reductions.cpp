#include <cmath>
#include <limits>

#include "lowering/rules/rule.h"

namespace rushlight::primitives {
namespace {

constexpr const char* kUnknownForm = "this form of the call is not decomposed";

/// Some dimensions of a shape, and the ways to fold them.
class Folding {
 public:
  Folding(const Call& call, Shape shape, std::vector<int> axes)
      : call_(call), b_(call.b), shape_(std::move(shape)), axes_(std::move(axes)) {
    std::ranges::sort(axes_);
    for (int d = 0; d < std::ssize(shape_); ++d) {
      if (!std::ranges::binary_search(axes_, d)) kept_.push_back(d);
    }
  }
  /// Those that argument `i` names of the first argument, or all.
  Folding(const Call& call, size_t i) : Folding(call, call.tensor(0)->shape, named_axes(call, i)) {}

  Node* fold(Prim combine, Node* x) const {
    if (combine == Prim::Max || combine == Prim::Min) {
      for (int axis : axes_) call_.tracer.check(b_.lt(b_.integer(0), shape_[axis]));
    }
    return b_.reduce(combine, x, axes_);
  }
  Node* sum(Node* x) const { return fold(Prim::Add, x); }
  Node* count(Element element) const {
    Node* count = b_.integer(1);
    for (int axis : axes_) count = b_.mul(count, shape_[axis]);
    return b_.cast(count, element);
  }
  Node* mean(Node* x) const { return b_.div(sum(x), count(x->element)); }
  /// A folded value, stretched back over the whole.
  Node* back(Node* folded) const { return b_.spread(folded, shape_, kept_); }
  /// Less its mean. That is taken of the differences from the first element, so that equal numbers give
  /// zeros, and a large mean costs no digits. Eager gets the same from Welford's method.
  Node* centred(Node* x) const {
    IndexMap to_first = b_.identity_map(x->rank());
    for (int axis : axes_) {
      call_.tracer.check(b_.lt(b_.integer(0), shape_[axis]));
      to_first[axis].steps[axis] = b_.integer(0);
    }
    Node* shifted = b_.sub(x, b_.view(plain_of(x), shape_, to_first));
    return b_.sub(shifted, back(mean(shifted)));
  }

  /// Each element's place, counted through all the folded dimensions.
  Node* places() const {
    Node* place = b_.integer(0);
    for (int axis : axes_)
      place = b_.add(b_.mul(place, shape_[axis]), b_.spread(b_.iota(shape_[axis]), shape_, {axis}));
    return place;
  }

  /// The first place that has the extreme value or a NaN.
  Node* place_of(Node* extreme, Node* x) const {
    Node* found = b_.either(b_.eq(x, back(extreme)), b_.ne(x, x));
    return fold(Prim::Min, b_.where(found, places(), b_.integer(INT64_MAX)));
  }

  Operand result(Node* folded, bool keep_dimensions) const {
    if (!keep_dimensions) return call_.result(folded);
    Shape shape = shape_;
    for (int axis : axes_) shape[axis] = b_.integer(1);
    return call_.result(b_.spread(folded, shape, kept_));
  }

 private:
  static std::vector<int> named_axes(const Call& call, size_t i) {
    if (!call.has(i)) return row_major_order(call.tensor(0)->rank());
    std::vector<int> axes = call.axes(i, call.tensor(0)->rank());
    require(!axes.empty(), kUnknownForm);
    return axes;
  }

  const Call& call_;
  Builder& b_;
  Shape shape_;
  std::vector<int> axes_;
  std::vector<int> kept_;
};

Node* square(Builder& b, Node* x) { return b.mul(x, x); }
/// Eager takes the slope at zero to be zero.
Node* root_of_sum(Builder& b, Node* x) {
  Node* value = b.apply(Prim::Sqrt, {plain_of(x)});
  if (!x->is_tracked()) return value;
  return b.differentiate_as(value, b.apply(Prim::Sqrt, {b.where(b.eq(x, b.like(x, 0)), b.like(x, 1), x)}));
}
Node* inverse_root(Builder& b, Node* x) { return b.div(b.like(x, 1), b.apply(Prim::Sqrt, {x})); }

/// The first argument in the type that sums and products use, given the `dtype` at place `i`.
Node* accumulated(const Call& call, size_t i) {
  const Element own = call.tensor(0)->element;
  const Element element = call.element(i).value_or(is_float(own) ? own : Element::Int64);
  require(element != Element::Bool, kUnknownForm);
  return call.b.cast(call.read(0), element);
}

/// With the parameters `input dim? keepdim?`.
Operand reduce(const Call& call, Prim combine, Node* x) {
  require(call.has(1) || !call.has(2), kUnknownForm);
  const Folding folding(call, 1);
  return folding.result(folding.fold(combine, x), call.flag(2));
}

Operand mean(const Call& call) {
  require(call.has(1) || !call.has(2), kUnknownForm);
  Node* x = accumulated(call, 3);
  require(is_float(x->element), "it is decomposed for floats only");
  const Folding folding(call, 1);
  return folding.result(folding.mean(x), call.flag(2));
}

Operand any_or_all(const Call& call, Prim combine) {
  require(call.tensor(0)->element != Element::UInt8, "it is not decomposed for this dtype");
  return reduce(call, combine, call.b.cast(call.read(0), Element::Bool));
}

Operand max_or_min(const Call& call, Prim combine) {
  const bool is_max = combine == Prim::Max;
  if (call.arguments[1].kind == Kind::Tensor && !call.has(2)) {
    return decompose(call.tracer, {is_max ? "maximum" : "minimum", {call.arguments[0], call.arguments[1]}});
  }
  Node* x = call.read(0);
  if (!call.has(1)) return reduce(call, combine, x);
  const Folding folding(call, x->shape, {call.axis(1, x->rank())});
  Builder& b = call.b;
  Node* extreme = folding.fold(combine, plain_of(x));
  Node* place = folding.place_of(extreme, x);
  if (x->is_tracked())
    extreme = b.differentiate_as(
        extreme, folding.sum(b.where(b.eq(folding.places(), folding.back(place)), x, b.like(x, 0))));
  return Operand::tuple({folding.result(extreme, call.flag(2)), folding.result(place, call.flag(2))},
                        call.tracer.find_class(is_max ? "torch.return_types.max" : "torch.return_types.min"));
}

Operand arg_extreme(const Call& call, Prim combine) {
  Node* x = call.read(0);
  require(x->element != Element::Bool && !call.arguments[1].is_sequence(), kUnknownForm);
  const Folding folding(call, 1);
  return folding.result(folding.place_of(folding.fold(combine, x), x), call.flag(2));
}

Operand variance(const Call& call, bool root) {
  Builder& b = call.b;
  Node* x = call.read_floats(0);
  require(!(call.has(2) && call.has(4)), kUnknownForm);
  const Folding folding(call, 1);
  Node* correction = call.number(4, b.real(0), call.flag(2, true) ? 1 : 0);
  Node* freedom = b.sub(folding.count(Element::Float64), correction);
  // Eager warns when there is no degree of freedom.
  call.tracer.check(b.lt(b.real(0), freedom));
  // Eager works in doubles, so a large mean costs it no digits.
  Node* spread = b.div(folding.sum(square(b, folding.centred(b.cast(x, Element::Float64)))), freedom);
  return folding.result(b.cast(root ? root_of_sum(b, spread) : spread, x->element), call.flag(3));
}

Node* norm_of(const Call& call, const Folding& folding, Node* x, size_t order) {
  Builder& b = call.b;
  const double p = to_real(b.fix(call.number(order, b.real(0), 2)));
  Node* size = b.apply(Prim::Abs, {x});
  // Eager does not square a lone element, which might overflow.
  if (p == 1 || (p == 2 && folding.count(Element::Int64)->equals(1))) return folding.sum(size);
  if (p == 2) return root_of_sum(b, folding.sum(square(b, x)));
  require(p == INFINITY, "this norm is not decomposed");
  return folding.fold(Prim::Max, size);
}

Operand vector_norm(const Call& call) {
  const Folding folding(call, 2);
  return folding.result(norm_of(call, folding, call.read_floats(0), 1), call.flag(3));
}

/// Without an order, or over one dimension, `linalg.norm` is a vector norm.
Operand linalg_norm(const Call& call) {
  const size_t count = call.has(2) ? call.integers(2).size() : call.has(1) ? call.tensor(0)->rank() : 1;
  require(count == 1, "this norm is not decomposed");
  return vector_norm(call);
}

Operand distance(const Call& call) {
  Node* gap = call.tracer.read(
      *decompose(call.tracer, {"sub", {call.arguments[0], Operand::of(call.tensor(1))}}).tensor);
  require(is_float(gap->element), "it is decomposed for floats only");
  return call.result(norm_of(call, Folding(call, gap->shape, row_major_order(gap->rank())), gap, 2));
}

Operand logsumexp(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read_floats(0);
  require(call.has(1), kUnknownForm);
  const Folding folding(call, 1);
  Node* peak = folding.fold(Prim::Max, plain_of(x));
  peak = b.where(b.eq(b.apply(Prim::Abs, {peak}), b.like(x, INFINITY)), b.like(x, 0), peak);
  Node* total = folding.sum(b.apply(Prim::Exp, {b.sub(x, folding.back(peak))}));
  return folding.result(b.add(b.apply(Prim::Log, {total}), peak), call.flag(2));
}

Operand softmax(const Call& call, bool logarithm) {
  Builder& b = call.b;
  Node* x = b.cast(call.read(0), call.element(2).value_or(call.tensor(0)->element));
  require(is_float(x->element) && call.has(1), kUnknownForm);
  const Folding folding(call, x->shape, {call.axis(1, x->rank())});
  Node* shifted = b.sub(x, folding.back(folding.fold(Prim::Max, plain_of(x))));
  Node* weights = b.apply(Prim::Exp, {shifted});
  Node* total = folding.sum(weights);
  if (logarithm) return call.result(b.sub(shifted, folding.back(b.apply(Prim::Log, {total}))));
  return call.result(b.mul(weights, folding.back(b.div(b.like(x, 1), total))));
}

/// The last argument is 0, 1 or 2, for no reduction, the mean or the sum.
Operand mse_loss(const Call& call) {
  Node* x = call.read_floats(0);
  require(call.tensor(1)->element == x->element && is_contiguous(call.b, *call.tensor(0)), kUnknownForm);
  Node* errors = square(call.b, call.b.sub(x, call.tracer.stretch(call.read(1), x->shape)));
  const int64_t reduction = call.has(2) ? call.b.fix(call.integer(2)) : 1;
  const Folding folding(call, x->shape, row_major_order(x->rank()));
  return call.result(reduction == 0 ? errors : reduction == 1 ? folding.mean(errors) : folding.sum(errors));
}

Operand trace(const Call& call) {
  require(call.tensor(0)->rank() == 2 && call.tensor(0)->element != Element::Bool, kUnknownForm);
  return decompose(call.tracer, {"sum", {decompose(call.tracer, {"diagonal", call.arguments})}});
}

Operand cumulative(const Call& call, Prim combine) {
  require(call.has(1), kUnknownForm);
  return call.result(call.b.scan(combine, accumulated(call, 2), call.axis(1, call.tensor(0)->rank())));
}

/// Argument `i`, which must have the sizes of `x` at `axes`, stretched over `x`.
Node* parameter(const Call& call, size_t i, Node* x, const std::vector<int>& axes) {
  Node* value = call.read(i);
  require(value->element == x->element && value->shape.size() == axes.size(),
          "a parameter does not fit the input");
  for (size_t d = 0; d < axes.size(); ++d) call.tracer.unify(value->shape[d], x->shape[axes[d]]);
  return call.b.spread(value, x->shape, axes);
}

/// Applies the weight at place `i` and the bias after it, each if it is there.
Node* scale_and_shift(const Call& call, size_t i, Node* x, const std::vector<int>& axes) {
  if (call.has(i)) x = call.b.mul(x, parameter(call, i, x, axes));
  return call.has(i + 1) ? call.b.add(x, parameter(call, i + 1, x, axes)) : x;
}

std::vector<int> normalized_axes(const Call& call, Node* x) {
  const Nodes sizes = call.integers(1);
  require(call.arguments[1].is_sequence() && !sizes.empty() && sizes.size() <= x->shape.size(), kUnknownForm);
  std::vector<int> axes;
  for (Node* size : sizes) {
    axes.push_back(x->rank() - static_cast<int>(sizes.size() - axes.size()));
    call.tracer.unify(size, x->shape[axes.back()]);
  }
  return axes;
}

Node* standardize(Builder& b, const Folding& folding, Node* x, Node* epsilon) {
  Node* centred = folding.centred(x);
  return b.mul(centred, folding.back(inverse_root(b, b.add(folding.mean(square(b, centred)), epsilon))));
}

Operand layer_norm(const Call& call) {
  Node* x = call.read_floats(0);
  const std::vector<int> axes = normalized_axes(call, x);
  return call.result(scale_and_shift(
      call, 2, standardize(call.b, Folding(call, x->shape, axes), x, call.number(4, x, 1e-5)), axes));
}

Operand rms_norm(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read_floats(0);
  require(is_contiguous(b, *call.tensor(0)), "its input is not contiguous");
  const std::vector<int> axes = normalized_axes(call, x);
  const Folding folding(call, x->shape, axes);
  const double epsilon = x->element == Element::Float32 ? std::numeric_limits<float>::epsilon()
                                                        : std::numeric_limits<double>::epsilon();
  Node* scaled =
      b.mul(x, folding.back(inverse_root(b, b.add(folding.mean(square(b, x)), call.number(3, x, epsilon)))));
  return call.result(call.has(2) ? b.mul(scaled, parameter(call, 2, x, axes)) : scaled);
}

Operand group_norm(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read_floats(0);
  require(x->rank() >= 2 && is_contiguous(b, *call.tensor(0)), "its input is not contiguous");
  Shape grouped = x->shape;
  grouped.insert(grouped.begin() + 1, call.tracer.settle(call.integer(1)));
  grouped[2] = call.tracer.settle(b.exact_quotient(x->shape[1], grouped[1]));
  call.tracer.unify(b.mul(grouped[1], grouped[2]), x->shape[1]);
  std::vector<int> axes = row_major_order(x->rank() + 1);
  axes.erase(axes.begin(), axes.begin() + 2);
  Node* normal = standardize(b, Folding(call, grouped, axes), b.reshape(x, grouped), call.number(4, x, 1e-5));
  return call.result(scale_and_shift(call, 2, b.reshape(normal, x->shape), {1}));
}

Operand instance_norm(const Call& call) {
  Node* x = call.read_floats(0);
  require(!call.has(3) && !call.has(4) && call.flag(5), "it has running statistics");
  require(x->rank() > 2 && is_contiguous(call.b, *call.tensor(0)), "its input is not contiguous");
  std::vector<int> axes = row_major_order(x->rank());
  axes.erase(axes.begin(), axes.begin() + 2);
  Node* normal = standardize(call.b, Folding(call, x->shape, axes), x, call.number(7, x, 1e-5));
  return call.result(scale_and_shift(call, 1, normal, {1}));
}

Operand batch_norm(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read_floats(0);
  require(!call.flag(5), "it updates its running statistics");
  require(x->rank() >= 2, kUnknownForm);
  const bool contiguous = is_contiguous(b, *call.tensor(0));
  require(contiguous || (x->rank() == 4 && has_dense_strides(b, *call.tensor(0), channels_last_order(4))),
          "its input is not contiguous");
  Node* channels = b.broadcast(b.like(x, 0), {x->shape[1]});
  Node* scale = inverse_root(b, b.add(parameter(call, 4, channels, {0}), call.number(7, x, 1e-5)));
  if (call.has(1)) scale = b.mul(scale, parameter(call, 1, channels, {0}));
  require(!call.read(3)->is_tracked() && !call.read(4)->is_tracked(), "its statistics require grad");
  // The mean is taken off first, so that a large one costs neither the result nor a gradient any digits.
  Node* scaled = b.mul(b.sub(x, parameter(call, 3, x, {1})), b.spread(scale, x->shape, {1}));
  return call.result(call.has(2) ? b.add(scaled, parameter(call, 2, x, {1})) : scaled,
                     contiguous ? Order{} : channels_last_order(4));
}

Operand narrowed(Tracer& tracer, Operand result) {
  for (Operand& item : result.items) item = narrowed(tracer, item);
  if (!result.tensor || !is_float(result.tensor->element)) return result;
  return Operand::of(tracer.make_strided(tracer.builder.cast(tracer.read(*result.tensor), Element::BFloat16),
                                         result.tensor->strides));
}

/// Eager works these operators out in float32, and rounds once at the end.
Operand in_working_type(const Rule& rule, Call call) {
  const auto is_narrow = [](const Operand& one) {
    return one.tensor && one.tensor->element == Element::BFloat16;
  };
  require(std::ranges::count(call.arguments, "bfloat16", &Operand::text) == 0, kUnknownForm);
  if (std::ranges::none_of(call.arguments, is_narrow)) return rule.apply(call);
  for (Operand& argument : call.arguments) {
    if (!argument.tensor) continue;
    require(is_narrow(argument), "its dtypes differ");
    argument = Operand::of(
        call.tracer.make_strided(call.b.cast(call.tracer.read(*argument.tensor), Element::Float32),
                                 strides_like(call.b, argument.tensor)));
  }
  const Operand result = rule.apply(call);
  return std::ranges::count(call.arguments, Kind::Dtype, &Operand::kind) > 0 ? result
                                                                             : narrowed(call.tracer, result);
}

}  // namespace

Rules reduction_rules() {
  using C = const Call&;
  constexpr auto kArithmetic = Rule::kArithmetic;
  constexpr std::string_view kPlain = "input dim? keepdim?";
  constexpr std::string_view kTyped = "input dim? keepdim? * dtype";
  Rules rules = {
      {"sum", kTyped, kArithmetic, [](C c) { return reduce(c, Prim::Add, accumulated(c, 3)); }},
      {"prod", kTyped, kArithmetic,
       [](C c) {
         require(!c.arguments[1].is_sequence(), kUnknownForm);
         return reduce(c, Prim::Mul, accumulated(c, 3));
       }},
      {"mean", kTyped, kArithmetic, mean},
      {"amax", kPlain, kArithmetic, [](C c) { return reduce(c, Prim::Max, c.read(0)); }},
      {"amin", kPlain, kArithmetic, [](C c) { return reduce(c, Prim::Min, c.read(0)); }},
      {"max", kPlain, kArithmetic, [](C c) { return max_or_min(c, Prim::Max); }},
      {"min", kPlain, kArithmetic, [](C c) { return max_or_min(c, Prim::Min); }},
      {"argmax", kPlain, kArithmetic, [](C c) { return arg_extreme(c, Prim::Max); }},
      {"argmin", kPlain, kArithmetic, [](C c) { return arg_extreme(c, Prim::Min); }},
      {"any", kPlain, kArithmetic, [](C c) { return any_or_all(c, Prim::Or); }},
      {"all", kPlain, kArithmetic, [](C c) { return any_or_all(c, Prim::And); }},
      {"var", "input dim? unbiased? keepdim? * correction", kArithmetic,
       [](C c) { return variance(c, false); }},
      {"std", "input dim? unbiased? keepdim? * correction", kArithmetic,
       [](C c) { return variance(c, true); }},
      {"linalg_vector_norm", "x ord? dim? keepdim? * dtype", kArithmetic,
       [](C c) {
         require(!c.has(4), kUnknownForm);
         return vector_norm(c);
       }},
      {"linalg_norm", "input ord? dim? keepdim?", kArithmetic, linalg_norm},
      {"dist", "input other p?", kArithmetic, distance},
      {"mse_loss", "input target reduction?", kArithmetic, mse_loss},
      {"trace", "input", kArithmetic, trace},
      {"logsumexp", "input dim keepdim?", kArithmetic, logsumexp},
      {"softmax", "input dim dtype?", kArithmetic, [](C c) { return softmax(c, false); }},
      {"log_softmax", "input dim dtype?", kArithmetic, [](C c) { return softmax(c, true); }},
      {"cumsum", "input dim * dtype", kArithmetic, [](C c) { return cumulative(c, Prim::Add); }},
      {"cumprod", "input dim * dtype", kArithmetic, [](C c) { return cumulative(c, Prim::Mul); }},
      {"layer_norm", "input normalized_shape weight? bias? eps? cudnn_enable?", kArithmetic, layer_norm},
      {"rms_norm", "input normalized_shape weight? eps?", kArithmetic, rms_norm},
      {"group_norm", "input num_groups weight? bias? eps? cudnn_enabled?", kArithmetic, group_norm},
      {"batch_norm", "input weight bias running_mean running_var training momentum eps cudnn_enabled",
       kArithmetic, batch_norm},
      {"instance_norm",
       "input weight bias running_mean running_var use_input_stats momentum eps cudnn_enabled", kArithmetic,
       instance_norm},
  };
  for (Rule& rule : rules) rule.apply = [plain = rule](C c) { return in_working_type(plain, c); };
  return rules;
}

}  // namespace rushlight::primitives
