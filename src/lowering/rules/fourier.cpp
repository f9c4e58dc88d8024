// The operators of `torch.fft`.

#include "lowering/rules/transforms.h"

namespace rushlight::lowering {
namespace {

/// In elements. The library is faster for more.
constexpr int64_t kLargest = 1 << 16;

enum class Sides : uint8_t {
  Both,
  /// The input is real, and only half of the result is given.
  ToHalf,
  /// The input is half of a symmetric one, so the result is real.
  FromHalf,
};

struct Extent {
  int axis = 0;
  /// Null for the input's own.
  Node* length = nullptr;
};

/// `count` is 1, 2, or 0 for any number.
std::vector<Extent> extents_of(const Call& call, int rank, int count) {
  Builder& b = call.b;
  if (count == 1) return {{call.axis("dim", rank, -1), call.has("n") ? call.integer("n") : nullptr}};
  const Nodes lengths = call.has("s") ? call.integers("s") : Nodes();
  if (count == 0) count = call.has("s") ? static_cast<int>(lengths.size()) : rank;
  std::vector<int> axes = call.has("dim") ? call.axes("dim", rank) : std::vector<int>();
  for (int d = -count; d < 0 && !call.has("dim"); ++d) axes.push_back(wrap_axis(d, rank));
  require(!axes.empty() && (!call.has("s") || lengths.size() == axes.size()), kUnknownForm);
  std::vector<Extent> extents;
  for (size_t i = 0; i < axes.size(); ++i) {
    const bool is_own =
        lengths.empty() || (lengths[i]->invariant && b.decide(b.eq(lengths[i], b.integer(-1))));
    extents.push_back({axes[i], is_own ? nullptr : lengths[i]});
  }
  return extents;
}

/// Cut, or padded with zeros.
Node* resized(Builder& b, Node* x, int axis, Node* length) {
  if (x->prim == Prim::View && x->operands[0]->equals(0)) return b.slice(x, axis, b.integer(0), length, 0);
  Node* more = b.sub(length, x->shape[axis]);
  if (more->invariant) {
    if (b.decide(b.lt(b.integer(0), more))) x = b.pad(x, axis, b.integer(0), more, b.like(x, 0));
    return b.slice(x, axis, b.integer(0), length);
  }
  Shape shape = x->shape;
  shape[axis] = length;
  x = b.pad(x, axis, b.integer(0), b.integer(1), b.like(x, 0));
  return b.take_along(x, b.min(b.places(shape, axis), b.sub(x->shape[axis], b.integer(1))), axis);
}

/// The whole of a spectrum of this length, whose upper half is the conjugate of its lower.
Pair mirrored(Builder& b, const Pair& x, int axis, Node* length) {
  Node* rest = b.sub(length, x.real->shape[axis]);
  if (rest->equals(0)) return x;
  if (rest->is_constant()) {
    const Pair upper = map_parts(x, [&](Node* part) { return b.slice(part, axis, rest, rest, -1); });
    return {b.concat({x.real, upper.real}, axis),
            b.concat({x.imaginary, b.apply(Prim::Neg, {upper.imaginary})}, axis)};
  }
  Shape shape = x.real->shape;
  shape[axis] = length;
  Node* places = b.places(shape, axis);
  Node* sources = b.min(places, b.sub(length, places));
  const Pair all = map_parts(x, [&](Node* part) { return b.take_along(part, sources, axis); });
  return {all.real, b.where(b.eq(places, sources), all.imaginary, b.apply(Prim::Neg, {all.imaginary}))};
}

/// Eager's result has the batch outermost. Each group keeps the order that it has in the input.
Order order_of_result(const Call& call, const std::vector<Extent>& extents, Sides sides, bool was_padded,
                      bool goes_last_first) {
  const TensorRef& input = real_plane(call["input"]);
  Order order = was_padded ? row_major_order(input->rank()) : order_like(call.tracer, input);
  const auto move_inside = [&](int d) {
    std::erase(order, d);
    order.push_back(d);
  };
  for (const int d : Order(order)) {
    if (std::ranges::count(extents, d, &Extent::axis) > 0) move_inside(d);
  }
  if (sides != Sides::Both) move_inside(extents.back().axis);
  // `ihfftn` takes its last dimension first, by itself.
  for (const int d : Order(order)) {
    if (goes_last_first && d != extents.back().axis && std::ranges::count(extents, d, &Extent::axis) > 0)
      move_inside(d);
  }
  return order;
}

Operand transform(const Call& call, int count, Sides sides, bool is_inverse) {
  Builder& b = call.b;
  Tracer& tracer = call.tracer;
  const std::string norm = call.has("norm") ? call["norm"].text : "backward";
  require(norm == "backward" || norm == "forward" || norm == "ortho", kUnknownForm);
  require(sides != Sides::ToHalf || !involves_complex(call["input"]), kUnknownForm);
  Pair x = read_pair(tracer, call["input"]);
  const Element element = is_float(x.real->element) ? x.real->element : default_float(tracer);
  require(element >= Element::Float32, "it is decomposed for float32 and float64 only");
  x = map_parts(x, [&](Node* part) { return b.cast(part, element); });

  std::vector<Extent> extents = extents_of(call, x.real->rank(), count);
  const auto half_of = [&](Node* length) {
    return tracer.settle(b.add(b.div(length, b.integer(2)), b.integer(1)), bound_of(length));
  };
  Node* points = b.integer(1);
  bool was_padded = false;
  for (Extent& extent : extents) {
    Node* own = x.real->shape[extent.axis];
    const bool is_half = sides == Sides::FromHalf && &extent == &extents.back();
    if (extent.length == nullptr)
      extent.length = is_half ? b.mul(b.sub(own, b.integer(1)), b.integer(2)) : own;
    tracer.check(b.lt(b.integer(0), extent.length), Status::BadSize);
    extent.length = tracer.settle(extent.length);
    Node* taken = is_half ? half_of(extent.length) : extent.length;
    was_padded |= taken->invariant && own->invariant && b.decide(b.lt(own, taken));
    x = map_parts(x, [&](Node* part) { return resized(b, part, extent.axis, taken); });
    points = b.mul(points, extent.length);
  }
  Shape most = x.real->shape;
  for (Node*& size : most) size = bound_of(size);
  call.leave_large_to_library(b.product(most), kLargest);

  const auto [last, length] = extents.back();
  if (sides == Sides::ToHalf) {
    x = fourier_transform(call, x, last, is_inverse);
    Node* half = half_of(x.real->shape[last]);
    x = map_parts(x, [&, axis = last](Node* part) { return b.slice(part, axis, b.integer(0), half); });
  }
  for (const Extent& extent : extents) {
    if (extent.axis == last && sides == Sides::FromHalf) x = mirrored(b, x, last, length);
    if (extent.axis != last || sides != Sides::ToHalf)
      x = fourier_transform(call, x, extent.axis, is_inverse);
  }
  if (norm != (is_inverse ? "forward" : "backward")) {
    Node* divisor = b.cast(points, Element::Float64);
    Node* scale =
        b.cast(b.div(b.real(1), norm == "ortho" ? b.apply(Prim::Sqrt, {divisor}) : divisor), element);
    x = map_parts(x, [&](Node* part) { return b.mul(part, scale); });
  }
  const Order order = order_of_result(call, extents, sides, was_padded, sides == Sides::ToHalf && is_inverse);
  if (sides == Sides::FromHalf) return call.result(x.real, order);
  return make_complex(tracer, x, dense_strides(b, x.real->shape, order));
}

Rule fft_rule(std::string_view name, Sides sides, bool is_inverse) {
  const int count = name.ends_with('n') ? 0 : name.ends_with('2') ? 2 : 1;
  return {name, count == 1 ? "input n? dim? norm?" : "input s? dim? norm?",
          [=](const Call& call) { return transform(call, count, sides, is_inverse); }};
}

}  // namespace

Rules fourier_rules() {
  return taking_complex({
      fft_rule("fft_fft", Sides::Both, /*is_inverse=*/false),
      fft_rule("fft_fft2", Sides::Both, /*is_inverse=*/false),
      fft_rule("fft_fftn", Sides::Both, /*is_inverse=*/false),
      fft_rule("fft_ifft", Sides::Both, /*is_inverse=*/true),
      fft_rule("fft_ifft2", Sides::Both, /*is_inverse=*/true),
      fft_rule("fft_ifftn", Sides::Both, /*is_inverse=*/true),
      fft_rule("fft_rfft", Sides::ToHalf, /*is_inverse=*/false),
      fft_rule("fft_rfft2", Sides::ToHalf, /*is_inverse=*/false),
      fft_rule("fft_rfftn", Sides::ToHalf, /*is_inverse=*/false),
      fft_rule("fft_irfft", Sides::FromHalf, /*is_inverse=*/true),
      fft_rule("fft_irfft2", Sides::FromHalf, /*is_inverse=*/true),
      fft_rule("fft_irfftn", Sides::FromHalf, /*is_inverse=*/true),
      fft_rule("fft_hfft", Sides::FromHalf, /*is_inverse=*/false),
      fft_rule("fft_hfft2", Sides::FromHalf, /*is_inverse=*/false),
      fft_rule("fft_hfftn", Sides::FromHalf, /*is_inverse=*/false),
      fft_rule("fft_ihfft", Sides::ToHalf, /*is_inverse=*/true),
      fft_rule("fft_ihfft2", Sides::ToHalf, /*is_inverse=*/true),
      fft_rule("fft_ihfftn", Sides::ToHalf, /*is_inverse=*/true),
  });
}

}  // namespace rushlight::lowering
