// A stable sort has one result, so any algorithm will do. A long row of floats is sorted by the digits of
// their bits, the lowest first. The keys that equal the least stay out of that: after a mask they are nearly
// all.

#include <cmath>

#include "loops/procedure_item.h"
#include "schedule/procedures.h"

namespace rushlight::loops::notation {
namespace {

using schedule::radix::kDigitBits;
using schedule::radix::kDigits;
using schedule::radix::kPlaceBits;

constexpr int64_t kBuckets = int64_t{1} << kDigitBits;

class RadixSorter {
 public:
  explicit RadixSorter(const Item& item)
      : item_(item),
        writer_(item.writer),
        is_descending_(item.node.as<primitives::payload::Sort>().descending),
        keys_(item.scratch(0)),
        least_places_(item.scratch(1)),
        entries_(item.scratch(2, item.columns() + 1)),
        counts_(item.scratch(4, kBuckets)) {}

  void run() const {
    const Polynomial others = set_least_aside(load_keys());
    count_digits(others);
    for (int digit = 0; digit < kDigits; ++digit) distribute(digit, others);
    const Polynomial least = item_.columns() - others;
    item_.along(0, least, [&](const Polynomial& i) {
      item_.store({i + (is_descending_ ? others : 0)}, least_places_(i));
    });
    item_.along(0, others, [&](const Polynomial& i) {
      item_.store({i + (is_descending_ ? 0 : least)},
                  entries_(kDigits % 2, i) & item_.integer((int64_t{1} << kPlaceBits) - 1));
    });
  }

 private:
  /// Gives the least.
  Value load_keys() const {
    const Variable least(converted(writer_, INFINITY, Element::Float32), item_.lanes());
    item_.along(0, item_.columns(), [&](const Polynomial& i) {
      const Value key = item_.operand(0, {i});
      keys_.set(i, key);
      least.set(where(key < least, key, least));
    });
    return {writer_, writer_.across(Prim::Min, least.get().id)};
  }

  /// Lists the places of the least keys, and those of the others, whose number it gives.
  Polynomial set_least_aside(Value least) const {
    const Variable others(item_.integer(0));
    item_.each(0, item_.columns(), [&](const Polynomial& i) {
      const Polynomial next = others.get().index();
      least_places_.set(i - next, item_.integer(i));
      entries_.set(0, next, item_.integer(i));
      others.add(keys_(i) != least);
    });
    return others.get().index();
  }

  /// A number of 32 bits that is in the order wanted. Both zeros have one, and so do all NaNs.
  Value code_of(const Polynomial& place) const {
    const Value key = keys_(place);
    const Value word(writer_, writer_.emit({.opcode = Opcode::LoadWord,
                                            .element = Element::Int32,
                                            .word = keys_.place.buffer,
                                            .operands = {writer_.first_lane(keys_.place.offset + place)}}));
    const Value size = converted(writer_, word & INT32_MAX, Element::Int64);
    const Value rank = where(key != key, INT32_MAX, where(word < 0, -size, size));
    return (is_descending_ ? -rank : rank) + INT32_MAX;
  }

  static Polynomial digit_of(Value entry, int digit) {
    return ((entry >> (kPlaceBits + digit * kDigitBits)) & (kBuckets - 1)).index();
  }

  /// Puts each key's code above its place, and finds where each bucket of each digit begins.
  void count_digits(const Polynomial& count) const {
    item_.along(0, kDigits * kBuckets, [&](const Polynomial& i) { counts_.set(i, 0); });
    item_.each(0, count, [&](const Polynomial& i) {
      const Value place = entries_(0, i);
      const Value entry = apply(Prim::ShiftLeft, code_of(place.index()), kPlaceBits) | place;
      entries_.set(0, i, entry);
      for (int digit = 0; digit < kDigits; ++digit) {
        const Polynomial bucket = digit_of(entry, digit);
        counts_.set(digit, bucket, counts_(digit, bucket) + 1);
      }
    });
    item_.each(0, kDigits, [&](const Polynomial& digit) {
      const Variable start(converted(writer_, 0, Element::Int32));
      item_.each(0, kBuckets, [&](const Polynomial& bucket) {
        const Value own = counts_(digit, bucket);
        counts_.set(digit, bucket, start);
        start.add(own);
      });
    });
  }

  void distribute(int digit, const Polynomial& count) const {
    item_.each(0, count, [&](const Polynomial& i) {
      const Value entry = entries_(digit % 2, i);
      const Polynomial bucket = digit_of(entry, digit);
      const Value next = counts_(digit, bucket);
      counts_.set(digit, bucket, next + 1);
      entries_.set(1 - digit % 2, converted(writer_, next, Element::Int64).index(), entry);
    });
  }

  const Item& item_;
  Writer& writer_;
  const bool is_descending_;
  const Array keys_;
  const Array least_places_;
  /// Two rows, which take turns.
  const Array entries_;
  /// A row for each digit.
  const Array counts_;
};

}  // namespace

void radix_sort(const Item& item) { RadixSorter(item).run(); }

}  // namespace rushlight::loops::notation
