// Operators that put elements in order, or pick them by their rank in it.

#include "lowering/rules/eager.h"
#include "lowering/rules/folding.h"

namespace rushlight::lowering {
namespace {

using Sort = payload::Sort;

/// Up to this length introsort is a stable insertion, and counting gives the same order with no branches.
constexpr int64_t kLongestCounted = 16;
/// From this length on, eager sorts a vector of ints by their digits, which is stable.
constexpr int64_t kShortestByDigits = 1 << 15;

/// Each key goes after all that precede it.
Node* order_by_counting(Builder& b, Node* keys, bool descending) {
  const int last = keys->rank() - 1;
  const auto is_smaller = [&](Node* x, Node* y) {
    if (descending) std::swap(x, y);
    return is_float(x->element) ? b.both(b.invert(b.le(y, x)), b.eq(x, x)) : b.lt(x, y);
  };
  Node* places = b.places(keys->shape, last);
  Node* own = b.cast(places, Element::Int32);
  Node* ranks = b.like(own, 0);
  for (int64_t j = 0; j < keys->shape[last]->hint; ++j) {
    Node* other = b.slice(keys, last, b.integer(j), keys->shape[last], 0);
    Node* is_earlier = b.lt(b.constant(Element::Int32, j), own);
    Node* precedes = b.either(is_smaller(other, keys), b.both(is_earlier, b.invert(is_smaller(keys, other))));
    ranks = b.add(ranks, b.cast(precedes, Element::Int32));
  }
  return b.scatter(Prim::Update, b.zeros_like(places), places,
                   b.indices_along(b.cast(ranks, Element::Int64), last));
}

/// The input, with the dimension that is ordered last.
class Rows {
 public:
  Rows(const Call& call, int axis) : call_(call), b_(call.b), axis_(axis) {
    Node* x = call.read("input");
    values = b_.move_axis(x, axis, x->rank() - 1);
  }
  /// Along the parameter `dim`.
  explicit Rows(const Call& call) : Rows(call, call.axis("dim", call.tensor("input")->rank(), -1)) {}

  int last() const { return values->rank() - 1; }
  Node* length() const { return values->shape.back(); }
  Folding folding() const { return {call_, values->shape, {last()}}; }

  /// The places of the first `count` in order.
  Node* order(Node* count, Sort sort) const {
    Node* keys = b_.cast(plain_of(values), std::max(working_type(values->element), Element::Int32));
    if (length()->equals(1)) return b_.broadcast(b_.integer(0), keys->shape);
    if ((sort.method == Sort::Method::Whole || sort.stable) && length()->is_constant() &&
        length()->hint <= kLongestCounted)
      return b_.slice(order_by_counting(b_, keys, sort.descending), last(), b_.integer(0), count);
    return b_.procedure(Prim::Sort, {keys}, {count}, sort);
  }
  Node* take(Node* places) const { return b_.take_along(values, places, last()); }
  Node* restored(Node* x) const { return b_.move_axis(x, last(), axis_); }
  /// Of each row, as a row of one.
  Node* last_of(Node* x) const {
    return b_.slice(x, last(), b_.sub(x->shape.back(), b_.integer(1)), b_.integer(1));
  }
  Node* as_column(Node* folded) const {
    return b_.slice(folding().back(folded), last(), b_.integer(0), b_.integer(1));
  }

  /// The one element that `place` names in each row, and that place.
  Operand picked(std::string_view name, Node* place) const {
    const auto result = [&](Node* x) {
      if (call_.flag("keepdim")) return call_.result(restored(x));
      return call_.result(b_.reshape(x, {x->shape.begin(), x->shape.end() - 1}));
    };
    return named_results(name, {"values", "indices"}, {result(take(place)), result(place)});
  }

  Node* values = nullptr;

