// Pooling, over windows of one size or adaptive ones.

#include <cmath>

#include "lowering/rules/folding.h"
#include "lowering/rules/working_type.h"

namespace rushlight::lowering {
namespace {

using Ints = std::vector<int64_t>;

/// Up to this many places, a window is written out. A larger one is folded one dimension at a time.
constexpr int64_t kLargestWindow = 9;
/// A line this long is worth a sum of its own, so that threads can share out the lines.
constexpr int64_t kLongLine = 16;

/// The input, whose last `rank` dimensions are pooled.
Node* read_images(const Call& call, int rank) {
  const Tensor& images = *call.tensor("input");
  require((images.rank() == rank + 1 || images.rank() == rank + 2) && images.element >= Element::Float32 &&
              has_steady_sizes(call.tracer, images.shape, images.shape.size()),
          kUnknownForm);
  return call.read("input");
}

/// Laid out like the images. Eager takes a line for an image of one row.
Operand pooled(const Call& call, Node* value, int rank, bool is_one_pixel = false) {
  const TensorRef& images = call.tensor("input");
  if (images->rank() == rank + 1) {
    require(rank < 3 || call.tracer.is_whole || is_contiguous(call.b, *images),
            "its input is not contiguous");
    return call.result(value);
  }
  const bool is_last =
      rank == 3 && is_one_pixel
          ? is_channels_last(call.tracer, images)
          : image_order(call.tracer, rank == 1 ? unsqueeze(call.tracer, images, 2) : images)[1] != 1;
  return call.result(value, is_last ? channels_last_order(rank + 2) : Order{});
}

/// How windows go along one axis.
struct Sliding {
  int axis = 0;
  int64_t window = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padding = 0;
  Node* count = nullptr;
};

/// Combines each window's elements along these axes, which are padded already.
Node* fold_windows(Builder& b, Prim combine, Node* x, std::span<const Sliding> axes) {
  Shape shape = x->shape;
  IndexMap map = b.identity_map(x->rank());
  int64_t places = 1;
  for (const Sliding& each : axes) {
    shape[each.axis] = each.count;
    map[each.axis].steps[each.axis] = b.integer(each.stride);
    places *= std::min(each.window, kLargestWindow + 1);
  }
  if (places > kLargestWindow && axes.size() > 1)
    return fold_windows(b, combine, fold_windows(b, combine, x, axes.last(1)), axes.first(axes.size() - 1));
  if (places > kLargestWindow) {
    const Sliding& only = axes[0];

    for (IndexRow& row : map) row.steps.push_back(b.integer(0));
    map[only.axis].steps.back() = b.integer(only.dilation);
    shape.push_back(b.integer(only.window));
    return b.reduce(combine, b.view(x, shape, map), {x->rank()});
  }
  Node* total = nullptr;
  for (int64_t flat = 0; flat < places; ++flat) {
    for (int64_t rest = flat, k = std::ssize(axes); k-- > 0; rest /= axes[k].window)
      map[axes[k].axis].offset = b.integer(rest % axes[k].window * axes[k].dilation);
    Node* item = b.view(x, shape, map);
    total = total == nullptr ? item : b.apply(combine, {total, item});
  }
  return total;
}

std::vector<Sliding> slidings_of(const Call& call, const Node* x, int rank, const Ints& dilation) {
  Builder& b = call.b;
  const Ints window = call.per_dimension("kernel_size", rank, {});
  const bool has_stride = call.has("stride") && !call.integers("stride").empty();
  const Ints stride = has_stride ? call.per_dimension("stride", rank, {}) : window;
  const Ints padding = call.per_dimension("padding", rank, {0});
  std::vector<Sliding> axes;
  for (int d = 0; d < rank; ++d) {
    require(window[d] > 0 && stride[d] > 0 && dilation[d] > 0 && 2 * padding[d] <= window[d], kUnknownForm);
    Sliding& each =
        axes.emplace_back(Sliding{x->rank() - rank + d, window[d], stride[d], dilation[d], padding[d]});
    Node* size = x->shape[each.axis];
    Node* step = b.integer(each.stride);
    const int64_t slack = call.flag("ceil_mode") ? each.stride - 1 : 0;
    Node* room = b.add(size, b.integer(2 * each.padding - each.dilation * (each.window - 1) - 1 + slack));
    call.tracer.check(b.le(b.integer(0), room), Status::BadSize);
    Node* last = b.div(room, step);
    // No window may start in the padding at the far end.
    if (slack > 0 && b.decide(b.le(b.add(size, b.integer(each.padding)), b.mul(last, step))))
      last = b.sub(last, b.integer(1));
    each.count = call.tracer.settle(b.add(last, b.integer(1)));
  }
  return axes;
}

Node* padded(Builder& b, Node* x, std::span<const Sliding> axes, double fill) {
  for (auto each = axes.rbegin(); each != axes.rend(); ++each) {
    const int64_t span = each->dilation * (each->window - 1) + 1;
    Node* reach =
        b.add(b.mul(each->count, b.integer(each->stride)), b.integer(span - each->stride - each->padding));
    // Padding that may go unused keeps one kernel right for odd and even sizes.
    Node* after = b.sub(reach, x->shape[each->axis]);
    if (!after->invariant) after = b.integer(each->padding + each->stride - 1);
    if (b.decide(b.le(after, b.integer(each->padding)))) after = b.integer(each->padding);
    x = b.pad(x, each->axis, b.integer(each->padding), after, b.like(x, fill));
  }
  return x;
}

/// The places along one axis that each window covers.
struct Cover {
  /// [windows, places in each]. Those that are not `is_inside` are clamped.
  Node* places;
  Node* is_inside;
};

/// The peak of each window, and its place in the image: that of the last NaN, or else of the first peak.
Operand find_peaks(const Call& call, Node* x, const std::vector<Cover>& covers) {
  constexpr int64_t kLargest = 1 << 12;
  Builder& b = call.b;
  call.leave_large_to_library(b.product(x->shape), kLargest);
  const int rank = static_cast<int>(covers.size());
  const int first = x->rank() - rank;
  Shape shape(x->shape.begin(), x->shape.begin() + first);
  for (const int side : {0, 1}) {
    for (const Cover& cover : covers) shape.push_back(cover.places->shape[side]);
  }
  Nodes indices;
  for (int d = 0; d < first; ++d) indices.push_back(b.places(shape, d));
  Node* flat = b.integer(0);
  Node* is_inside = b.boolean(true);
  std::vector<int> folded;
  for (int d = 0; d < rank; ++d) {
    const std::vector<int> axes = {first + d, folded.emplace_back(first + rank + d)};
    flat = b.add(b.mul(flat, x->shape[first + d]),
                 indices.emplace_back(b.spread(covers[d].places, shape, axes)));
    is_inside = b.both(is_inside, b.spread(covers[d].is_inside, shape, axes));
  }
  const Folding folding(call, shape, folded);
  Node* values = b.where(is_inside, b.gather(plain_of(x), shape, indices), b.like(x, -INFINITY));
  Node* is_peak = b.both(is_inside, b.eq(values, folding.back(folding.peak(values))));
  Node* nan = folding.fold(Prim::Max, b.where(b.ne(values, values), flat, b.integer(-1)));
  Node* place = b.where(b.le(b.integer(0), nan), nan,
                        folding.fold(Prim::Min, b.where(is_peak, flat, b.integer(INT64_MAX))));
  // A window may be all padding.
  call.tracer.check(b.ne(place, b.integer(INT64_MAX)), Status::RarePath);

  Shape rows(x->shape.begin(), x->shape.begin() + first);
  rows.push_back(b.product({x->shape.begin() + first, x->shape.end()}));
  indices.clear();
  for (int d = 0; d < first; ++d) indices.push_back(b.places(place->shape, d));
  indices.push_back(place);
  return Operand::tuple(
      {pooled(call, b.gather(b.reshape(x, rows), place->shape, indices), rank), pooled(call, place, rank)});
}

Operand max_pool_with_indices(const Call& call, int rank) {
  Builder& b = call.b;
  Node* x = read_images(call, rank);
  std::vector<Cover> covers;
  for (const Sliding& each : slidings_of(call, x, rank, call.per_dimension("dilation", rank, {1}))) {
    const Shape shape = {each.count, b.integer(each.window)};
    Node* places = b.sub(b.add(b.mul(b.places(shape, 0), b.integer(each.stride)),
                               b.mul(b.places(shape, 1), b.integer(each.dilation))),
                         b.integer(each.padding));
    Node* clamped = b.max(b.min(places, b.sub(x->shape[each.axis], b.integer(1))), b.integer(0));
    covers.push_back({clamped, b.eq(places, clamped)});
  }
  return find_peaks(call, x, covers);
}

/// Whether the one window is the whole image, whatever size that is.
bool is_global(const Call& call, const Node* x, int rank) {
  const Shape sizes(x->shape.end() - rank, x->shape.end());
  const Nodes window = call.integers("kernel_size");
  return call.tracer.is_whole && !std::ranges::all_of(window, &Node::is_constant) &&
         (window == sizes || Shape(rank, window[0]) == sizes) &&
         std::ranges::max(call.per_dimension("padding", rank, {0})) == 0;
}

Operand pool_globally(const Call& call, Node* x, int rank, bool takes_mean) {
  const std::vector<int> axes = row_major_order(x->rank());
  const Folding folding(call, x->shape, {axes.end() - rank, axes.end()});
  return folding.result(takes_mean ? folding.mean(x) : folding.fold(Prim::Max, x), true);
}

Operand max_pool(const Call& call, int rank) {
  Node* x = read_images(call, rank);
  const Ints dilation = call.per_dimension("dilation", rank, {1});
  if (x->is_tracked()) {
    require(call.tracer.is_whole, "its derivative is not decomposed");
    return max_pool_with_indices(call, rank).items[0];
  }
  if (is_global(call, x, rank) && std::ranges::max(dilation) == 1)
    return pool_globally(call, x, rank, /*takes_mean=*/false);
  const std::vector<Sliding> axes = slidings_of(call, x, rank, dilation);
  Node* peaks = fold_windows(call.b, Prim::Max, padded(call.b, x, axes, -INFINITY), axes);
  return rank == 1 ? call.result(peaks) : pooled(call, peaks, rank);
}

Operand average_pool(const Call& call, int rank) {
  Builder& b = call.b;
  Node* x = read_images(call, rank);
  if (is_global(call, x, rank) && (rank == 1 || !call.has("divisor_override")))
    return pool_globally(call, x, rank, /*takes_mean=*/true);
  const std::vector<Sliding> axes = slidings_of(call, x, rank, Ints(rank, 1));
  Node* sums = fold_windows(b, Prim::Add, padded(b, x, axes, 0), axes);
  const bool counts_padding = call.flag("count_include_pad", true);
  Node* divisor = b.like(x, 1);
  for (const Sliding& each : axes) {
    // In 3-D, eager refuses an image that is smaller than its window.
    if (rank == 3) call.tracer.check(b.le(b.integer(each.window), x->shape[each.axis]), Status::BadSize);
    Node* length = b.like(x, static_cast<double>(each.window));
    if (call.flag("ceil_mode") || (each.padding > 0 && !counts_padding)) {
      const int64_t margin = counts_padding ? each.padding : 0;
      Node* start = b.sub(b.mul(b.iota(each.count), b.integer(each.stride)), b.integer(each.padding));
      Node* end = b.min(b.add(start, b.integer(each.window)), b.add(x->shape[each.axis], b.integer(margin)));
      length = b.spread(b.cast(b.sub(end, b.max(start, b.integer(-margin))), x->element), sums->shape,
                        {each.axis});
    }
    divisor = b.mul(divisor, length);
  }
  if (rank > 1 && call.has("divisor_override")) {
    require(b.decide(b.ne(call.integer("divisor_override"), b.integer(0))), kUnknownForm);
    divisor = b.cast(call.integer("divisor_override"), x->element);
  }
  return pooled(call, b.div(sums, divisor), rank);
}

/// The mean of each of `count` stretches of an axis, which overlap where they do not divide it.
Node* adaptive_means(const Call& call, Node* x, int axis, Node* count) {
  Builder& b = call.b;
  Node* size = x->shape[axis];
  // In a whole method, the general way serves every size with one kernel.
  const auto is_so = [&](Node* condition) {
    return call.tracer.is_whole ? condition->equals(1) : b.decide(condition);
  };
  if (is_so(b.eq(size, count))) return x;
  call.tracer.check(b.lt(b.integer(0), size), Status::BadSize);
  Node* one = b.integer(1);
  Shape shape = x->shape;
  shape[axis] = count;
  if (count->equals(1) || is_so(b.eq(b.apply(Prim::Rem, {size, count}), b.integer(0)))) {
    Node* window = call.tracer.settle(b.div(size, count));
    shape.push_back(window);
    IndexMap map = b.picking_map(row_major_order(x->rank()), x->rank() + 1);
    map[axis].steps[axis] = window;
    map[axis].steps.back() = one;
    return b.div(b.reduce(Prim::Add, b.view(x, shape, map), {x->rank()}), b.cast(window, x->element));
  }
  Node* start = b.div(b.mul(b.iota(count), size), count);
  Node* length = b.sub(b.div(b.add(b.mul(b.add(b.iota(count), one), size), b.sub(count, one)), count), start);
  const Shape kept = shape;
  shape.push_back(call.tracer.settle(b.add(b.div(size, count), b.integer(2))));
  Node* place = b.spread(b.iota(shape.back()), shape, {x->rank()});
  Nodes indices;
  for (int d = 0; d < x->rank(); ++d) indices.push_back(b.spread(b.iota(shape[d]), shape, {d}));
  indices[axis] = b.min(b.add(b.spread(start, shape, {axis}), place), b.sub(size, one));
  Node* inside =
      b.where(b.lt(place, b.spread(length, shape, {axis})), b.gather(x, shape, indices), b.like(x, 0));
  return b.div(b.reduce(Prim::Add, inside, {x->rank()}), b.spread(b.cast(length, x->element), kept, {axis}));
}

Shape adaptive_sizes(const Call& call, int rank) {
  Shape sizes = call.integers("output_size");
  if (!call["output_size"].is_sequence()) sizes.resize(rank, sizes[0]);
  require(std::ssize(sizes) == rank && std::ranges::all_of(sizes, &Node::invariant), kUnknownForm);
  for (Node*& size : sizes) size = call.tracer.settle(size);
  return sizes;
}

bool are_ones(const Shape& sizes) {
  return std::ranges::all_of(sizes, [](const Node* size) { return size->equals(1); });
}

Folding over_images(const Call& call, const Shape& shape, int rank) {
  std::vector<int> axes = row_major_order(static_cast<int>(shape.size()));
  return {call, shape, {axes.end() - rank, axes.end()}};
}

Node* with_unit_images(Builder& b, Node* x, int rank) {
  Shape shape = x->shape;
  shape.resize(shape.size() + rank, b.integer(1));
  return b.reshape(x, shape);
}

Operand adaptive_average_pool(const Call& call, int rank) {
  Node* x = read_images(call, rank);
  const Shape sizes = adaptive_sizes(call, rank);
  if (are_ones(sizes) && x->shape.back()->hint < kLongLine)
    return pooled(call, with_unit_images(call.b, over_images(call, x->shape, rank).mean(x), rank), rank,
                  /*is_one_pixel=*/true);
  for (int d = rank; d-- > 0;) x = adaptive_means(call, x, x->rank() - rank + d, sizes[d]);
  return pooled(call, x, rank, are_ones(sizes));
}

Operand adaptive_max_pool(const Call& call, int rank) {
  Builder& b = call.b;
  Node* x = read_images(call, rank);
  const Shape sizes = adaptive_sizes(call, rank);
  if (!are_ones(sizes) || x->is_tracked()) {
    std::vector<Cover> covers;
    for (int d = 0; d < rank; ++d) {
      Node* size = x->shape[x->rank() - rank + d];
      Node* one = b.integer(1);
      call.tracer.check(b.lt(b.integer(0), size), Status::BadSize);
      const Shape shape = {sizes[d], call.tracer.settle(b.add(b.div(size, sizes[d]), b.integer(2)))};
      Node* start = b.div(b.mul(b.iota(sizes[d]), size), sizes[d]);
      Node* last = b.div(b.sub(b.mul(b.add(b.iota(sizes[d]), one), size), one), sizes[d]);
      Node* places =
          b.min(b.add(b.spread(start, shape, {0}), b.places(shape, 1)), b.spread(last, shape, {0}));
      covers.push_back({places, b.broadcast(b.boolean(true), shape)});
    }
    return find_peaks(call, x, covers);
  }
  const Folding folding = over_images(call, x->shape, rank);
  Node* peak = folding.fold(Prim::Max, x);
  Node* last_nan = folding.fold(Prim::Max, b.where(b.ne(x, x), folding.places(), b.integer(-1)));
  Node* place = b.max(last_nan, folding.place_of(peak, x));
  return Operand::tuple({pooled(call, with_unit_images(b, peak, rank), rank),
                         pooled(call, with_unit_images(b, place, rank), rank)});
}

}  // namespace

Rules pooling_rules() {
  constexpr std::string_view kMax = "input kernel_size stride? padding? dilation? ceil_mode?";
  constexpr std::string_view kAverage =
      "input kernel_size stride? padding? ceil_mode? count_include_pad? divisor_override?";
  constexpr std::string_view kAdaptive = "input output_size";
  const auto in = [](Operand (*pool)(const Call&, int), int rank) {
    return [=](const Call& call) { return pool(call, rank); };
  };
  Rules rules = in_working_type({
      {"max_pool1d", kMax, in(max_pool, 1)},
      {"max_pool2d", kMax, in(max_pool, 2)},
      {"max_pool3d", kMax, in(max_pool, 3)},
      {"max_pool1d_with_indices", kMax, in(max_pool_with_indices, 1)},
      {"max_pool2d_with_indices", kMax, in(max_pool_with_indices, 2)},
      {"max_pool3d_with_indices", kMax, in(max_pool_with_indices, 3)},
      {"avg_pool1d", kAverage.substr(0, kAverage.rfind(' ')), in(average_pool, 1)},
      {"avg_pool2d", kAverage, in(average_pool, 2)},
      {"adaptive_avg_pool1d", kAdaptive, in(adaptive_average_pool, 1)},
      {"adaptive_avg_pool2d", kAdaptive, in(adaptive_average_pool, 2)},
      {"adaptive_avg_pool3d", kAdaptive, in(adaptive_average_pool, 3)},
      {"adaptive_max_pool1d", kAdaptive, in(adaptive_max_pool, 1)},
      {"adaptive_max_pool2d", kAdaptive, in(adaptive_max_pool, 2)},
      {"adaptive_max_pool3d", kAdaptive, in(adaptive_max_pool, 3)},
  });
  // Eager does not have it for 16 bits.
  rules.push_back({"avg_pool3d", kAverage, in(average_pool, 3)});
  return rules;
}

}  // namespace rushlight::lowering
