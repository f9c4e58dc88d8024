// Resizing images, and trading their channels for pixels or for each other.

#include "lowering/rules/cubic.h"
#include "lowering/rules/rule.h"
#include "lowering/rules/working_type.h"

namespace rushlight::lowering {
namespace {

using formula::Term;

enum class Filter : uint8_t { Nearest, Linear, Cubic };
/// The other form of a filter: for the nearest it goes by the centres of pixels, and for the rest it is
/// antialiased.
enum class Form : uint8_t { Plain, Exact };

/// The slices of `x` at these places along an axis.
Node* take(Builder& b, Node* x, int axis, Node* places) {
  Shape shape = x->shape;
  shape[axis] = places->shape[0];
  Nodes indices;
  for (int d = 0; d < x->rank(); ++d)
    indices.push_back(b.spread(d == axis ? places : b.iota(shape[d]), shape, {d}));
  return b.gather(x, shape, indices);
}

/// One axis at a time. Eager finds its places in the images' own float type, and so must this.
class Resizing {
 public:
  Resizing(const Call& call, Filter filter, Form form)
      : call_(call),
        b_(call.b),
        filter_(filter),
        form_(form),
        aligns_(filter != Filter::Nearest && call.flag("align_corners")) {}

  /// `factor` is the float64 that the user gave, or null.
  Node* resize(Node* x, int axis, Node* count, Node* factor) const {
    Builder& b = b_;
    Node* size = x->shape[axis];
    // Eager's kernels differ among themselves in whether they then heed the factor.
    for (const int64_t times : {1, 2}) {
      require(factor == nullptr || (times == 2 && filter_ != Filter::Nearest) ||
                  b.decide(b.either(b.eq(factor, b.real(static_cast<double>(times))),
                                    b.ne(count, b.mul(size, b.integer(times))))),
              kUnknownForm);
    }
    const bool antialiases = filter_ != Filter::Nearest && form_ == Form::Exact;
    const bool is_same = count == size || (!call_.tracer.is_whole && b.decide(b.eq(count, size)));
    if (antialiases && is_same) return x;
    // Eager's weights are then 1 and 0, which turn an infinity into a NaN.
    if (filter_ != Filter::Cubic && is_same)
      return filter_ == Filter::Nearest ? x : b.add(x, b.mul(x, b.like(x, 0)));
    const Element element = filter_ == Filter::Nearest ? Element::Float32 : x->element;
    const auto real = [&](Node* number) { return Term(b, b.cast(number, element)); };
    const Term place = real(b.iota(count));
    Term scale = factor != nullptr ? real(b.div(b.real(1), factor)) : real(size) / real(count);
    if (aligns_) scale = count->equals(1) ? real(b.integer(0)) : (real(size) - 1) / (real(count) - 1);
    if (antialiases) return antialiased(x, axis, count, scale);
    if (filter_ == Filter::Nearest) {
      require(x->element == Element::Float32 || call_.tracer.is_whole, "it is decomposed for float32 only");
      return take(b, x, axis,
                  clamped(whole_part((form_ == Form::Exact ? place + 0.5 : place) * scale), size));
    }
    Term source = aligns_ ? place * scale
                          : Term(b, b.apply(Prim::MulAdd, {(place + 0.5).node, scale.node, b.like(x, -0.5)}));
    if (filter_ == Filter::Linear) source = max(source, 0);
    Node* first = b.min(whole_part(source), b.sub(size, b.integer(1)));
    const Term t = min(max(source - real(first), 0), 1);
    const std::vector<Term> weights = filter_ == Filter::Linear ? std::vector{1 - t, t} : cubic_weights(t);
    Node* sum = nullptr;
    for (int64_t offset = filter_ == Filter::Linear ? 0 : -1; const Term& weight : weights) {
      Node* slices = take(b, x, axis, clamped(b.add(first, b.integer(offset++)), size));
      Node* term = b.mul(slices, b.spread(weight.node, slices->shape, {axis}));
      sum = sum == nullptr ? term : b.add(sum, term);
    }
    return sum;
  }

 private:
  Node* whole_part(Term x) const { return b_.cast(floor(x).node, Element::Int64); }
  Node* clamped(Node* places, Node* size) const {
    return b_.max(b_.min(places, b_.sub(size, b_.integer(1))), b_.integer(0));
  }

