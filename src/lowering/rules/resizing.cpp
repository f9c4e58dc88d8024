// Resizing images, and trading their channels for pixels or for each other.

#include "lowering/rules/rule.h"
#include "lowering/rules/term.h"

namespace rushlight::lowering {
namespace {

using formula::Term;

enum class Filter : uint8_t { Nearest, Linear, Cubic };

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
  Resizing(const Call& call, Filter filter)
      : b_(call.b), filter_(filter), aligns_(filter != Filter::Nearest && call.flag("align_corners")) {}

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
    // Eager's weights are then 1 and 0, which turn an infinity into a NaN.
    if (filter_ != Filter::Cubic && b.decide(b.eq(count, size)))
      return filter_ == Filter::Nearest ? x : b.add(x, b.mul(x, b.like(x, 0)));
    const auto real = [&](Node* number) { return Term(b, b.cast(number, x->element)); };
    const Term place = real(b.iota(count));
    Term scale = factor != nullptr ? real(b.div(b.real(1), factor)) : real(size) / real(count);
    if (aligns_) scale = count->equals(1) ? real(b.integer(0)) : (real(size) - 1) / (real(count) - 1);
    if (filter_ == Filter::Nearest) {
      require(x->element == Element::Float32, "it is decomposed for float32 only");
      return take(b, x, axis, clamped(whole_part(place * scale), size));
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

  /// Keys's kernel, with a slope of -0.75.
  static std::vector<Term> cubic_weights(Term t) {
    constexpr double kA = -0.75;
    const auto near = [](Term x) { return ((kA + 2) * x - (kA + 3)) * x * x + 1; };
    const auto far = [](Term x) { return ((kA * x - 5 * kA) * x + 8 * kA) * x - 4 * kA; };
    return {far(t + 1), near(t), near(1 - t), far(1 - t + 1)};
  }

  Builder& b_;
  const Filter filter_;
  const bool aligns_;
};

Operand upsample(const Call& call, int rank, Filter filter) {
  Builder& b = call.b;
  const TensorRef& images = call.tensor("input");
  const Operand& given = call[call.has("output_size") ? "output_size" : "scale_factors"];
  require(images->rank() == rank + 2 && images->element >= Element::Float32 &&
              std::ranges::all_of(images->shape, &Node::invariant) &&
              call.has("output_size") != call.has("scale_factors") && given.is_sequence() &&
              std::ssize(given.items) == rank,
          kUnknownForm);
  const Resizing resizing(call, filter);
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
  require(shape.size() == 4 && std::ranges::all_of(shape, &Node::invariant), kUnknownForm);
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

Rule upsampling_rule(std::string_view name, int rank, Filter filter) {
  return {name,
          filter == Filter::Nearest ? "input output_size scale_factors?"
                                    : "input output_size align_corners scale_factors?",
          [=](const Call& call) { return upsample(call, rank, filter); }};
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
      {"pixel_shuffle", "input upscale_factor", pixel_shuffle},
      {"pixel_unshuffle", "input downscale_factor", pixel_unshuffle},
      {"channel_shuffle", "input groups", channel_shuffle},
  };
}

}  // namespace rushlight::lowering
