// Operators that find where values fall among others.

#include <bit>
#include <cmath>

#include "lowering/rules/eager.h"

namespace rushlight::lowering {
namespace {

/// Comparing each with each is faster than sorting, up to so many values.
constexpr int64_t kMostCompared = 32;

/// For each of `values`, how many of its row of `sorted` come before it. A lone row serves all. It halves the
/// range as eager does, so that the two agree even on a row that is out of order.
Node* bisect(Builder& b, Node* sorted, Node* values, bool goes_right) {
  Node* length = sorted->shape.back();
  const auto halve = [&](Node* /*turn*/, const Nodes& range) -> Nodes {
    Node* middle = b.apply(Prim::ShiftRight, {b.add(range[0], range[1]), b.integer(1)});
    Node* place = b.max(b.min(middle, b.sub(length, b.integer(1))), b.integer(0));
    Node* found = sorted->rank() == 1 ? b.gather(sorted, values->shape, {place})
                                      : b.take_along(sorted, place, sorted->rank() - 1);
    Node* is_beyond = goes_right ? b.lt(values, found) : b.le(values, found);
    return {b.where(is_beyond, range[0], b.min(b.add(middle, b.integer(1)), range[1])),
            b.where(is_beyond, middle, range[1])};
  };
  Nodes range = {b.broadcast(b.integer(0), values->shape), b.broadcast(length, values->shape)};
  Node* most = bound_of(length);
  if (!most->is_constant() && sorted->batches == 0 && values->batches == 0) {
    Node* turns = b.apply(Prim::Log2, {b.cast(b.add(most, most), Element::Float64)});
    return b.repeat(b.cast(b.add(turns, b.real(0.5)), Element::Int64), range, halve)[0];
  }
  const int turns = static_cast<int>(std::bit_width(static_cast<uint64_t>(most->hint)));
  b.decide(b.lt(most, b.integer(int64_t{1} << turns)));
  for (int turn = 0; turn < turns; ++turn) range = halve(nullptr, range);
  return range[0];
}

/// Both arguments in one dtype. The second may be a number.
std::pair<Node*, Node*> promoted(const Call& call, std::string_view tensor, std::string_view other) {
  const Element element = result_type(call.tracer, std::array{call[tensor], call[other]});
  require(element != Element::Bool, "it is not decomposed for this dtype");
  const auto read = [&](std::string_view name) {
    return call[name].number != nullptr ? convert_number(call.tracer, call[name], element)
                                        : call.b.cast(plain_of(call.read(name)), element);
  };
  return {read(tensor), read(other)};
}

Operand search(const Call& call, Node* sorted, Node* values, bool goes_right) {
  require(sorted->rank() == 1 || (sorted->rank() > 1 && sorted->rank() == values->rank()), kUnknownForm);
  for (int d = 0; d + 1 < sorted->rank(); ++d) call.tracer.unify(sorted->shape[d], values->shape[d]);
  Node* places = bisect(call.b, sorted, values, goes_right);
  return call.result(call.flag("out_int32") ? call.b.cast(places, Element::Int32) : places);
}

Operand search_sorted(const Call& call) {
  auto [sorted, values] = promoted(call, "sorted_sequence", "input");
  const std::string& side = call["side"].text;
  require(!call.has("side") || side == "right" || (side == "left" && !call.flag("right")), kUnknownForm);
  if (call.has("sorter")) {
    Node* order = call.read("sorter");
    require(order->element == Element::Int64 && order->rank() == sorted->rank(), kUnknownForm);
    for (int d = 0; d < order->rank(); ++d) call.tracer.unify(order->shape[d], sorted->shape[d]);
    sorted = Eager(call, sorted)("gather", -1, call["sorter"]).read();
  }
  return search(call, sorted, values, side == "right" || call.flag("right"));
}

Operand bucketize(const Call& call) {
  const auto [sorted, values] = promoted(call, "boundaries", "input");
  require(sorted->rank() == 1, kUnknownForm);
  return search(call, sorted, values, call.flag("right"));
}

Operand is_in(const Call& call) {
  Builder& b = call.b;
  require(call["elements"].tensor || call["test_elements"].tensor, kUnknownForm);
  auto [tests, values] = promoted(call, "test_elements", "elements");
  tests = b.reshape(tests, {b.product(tests->shape)});
  Node* count = tests->shape[0];
  Node* found = nullptr;
  // Either way is right for any sizes, so the choice needs no guard.
  if (bound_of(count)->hint <= kMostCompared) {
    Shape shape = values->shape;
    shape.push_back(count);
    found = b.reduce(
        Prim::Or, b.eq(b.spread(values, shape, row_major_order(values->rank())), b.broadcast(tests, shape)),
        {values->rank()});
  } else {
    Node* sorted = Eager(call, tests)("sort", Named{"stable", operand_of(b, true)}).item(0).read();
    if (is_float(sorted->element)) {
      Node* is_number = b.eq(sorted, sorted);
      Node* largest = b.reduce_all(Prim::Max, b.where(is_number, sorted, b.like(sorted, -INFINITY)));
      sorted = b.where(b.either(is_number, b.invert(b.reduce_all(Prim::Or, is_number))), sorted, largest);
    }
    Node* place = b.max(b.min(bisect(b, sorted, values, false), b.sub(count, b.integer(1))), b.integer(0));
    found = b.both(b.eq(b.gather(sorted, values->shape, {place}), values), b.lt(b.integer(0), count));
  }
  return call.result(call.flag("invert") ? b.invert(found) : found);
}

Operand histogram(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read("input");
  require(x->element >= Element::Float32 && !x->is_tracked(), kUnknownForm);
  Node* bins = call.has("bins") ? call.tracer.settle(call.integer("bins")) : b.integer(100);
  Node* low = call.number("min", x, 0);
  Node* high = call.number("max", x, 0);
  if (b.decide(b.eq(low, high))) {
    Node* has_any = b.lt(b.integer(0), b.product(x->shape));
    low = b.where(has_any, b.reduce_all(Prim::Min, x), b.like(x, 0));
    high = b.where(has_any, b.reduce_all(Prim::Max, x), b.like(x, 0));
    Node* margin = b.cast(b.eq(low, high), x->element);
    low = b.sub(low, margin);
    high = b.add(high, margin);
  }
  Node* width = b.sub(high, low);
  call.tracer.check(b.both(b.lt(low, high), b.lt(width, b.like(x, INFINITY))), Status::BadValue);
  Node* is_inside = b.both(b.le(low, x), b.le(x, high));
  Node* place =
      b.where(is_inside, b.div(b.mul(b.sub(x, low), b.cast(bins, x->element)), width), b.like(x, 0));
  place = b.max(b.min(b.cast(place, Element::Int64), b.sub(bins, b.integer(1))), b.integer(0));
  return call.result(
      b.scatter(Prim::Add, b.broadcast(b.like(x, 0), {bins}), b.cast(is_inside, x->element), {place}));
}

}  // namespace

Rules searching_rules() {
  return {
      {"searchsorted", "sorted_sequence input * out_int32 right side sorter", search_sorted},
      {"bucketize", "input boundaries * out_int32 right", bucketize},
      {"isin", "elements test_elements * assume_unique invert", is_in},
      {"histc", "input bins? min? max?", histogram},
  };
}

}  // namespace rushlight::lowering