  /// The filter is stretched over all the pixels that one of the result covers.
  Node* antialiased(Node* x, int axis, Node* count, Term scale) const {
    Builder& b = b_;
    call_.leave_large_to_library(b.product(x->shape), 1 << 14);
    Node* size = x->shape[axis];
    const Term stretch = max(scale, 1);
    const Term reach = stretch * (filter_ == Filter::Linear ? 1 : 2);
    const Shape table = {count, call_.tracer.settle(b.cast((2 * ceil(reach) + 1).node, Element::Int64))};
    const Term centre = scale * (Term(b, b.cast(b.places(table, 0), x->element)) + 0.5);
    const Term place = max(trunc(centre - reach + 0.5), 0) + Term(b, b.cast(b.places(table, 1), x->element));
    const Term distance = abs((place - centre + 0.5) / stretch);
    const Term shape = filter_ == Filter::Linear ? max(1 - distance, 0)
                                                 : where(distance < 1, near_cubic(distance, -0.5),
                                                         where(distance < 2, far_cubic(distance, -0.5), 0));
    const Term is_inside = place < min(trunc(centre + reach + 0.5), {b, b.cast(size, x->element)});
    Node* weights = where(is_inside, shape, 0).node;
    weights = b.div(weights, b.spread(b.reduce(Prim::Add, weights, {1}), table, {0}));

    Shape all = x->shape;
    all[axis] = count;
    all.push_back(table[1]);
    const auto spread = [&](Node* of) { return b.spread(of, all, {axis, x->rank()}); };
    Nodes indices;
    for (int d = 0; d < x->rank(); ++d)
      indices.push_back(d == axis ? spread(clamped(whole_part(place), size)) : b.places(all, d));
    Node* terms =
        b.where(spread(is_inside.node), b.mul(b.gather(x, all, indices), spread(weights)), b.like(x, 0));
    return b.reduce(Prim::Add, terms, {x->rank()});
  }

