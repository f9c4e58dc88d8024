// The operators of quantised programs, as pointwise formulas that the schedule keeps narrow in a product.
// Each takes the steps in float32 that quantizing/operators.cpp does.

#include <cmath>
#include <limits>

#include "lowering/rules/rule.h"

namespace rushlight::lowering {
namespace {

constexpr int kStepsInRow = 127 * 256;

Operand dequantize(const Call& call) {
  Builder& b = call.b;
  Node* codes = call.read("codes");
  Node* scales = b.cast(call.read_floats("scales"), Element::Float32);
  const bool is_packed = codes->element == Element::UInt8;
  require(
      (is_packed || codes->element == Element::Int8) && scales->rank() > 0 && scales->rank() <= codes->rank(),
      kUnknownForm);
  const int rank = codes->rank();
  const int64_t bytes = b.fix(codes->shape.back());
  const int64_t blocks = b.fix(scales->shape.back());
  require(blocks > 0 && bytes % blocks == 0, kUnknownForm);
  const auto ending_in = [&](std::initializer_list<int64_t> sizes) {
    Shape shape(codes->shape.begin(), codes->shape.end() - 1);
    for (const int64_t size : sizes) shape.push_back(b.integer(size));
    return shape;
  };
  if (!is_packed && blocks == 1)
    return call.result(b.mul(b.cast(codes, Element::Float32), call.tracer.stretch(scales, codes->shape)));

  scales = call.tracer.stretch(scales, ending_in({blocks}));
  const int64_t width = bytes / blocks;
  const Shape shape = is_packed ? ending_in({blocks, 2, width}) : ending_in({blocks, width});
  const int last = static_cast<int>(shape.size()) - 1;
  IndexMap map = b.picking_map(row_major_order(rank), last + 1);
  map.back().steps[rank - 1] = b.integer(width);
  map.back().steps[last] = b.integer(1);
  Node* numbers = b.view(b.cast(codes, Element::Int8), shape, map);
  if (is_packed) numbers = b.apply(Prim::Nibble, {numbers, b.cast(b.places(shape, rank), Element::Int8)});
  Node* scaled = b.mul(b.cast(numbers, Element::Float32), b.spread(scales, shape, row_major_order(rank)));
  return call.result(b.reshape(scaled, ending_in({is_packed ? 2 * bytes : bytes})));
}

/// `steps` as ints of this type, times `step`, with the derivatives of `x`.
Operand straight_through(const Call& call, Node* x, Node* steps, Element element, Node* step) {
  Builder& b = call.b;
  Node* rounded = b.mul(b.cast(b.cast(steps, element), Element::Float32), step);
  return call.result_like(x->is_tracked() ? b.differentiate_as(rounded, x) : rounded);
}

Operand round_rows(const Call& call) {
  Builder& b = call.b;
  Node* x = b.cast(call.read_floats("input"), Element::Float32);
  require(x->rank() > 0, kUnknownForm);
  Node* largest = b.reduce(Prim::Max, b.apply(Prim::Abs, {plain_of(x)}), {x->rank() - 1});
  Node* step =
      b.max(b.mul(largest, b.like(x, 1.0F / kStepsInRow)), b.like(x, std::numeric_limits<float>::min()));
  const auto along_rows = [&](Node* one) { return b.spread(one, x->shape, row_major_order(x->rank() - 1)); };
  Node* steps = b.apply(Prim::Round, {b.mul(plain_of(x), along_rows(b.div(b.like(x, 1), step)))});
  // It changes nothing, but shows the schedule their range.
  steps = b.min(b.max(steps, b.like(x, -kStepsInRow)), b.like(x, kStepsInRow));
  return straight_through(call, x, steps, Element::Int16, along_rows(step));
}

Operand round_to_steps(const Call& call) {
  Builder& b = call.b;
  Node* x = b.cast(call.read_floats("input"), Element::Float32);
  const auto step = static_cast<float>(primitives::to_real(b.fix(call.number("step", b.real(0), 0))));
  const int64_t low = b.fix(call.integer("low"));
  const int64_t high = b.fix(call.integer("high"));
  require(std::isnormal(step) && step > 0 && low >= -32767 && low <= 0 && high >= 0 && high <= 32767,
          kUnknownForm);
  Node* steps = b.apply(Prim::Round, {b.mul(plain_of(x), b.like(x, 1 / step))});
  steps = b.min(b.max(steps, b.like(x, static_cast<double>(low))), b.like(x, static_cast<double>(high)));
  return straight_through(call, x, steps, low == 0 && high <= 255 ? Element::UInt8 : Element::Int16,
                          b.like(x, step));
}

/// The pieces of a Concat are rounded apart, so that it can grow in place in 16 bits.
Operand round_to_half(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read("input");
  if (x->element != Element::Float32 || x->rank() == 0) return call.result_like(x);
  const auto* concat = plain_of(x)->find<payload::Concat>();
  Nodes pieces = concat != nullptr ? plain_of(x)->operands : Nodes{plain_of(x)};
  for (Node*& piece : pieces) {
    const bool was_half = piece->prim == Prim::Cast && piece->operands[0]->element == Element::Float16;
    piece = b.cast(piece, Element::Float16);
    if (was_half) continue;
    // appends.cpp and narrow_receivers.cpp take this check off a cache that they store in 16 bits.
    Node* size = b.apply(Prim::Abs, {b.cast(piece, Element::Float32)});
    call.tracer.check(b.ne(size, b.like(size, INFINITY)), Status::Overflow);
  }
  Node* rounded = b.cast(b.concat(pieces, concat != nullptr ? concat->axis : 0), Element::Float32);
  return call.result_like(x->is_tracked() ? b.differentiate_as(rounded, x) : rounded);
}

}  // namespace

Rules quantized_rules() {
  return {
      {"rushlight::dequantize", "codes scales", dequantize},
      {"rushlight::round_rows", "input", round_rows},
      {"rushlight::round_to_half", "input", round_to_half},
      {"rushlight::round_to_steps", "input step low high", round_to_steps},
  };
}

}  // namespace rushlight::lowering