 private:
  const Call& call_;
  Builder& b_;
  const int axis_;
};

Operand sort(const Call& call) {
  Builder& b = call.b;
  const Rows rows(call);
  const bool descending = call.flag("descending");
  const bool has_digits = rows.values->rank() == 1 && category_of(rows.values->element) == 1 && !descending;
  if (has_digits) call.leave_large_to_library(rows.length(), kShortestByDigits - 1);
  Node* is_long = b.le(b.integer(kShortestByDigits), rows.length());
  const bool stable = call.flag("stable") || (has_digits && is_long->invariant && b.decide(is_long));
  Node* places = rows.order(rows.length(), {Sort::Method::Whole, descending, stable});
  return named_results(
      "sort", {"values", "indices"},
      {call.result_like(rows.restored(rows.take(places))), call.result_like(rows.restored(places))});
}

/// The parameter `k`, which counts elements of a row.
Node* checked_count(const Call& call, const Rows& rows) {
  Node* count = call.integer("k");
  call.tracer.check(call.b.le(count, rows.length()), Status::BadValue);
  require(rows.values->element != Element::Bool, "it is not decomposed for this dtype");
  return call.tracer.settle(count, bound_of(rows.length()));
}

Operand top(const Call& call) {
  const Rows rows(call);
  const Sort::Method method = call.flag("sorted", true) ? Sort::Method::Top : Sort::Method::TopUnsorted;
  Node* places = rows.order(checked_count(call, rows), {method, call.flag("largest", true)});
  return named_results("topk", {"values", "indices"},
                       {call.result(rows.restored(rows.take(places))), call.result(rows.restored(places))});
}

Operand kth_value(const Call& call) {
  const Rows rows(call);
  Node* count = checked_count(call, rows);
  call.tracer.check(call.b.lt(call.b.integer(0), count), Status::BadValue);
  return rows.picked("kthvalue", rows.last_of(rows.order(count, {Sort::Method::Last})));
}

/// Of each row: the lower median, or unless it `skips_nans`, the first NaN.
Node* place_of_median(const Call& call, const Rows& rows, bool skips_nans) {
  Builder& b = call.b;
  require(rows.values->element != Element::Bool, "it is not decomposed for this dtype");
  call.tracer.check(b.lt(b.integer(0), rows.length()), Status::RarePath);
  const Folding folding = rows.folding();
  Node* is_nan = b.ne(rows.values, rows.values);
  const auto half_of = [&](Node* count) { return b.div(b.add(count, b.integer(1)), b.integer(2)); };
  if (skips_nans) {
    Node* count = folding.sum(b.cast(b.invert(is_nan), Element::Int64));
    call.leave_to_eager_unless(b.lt(b.integer(0), count));
    Node* rank = rows.as_column(b.max(b.sub(half_of(count), b.integer(1)), b.integer(0)));
    return b.take_along(rows.order(rows.length(), {.stable = true}), rank, rows.last());
  }
  Node* half = half_of(rows.length());
  if (!half->invariant) half = call.tracer.settle(half, bound_of(rows.length()));
  Node* middle = rows.last_of(rows.order(half, {.method = Sort::Method::TopUnsorted, .stable = true}));
  if (!is_float(rows.values->element)) return middle;
  Node* first_nan = rows.as_column(folding.fold(Prim::Min, b.where(is_nan, folding.places(), rows.length())));
  return b.where(b.lt(first_nan, rows.length()), first_nan, middle);
}

Operand median(const Call& call, bool skips_nans) {
  Builder& b = call.b;
  if (call.has("dim")) {
    const Rows rows(call);
    return rows.picked(skips_nans ? "nanmedian" : "median", place_of_median(call, rows, skips_nans));
  }
  require(!call.has("keepdim"), kUnknownForm);
  Call flat = call;
  flat.arguments[0] = Eager(call, "input")("reshape", std::vector{-1});
  const Rows rows(flat, 0);
  Node* x = rows.values;
  Node* value = b.reshape(plain_of(rows.take(place_of_median(call, rows, skips_nans))), {});
  if (!x->is_tracked()) return call.result(value);
  // Equal elements share the derivative evenly.
  Node* is_median = b.either(b.eq(x, value), b.both(b.ne(x, x), b.ne(value, value)));
  return call.result(
      b.differentiate_as(value, b.div(b.reduce_all(Prim::Add, b.where(is_median, x, b.like(x, 0))),
                                      b.reduce_all(Prim::Add, b.cast(is_median, x->element)))));
}

/// The end of the first of the longest runs.
Operand mode(const Call& call) {
  Builder& b = call.b;
  const Rows rows(call);
  const Folding folding = rows.folding();
  call.leave_to_eager_unless(b.eq(rows.values, rows.values));
  Node* order = rows.order(rows.length(), {});
  Node* sorted = plain_of(rows.take(order));
  Node* places = b.places(sorted->shape, rows.last());
  Node* before = b.take_along(sorted, b.max(b.sub(places, b.integer(1)), b.integer(0)), rows.last());
  Node* runs =
      b.sub(places, b.scan(Prim::Max, b.where(b.eq(sorted, before), b.integer(0), places), rows.last()));
  Node* end = rows.as_column(folding.place_of(folding.fold(Prim::Max, runs), runs));
  return rows.picked("mode", b.take_along(order, end, rows.last()));
}

Operand quantile(const Call& call, bool skips_nans) {
  Builder& b = call.b;
  const TensorRef& input = call.tensor("input");
  require(input->element >= Element::Float32, "it is decomposed for float32 and float64 only");
  Call flat = call;
  if (!call.has("dim")) flat.arguments[0] = Eager(call, "input")("reshape", std::vector{-1});
  const Rows rows(flat);
  const int last = rows.last();
  Node* x = rows.values;
  // Eager selects, and does not sort.
  call.leave_large_to_library(rows.length(), 1 << 7);
  call.tracer.check(b.lt(b.integer(0), rows.length()), Status::BadSize);
  Node* q = call["q"].tensor ? call.read("q") : call.number("q", x, 0);
  require(q->rank() <= 1 && q->element == x->element, kUnknownForm);
  call.tracer.check(b.both(b.le(b.like(q, 0), q), b.le(q, b.like(q, 1))), Status::BadValue);

  Shape shape = x->shape;
  shape.back() = q->rank() == 1 ? q->shape[0] : b.integer(1);
  Node* numbers =
      b.spread(rows.folding().sum(b.cast(b.eq(x, x), Element::Int64)), shape, row_major_order(last));
  const auto last_rank = [&](Node* count) {
    return b.cast(b.max(b.sub(count, b.integer(1)), b.integer(0)), Element::Float64);
  };
  // NaNs are sorted last.
  Node* ranks = b.mul(b.broadcast(b.cast(q, Element::Float64), shape), last_rank(numbers));
  if (!skips_nans) ranks = b.where(b.eq(numbers, rows.length()), ranks, last_rank(rows.length()));
  Node* order = rows.order(rows.length(), {});
  const auto at = [&](Prim rounding) {
    Node* rank = b.cast(b.apply(rounding, {plain_of(ranks)}), Element::Int64);
    return rows.take(b.take_along(order, b.min(rank, b.sub(rows.length(), b.integer(1))), last));
  };
  const std::string method = call.has("interpolation") ? call["interpolation"].text : "linear";
  Node* value = nullptr;
  if (method == "linear" || method == "midpoint") {
    const Operand weight =
        method == "linear"
            ? call.result(b.cast(b.sub(ranks, b.apply(Prim::Floor, {plain_of(ranks)})), x->element))
            : Operand::of(b.real(0.5));
    value = Eager(call, at(Prim::Floor))("lerp", Eager(call, at(Prim::Ceil)), weight).read();
  } else {
    require(method == "lower" || method == "higher" || method == "nearest", kUnknownForm);
    value = at(method == "lower" ? Prim::Floor : method == "higher" ? Prim::Ceil : Prim::Round);
  }

  Shape kept(shape.begin(), shape.end() - 1);
  if (call.flag("keepdim") && call.has("dim"))
    kept.insert(kept.begin() + call.axis("dim", x->rank()), b.integer(1));
  if (call.flag("keepdim") && !call.has("dim")) kept.resize(input->rank(), b.integer(1));
  if (q->rank() == 0) return call.result(b.reshape(value, kept));
  kept.push_back(shape.back());
  return Eager(call, b.reshape(value, kept))("movedim", -1, 0);
}

}  // namespace

Rules sorting_rules() {
  using C = const Call&;
  return {
      {"sort", "input dim? descending? * stable", sort},
      {"argsort", "input dim? descending? * stable", [](C c) { return sort(c).items[1]; }},
      {"msort", "input", [](C c) { return Eager(c, "input")("sort", 0).items[0]; }},
      {"topk", "input k dim? largest? sorted?", top},
      {"kthvalue", "input k dim? keepdim?", kth_value},
      {"median", "input dim? keepdim?", [](C c) { return median(c, /*skips_nans=*/false); }},
      {"nanmedian", "input dim? keepdim?", [](C c) { return median(c, /*skips_nans=*/true); }},
      {"mode", "input dim? keepdim?", mode},
      {"quantile", "input q dim? keepdim? * interpolation",
       [](C c) { return quantile(c, /*skips_nans=*/false); }},
      {"nanquantile", "input q dim? keepdim? * interpolation",
       [](C c) { return quantile(c, /*skips_nans=*/true); }},
  };
}

}  // namespace rushlight::lowering