  const Call& call_;
  Builder& b_;
  const Filter filter_;
  const Form form_;
  const bool aligns_;
};

Operand upsample(const Call& call, int rank, Filter filter, Form form) {
  Builder& b = call.b;
  const TensorRef& images = call.tensor("input");
  const Operand& given = call[call.has("output_size") ? "output_size" : "scale_factors"];
  require(images->rank() == rank + 2 &&
              (images->element >= Element::Float32 ||
               (images->element == Element::UInt8 && filter == Filter::Nearest)) &&
              has_steady_sizes(call.tracer, images->shape) &&
              call.has("output_size") != call.has("scale_factors") && given.is_sequence() &&
              std::ssize(given.items) == rank,
          kUnknownForm);
  const Resizing resizing(call, filter, form);
  Node* x = call.read("input");
  for (int d = rank; d-- > 0;) {
    const Operand& item = given.items[d];
    require(item.is(Kind::Int | Kind::Float) && item.number->invariant, kUnknownForm);
    Node* factor =
        call.has("output_size") ? nullptr : b.real(to_real(b.fix(b.cast(item.number, Element::Float64))));
    Node* count = factor == nullptr
                      ? integer_of(item)
                      : b.cast(b.mul(b.cast(x->shape[2 + d], Element::Float64), factor), Element::Int64);
    x = resizing.resize(x, 2 + d, call.tracer.settle(count), factor);
  }
  return call.result(x, image_order(call.tracer, images));
}

/// Splits the input's dimensions, permutes the parts and merges them, for a batch of images.
Operand rearranged(const Call& call, const Shape& parts, const std::vector<int>& order, const Shape& shape) {
  Builder& b = call.b;
  call.tracer.unify(b.product(parts), b.product(call.tensor("input")->shape));
  Shape permuted;
  std::vector<int> axes(parts.size());
  for (const int part : order) {
    axes[part] = static_cast<int>(permuted.size());
    permuted.push_back(parts[part]);
  }
  return call.result(b.reshape(b.spread(b.reshape(call.read("input"), parts), permuted, axes), shape),
                     image_order(call.tracer, call.tensor("input")));
}

/// The input's sizes, and the argument `name`.
std::pair<Shape, Node*> images_and_factor(const Call& call, std::string_view name) {
  const Shape& shape = call.tensor("input")->shape;
  require(shape.size() == 4 && has_steady_sizes(call.tracer, shape), kUnknownForm);
  return {shape, call.tracer.settle(call.b.integer(call.b.fix(call.integer(name))))};
}

Node* share(const Call& call, Node* size, Node* parts) {
  Node* each = call.tracer.settle(call.b.exact_quotient(size, parts));
  call.tracer.unify(call.b.mul(each, parts), size);
  return each;
}

Operand pixel_shuffle(const Call& call) {
  const auto [shape, r] = images_and_factor(call, "upscale_factor");
  Node* channels = share(call, shape[1], call.b.mul(r, r));
  return rearranged(call, {shape[0], channels, r, r, shape[2], shape[3]}, {0, 1, 4, 2, 5, 3},
                    {shape[0], channels, call.b.mul(shape[2], r), call.b.mul(shape[3], r)});
}

Operand pixel_unshuffle(const Call& call) {
  const auto [shape, r] = images_and_factor(call, "downscale_factor");
  Node* height = share(call, shape[2], r);
  Node* width = share(call, shape[3], r);
  return rearranged(call, {shape[0], shape[1], height, r, width, r}, {0, 1, 3, 5, 2, 4},
                    {shape[0], call.b.product({shape[1], r, r}), height, width});
}

Operand channel_shuffle(const Call& call) {
  const auto [shape, groups] = images_and_factor(call, "groups");
  return rearranged(call, {shape[0], groups, share(call, shape[1], groups), shape[2], shape[3]},
                    {0, 2, 1, 3, 4}, shape);
}

/// A rule for images with one dimension of batch, made to take any number.
std::function<Operand(const Call&)> with_any_batch(Operand (*apply)(const Call&)) {
  return [=](Call call) {
    Builder& b = call.b;
    Shape shape = call.tensor("input")->shape;
    if (shape.size() == 4) return apply(call);
    require(shape.size() >= 3 && is_contiguous(b, *call.tensor("input")), kUnknownForm);
    const auto image = shape.end() - 3;
    call.arguments[0] = call.result(
        b.reshape(call.read("input"), {b.product({shape.begin(), image}), image[0], image[1], image[2]}));
    Node* result = call.tracer.read(*apply(call).tensor);
    std::copy(result->shape.begin() + 1, result->shape.end(), image);
    return call.result(b.reshape(result, shape));
  };
}

Rule upsampling_rule(std::string_view name, int rank, Filter filter, Form form = Form::Plain) {
  const Rule rule = {name,
                     filter == Filter::Nearest ? "input output_size scale_factors?"
                                               : "input output_size align_corners scale_factors?",
                     [=](const Call& call) { return upsample(call, rank, filter, form); }};
  // Eager does not antialias floats of 16 bits.
  return filter != Filter::Nearest && form == Form::Exact ? rule : in_working_type(rule);
}

}  // namespace

Rules resizing_rules() {
  return {
      upsampling_rule("upsample_nearest1d", 1, Filter::Nearest),
      upsampling_rule("upsample_nearest2d", 2, Filter::Nearest),
      upsampling_rule("upsample_nearest3d", 3, Filter::Nearest),
      upsampling_rule("upsample_linear1d", 1, Filter::Linear),
      upsampling_rule("upsample_bilinear2d", 2, Filter::Linear),
      upsampling_rule("upsample_trilinear3d", 3, Filter::Linear),
      upsampling_rule("upsample_bicubic2d", 2, Filter::Cubic),
      upsampling_rule("_upsample_nearest_exact1d", 1, Filter::Nearest, Form::Exact),
      upsampling_rule("_upsample_nearest_exact2d", 2, Filter::Nearest, Form::Exact),
      upsampling_rule("_upsample_nearest_exact3d", 3, Filter::Nearest, Form::Exact),
      upsampling_rule("_upsample_bilinear2d_aa", 2, Filter::Linear, Form::Exact),
      upsampling_rule("_upsample_bicubic2d_aa", 2, Filter::Cubic, Form::Exact),
      {"pixel_shuffle", "input upscale_factor", with_any_batch(pixel_shuffle)},
      {"pixel_unshuffle", "input downscale_factor", with_any_batch(pixel_unshuffle)},
      {"channel_shuffle", "input groups", channel_shuffle},
  };
}

}  // namespace rushlight::lowering
