#include "lowering/rules/twister.h"

#include <numbers>

#include "lowering/rules/term.h"
#include "primitives/control.h"

namespace rushlight::lowering {
namespace {

using namespace generator_layout;
using formula::Term;

/// The scalars of a state, from kPlace on.
constexpr int kScalars = kSpareLow + 1 - kPlace;
/// A new word takes in the one so far ahead of it.
constexpr int kLead = 397;
/// The normal numbers that are made together.
constexpr int kBlock = 16;
constexpr double kTurn = 2 * std::numbers::pi;

Term bits(uint32_t pattern) { return static_cast<int32_t>(pattern); }
Term left(Term x, int count) { return apply(Prim::ShiftLeft, x, count); }
/// Of an Int32, with zeros shifted in.
Term right(Term x, int count) { return apply(Prim::ShiftRight, x, count) & bits(~0U >> count); }

Term tempered(Term word) {
  word = word ^ right(word, 11);
  word = word ^ (left(word, 7) & bits(0x9d2c5680));
  word = word ^ (left(word, 15) & bits(0xefc60000));
  return word ^ right(word, 18);
}

/// The next 624 words. Each stretch reads only the old words and the stretch before it, so it fills vectors.
Node* twisted(Builder& b, Node* old) {
  const auto part = [&](Node* row, int first, int count) {
    return Term(b, part_of(b, row, b.integer(first), b.integer(count)));
  };
  const auto next = [](Term word, Term following, Term ahead) {
    const Term joined = (word & bits(0x80000000)) | (following & bits(0x7fffffff));
    return (ahead ^ right(joined, 1) ^ (-(following & 1) & bits(0x9908b0df))).node;
  };
  constexpr int kStretch = kWords - kLead;
  constexpr int kRest = kWords - 1 - 2 * kStretch;
  const auto stretch = [&](int first, int count, Term ahead) {
    return next(part(old, first, count), part(old, first + 1, count), ahead);
  };
  Node* first = stretch(0, kStretch, part(old, kLead, kStretch));
  Node* second = stretch(kStretch, kStretch, {b, first});
  Node* third = stretch(2 * kStretch, kRest, part(second, 0, kRest));
  return b.concat(
      {first, second, third, next(part(old, kWords - 1, 1), part(first, 0, 1), part(second, kRest, 1))}, 0);
}

/// Box and Muller's method on `count` blocks of uniform numbers from `first` on, as a row.
Node* normal_blocks(Builder& b, Node* uniform, Node* first, Node* count) {
  const auto half = [&](int offset) {
    return Term(b, b.view(uniform, {count, b.integer(kBlock / 2)},
                          {{b.add(first, b.integer(offset)), {b.integer(kBlock), b.integer(1)}}}));
  };
  const Term radius = sqrt(-2 * log(1 - half(0)));
  const Term angle = kTurn * half(kBlock / 2);
  return b.reshape(b.concat({(radius * cos(angle)).node, (radius * sin(angle)).node}, 1),
                   {b.mul(count, b.integer(kBlock))});
}

}  // namespace

Node* part_of(Builder& b, Node* row, Node* first, Node* count, Node* step) {
  return b.view(row, {count}, {{first, {step != nullptr ? step : b.integer(1)}}});
}

Node* item_at(Builder& b, Node* row, Node* place) { return b.view(row, {}, {{place, {}}}); }

Node* with_part(Builder& b, Node* row, Node* first, Node* part) {
  return b.update(row, part, {{first, Nodes(part->rank(), b.integer(1))}});
}

Twister Twister::unpack(Builder& b, Node* state) {
  // Between two draws, a state that `pack` has made is never stored.
  const bool is_packed = state->prim == Prim::Concat && std::ssize(state->operands) == kScalars + 2;
  Nodes parts = {is_packed ? state->operands[0]->operands[0]->operands[0]
                           : b.cast(part_of(b, state, b.integer(0), b.integer(kWords)), Element::Int32)};
  for (int i = 0; i < kScalars; ++i)
    parts.push_back(is_packed ? item_at(b, state->operands[1 + i], b.integer(0))
                              : item_at(b, state, b.integer(kPlace + i)));
  return {b, parts};
}

Node* Twister::pack() const {
  Builder& b = *b_;
  Nodes pieces = {b.both(b.cast(block_, Element::Int64), b.integer(UINT32_MAX))};
  for (Node* scalar : {place_, has_spare_, spare_high_, spare_low_})
    pieces.push_back(b.broadcast(scalar, {b.integer(1)}));
  pieces.push_back(b.broadcast(b.integer(0), {b.integer(kLength - kPlace - kScalars)}));
  return b.concat(pieces, 0);
}

Twister Twister::seeded(Builder& b, Node* seed) {
  Node* first = b.cast(seed, Element::Int32);
  const Nodes filled = b.repeat(b.integer(kWords - 1), {b.broadcast(first, {b.integer(kWords)}), first},
                                [&](Node* turn, const Nodes& values) -> Nodes {
                                  Node* place = b.add(turn, b.integer(1));
                                  const Term last(b, values[1]);
                                  Node* word =
                                      (1812433253 * (last ^ right(last, 30)) + like(last, {b, place})).node;
                                  return {with_part(b, values[0], place, word), word};
                                });
  return {b, {filled[0], b.integer(kWords), b.integer(0), b.integer(0), b.integer(0)}};
}

Nodes Twister::after(Nodes values) const {
  values.insert(values.end(), {block_, place_, has_spare_, spare_high_, spare_low_});
  return values;
}

void Twister::resume(const Nodes& values) {
  auto next = values.end() - (1 + kScalars);
  for (Node** part : {&block_, &place_, &has_spare_, &spare_high_, &spare_low_}) *part = *next++;
}

Node* Twister::words(Amount amount) {
  Builder& b = *b_;
  // A row of one would be kept in a register, which cannot be written in parts.
  Node* blank = b.broadcast(b.constant(Element::Int32, 0), {b.max(amount.room, b.integer(2))});
  const Nodes results = loop(
      b, {block_, place_, blank, b.integer(0)}, [&](const Nodes& values, const LeaveIf& leave_if) -> Nodes {
        Node* block = values[0];
        Node* place = values[1];
        Node* taken = b.min(b.sub(b.integer(kWords), place), b.sub(amount.count, values[3]));
        taken->limit = b.min(b.integer(kWords), blank->shape[0]);
        Node* row = with_part(b, values[2], values[3], tempered({b, part_of(b, block, place, taken)}).node);
        Node* filled = b.add(values[3], taken);
        leave_if(b.le(amount.count, filled), {block, b.add(place, taken), row});
        return {twisted(b, block), b.integer(0), row, filled};
      });
  block_ = results[0];
  place_ = results[1];
  return results[2];
}

Node* Twister::uniform(Element element, Amount amount) {
  Builder& b = *b_;
  const auto real = [&](Term word) { return Term(b, b.cast(word.node, element)); };
  if (element == Element::Float32) return (real(Term(b, words(amount)) & 0xffffff) * 0x1p-24).node;
  Node* two = b.integer(2);
  Node* row = words({b.mul(amount.count, two), b.mul(amount.room, two)});
  const Term high(b, part_of(b, row, b.integer(0), amount.room, two));
  const Term low(b, part_of(b, row, b.integer(1), amount.room, two));
  // Only signed words become floats in vectors. No step here rounds.
  return (real(high & 0x1fffff) * 0x1p-21 + (real(low ^ bits(0x80000000)) + 0x1p31) * 0x1p-53).node;
}

Node* Twister::normal_in_pairs(Amount amount) {
  Builder& b = *b_;
  const Term had_spare(b, has_spare_);
  const Term wanted = Term(b, amount.count) - had_spare;
  const Term room = (Term(b, amount.room) + 1) & -2;
  Node* drawn = uniform(Element::Float64, {((wanted + 1) & -2).node, room.node});

  // One more than is asked for, since that may be the next spare.
  const Shape shape = {b.add(amount.room, b.integer(1))};
  const Term place = Term(b, b.iota(shape[0])) - had_spare;
  const Term pair = min(max(place, 0), room - 1) & -2;
  const Term angle = kTurn * Term(b, b.gather(drawn, shape, {pair.node}));
  const Term radius = sqrt(-2 * log1p(-Term(b, b.gather(drawn, shape, {(pair + 1).node}))));
  const Term spare = (like(angle, {b, spare_high_}) + like(angle, {b, spare_low_}) / kLowScale) / kHighScale;
  Node* row = where(place < 0, spare, radius * where((place & 1) == 0, cos(angle), sin(angle))).node;

  const Term has_spare = wanted & 1;
  const Term scaled = where(has_spare == 0, 0, Term(b, item_at(b, row, amount.count)) * kHighScale);
  has_spare_ = has_spare.node;
  spare_high_ = b.cast(scaled.node, Element::Int64);
  spare_low_ = b.cast(((scaled - trunc(scaled)) * kLowScale).node, Element::Int64);
  return row;
}

Node* Twister::normal_in_blocks(Element element, Amount amount) {
  Builder& b = *b_;
  const Term count(b, amount.count);
  // Where the blocks do not come out even, the last 16 elements are made of 16 further numbers.
  const Term extra = min(count & (kBlock - 1), 1) * kBlock;
  const Term blocks = (Term(b, amount.room) + (kBlock - 1)) / kBlock;
  const bool is_even = extra.node->equals(0);
  Node* drawn = uniform(element, {(count + extra).node, ((blocks + (is_even ? 0 : 1)) * kBlock).node});
  Node* row = normal_blocks(b, drawn, b.integer(0), blocks.node);
  if (is_even) return row;
  return with_part(b, row, (count - kBlock).node,
                   normal_blocks(b, drawn, (count + extra - kBlock).node, b.integer(1)));
}

}  // namespace rushlight::lowering
