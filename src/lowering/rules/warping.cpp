// Sampling images at the places that a grid holds, and the grids of affine maps.

#include "lowering/rules/cubic.h"
#include "lowering/rules/eager.h"
#include "lowering/rules/working_type.h"

namespace rushlight::lowering {
namespace {

using formula::Term;

enum class Filter : uint8_t { Linear, Nearest, Cubic };
enum class Padding : uint8_t { Zeros, Border, Reflection };

/// One sample along an axis, for each point of the grid.
struct Tap {
  Node* place;
  Term is_inside;
  Term weight;
};

class Axis {
 public:
  Axis(Term size, Padding padding, bool aligns) : size_(size), padding_(padding), aligns_(aligns) {}

  std::vector<Tap> taps(Term coordinate, Filter filter) const {
    Term x = aligns_ ? (coordinate + 1) * ((size_ - 1) / 2) : (coordinate + 1) * (size_ / 2) - 0.5;
    if (filter != Filter::Cubic) x = padded(x);
    if (filter == Filter::Nearest) return {tap(round(plain(x)), like(x, 1))};
    const Term first = floor(plain(x));
    const Term t = x - first;
    if (filter == Filter::Linear) return {tap(first, 1 - t), tap(first + 1, t)};
    std::vector<Tap> taps;
    for (double offset = -1; const Term& weight : cubic_weights(t))
      taps.push_back(tap(padded(first + offset++), weight));
    return taps;
  }

 private:
  Term padded(Term x) const {
    if (padding_ == Padding::Zeros) return x;
    if (padding_ == Padding::Reflection) {
      const double low = aligns_ ? 0 : -0.5;
      const Term period = max(2 * (aligns_ ? size_ - 1 : size_), 1);
      const Term distance = where(x < low, low - x, x - low);
      const Term rest = distance - plain(trunc(distance / period)) * period;
      x = where(rest <= period - rest, rest, period - rest) + low;
    }
    return between(where(is_nan(x), 0, x), 0, size_ - 1);
  }

  Tap tap(Term place, Term weight) const {
    const Term is_inside = (place >= 0) & (place < size_);
    Builder& b = *place.builder;
    // Vectors of floats become int32s in one instruction.
    Node* number = b.cast(b.cast(where(is_inside, place, 0).node, Element::Int32), Element::Int64);
    return {number, is_inside, weight};
  }

  Term size_;
  Padding padding_;
  bool aligns_;
};

Operand sample(const Call& call) {
  Builder& b = call.b;
  Node* images = call.read("input");
  Node* grid = call.read("grid");
  const int rank = images->rank() - 2;
  const int64_t filter = b.fix(call.integer("interpolation_mode"));
  const int64_t padding = b.fix(call.integer("padding_mode"));
  require((rank == 2 || rank == 3) && grid->rank() == rank + 2 && images->element >= Element::Float32 &&
              grid->element == images->element && filter >= 0 && filter <= (rank == 2 ? 2 : 1) &&
              padding >= 0 && padding <= 2,
          kUnknownForm);
  call.tracer.unify(grid->shape.back(), b.integer(rank));
  const Shape points(grid->shape.begin(), grid->shape.end() - 1);
  Shape shape = points;
  shape[0] = call.tracer.unify(images->shape[0], points[0]);
  shape.insert(shape.begin() + 1, images->shape[1]);
  if (images->is_tracked()) call.leave_large_to_library(b.product(shape), 1 << 14);
  std::vector<int> axes = row_major_order(rank + 2);
  axes.erase(axes.begin() + 1);

  std::vector<std::vector<Tap>> taps;
  for (int d = 0; d < rank; ++d) {
    Node* size = images->shape[2 + d];
    call.tracer.check(b.both(b.lt(b.integer(0), size), b.le(size, b.integer(1 << 24))), Status::BadSize);
    Node* coordinates = b.reshape(b.slice(grid, rank + 1, b.integer(rank - 1 - d), b.integer(1)), points);
    call.leave_to_eager_unless(b.lt(b.apply(Prim::Abs, {coordinates}), b.like(grid, 1e9)));
    const Axis axis({b, b.cast(size, grid->element)}, static_cast<Padding>(padding),
                    call.flag("align_corners"));
    taps.push_back(axis.taps({b, coordinates}, static_cast<Filter>(filter)));
  }
  Nodes indices = {b.places(shape, 0), b.places(shape, 1)};
  const std::function<Node*(size_t, Node*)> sum_from = [&](size_t d, Node* is_inside) {
    if (d == taps.size())
      return b.where(b.spread(is_inside, shape, axes), b.gather(images, shape, indices), b.like(images, 0));
    Node* sum = nullptr;
    for (const Tap& tap : taps[d]) {
      indices.push_back(b.spread(tap.place, shape, axes));
      Node* inner = sum_from(d + 1, b.both(is_inside, tap.is_inside.node));
      indices.pop_back();
      Node* term = b.mul(inner, b.spread(b.broadcast(tap.weight.node, points), shape, axes));
      sum = sum == nullptr ? term : b.add(sum, term);
    }
    return sum;
  };
  return call.result(sum_from(0, b.boolean(true)));
}

Operand affine_grid(const Call& call) {
  Builder& b = call.b;
  Node* maps = call.read("theta");
  const Nodes sizes = call.integers("size");
  const int rank = static_cast<int>(sizes.size()) - 2;
  require((rank == 2 || rank == 3) && maps->rank() == 3 && maps->element >= Element::Float32, kUnknownForm);
  Shape shape = {call.tracer.unify(maps->shape[0], sizes[0])};
  for (int d = 0; d < rank; ++d) shape.push_back(call.tracer.settle(sizes[2 + d]));
  shape.push_back(call.tracer.unify(maps->shape[1], b.integer(rank)));
  call.tracer.unify(maps->shape[2], b.integer(rank + 1));
  const auto column = [&](int number) {
    return Term(b, b.spread(b.slice(maps, 2, b.integer(number), b.integer(1)), shape, {0, rank + 1, 1}));
  };
  Term sum = column(rank);
  for (int d = 0; d < rank; ++d) {
    const Term size(b, b.cast(shape[1 + d], maps->element));
    const Term place(b, b.cast(b.iota(shape[1 + d]), maps->element));
    const Term line = (2 * place - (size - 1)) / (call.flag("align_corners") ? max(size - 1, 1) : size);
    sum = sum + Term(b, b.spread(line.node, shape, {1 + d})) * column(rank - 1 - d);
  }
  return call.result(sum.node);
}

}  // namespace

Rules warping_rules() {
  return {
      in_working_type({"grid_sampler", "input grid interpolation_mode padding_mode align_corners", sample}),
      in_working_type({"affine_grid_generator", "theta size align_corners", affine_grid}),
  };
}

}  // namespace rushlight::lowering
