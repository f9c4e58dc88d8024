// Unless it is asked for a stable order, eager leaves equal keys wherever its algorithm does. An answer must
// not change when machine code arrives, so each algorithm here moves the keys just as eager's does. Those are
// the sort, nth_element and partial_sort of GCC's C++ library, and for kthvalue a quickselect.

#include "loops/procedure_item.h"
#include "schedule/procedures.h"

namespace rushlight::loops::notation {
namespace {

using Method = primitives::payload::Sort::Method;

/// Ranges of up to these lengths are left to insertion.
constexpr int kShortForSorting = 16;
constexpr int kShortForSelecting = 3;
constexpr int kKeysForEachInHeap = primitives::payload::Sort::kKeysForEachInHeap;

struct Entry {
  Value key;
  Value place;
};

class Sorter {
 public:
  explicit Sorter(const Item& item)
      : item_(item),
        writer_(item.writer),
        settings_(item.node.as<primitives::payload::Sort>()),
        keys_(item.scratch(0)),
        places_(item.scratch(1)),
        stops_(item.scratch(2)),
        stack_(item.scratch(3)),
        zero_(item.integer(0)),
        count_(item.integer(item.columns())),
        wanted_(item.integer(item.results())) {}

  void run() {
    when(wanted_ > 0, [&] {
      if (settings_.method == Method::Top || settings_.method == Method::TopUnsorted) return top();
      load(count_);
      settings_.method == Method::Whole ? introsort(count_) : quickselect(wanted_ - 1);
    });
    item_.each(0, item_.results(), [&](const Polynomial& i) { item_.store({i}, places_(i)); });
  }

 private:
  Entry given(const Polynomial& i) const { return {item_.operand(0, {i}), item_.integer(i)}; }
  Entry at(Value i) const { return {keys_(i.index()), places_(i.index())}; }
  void put(Value i, const Entry& entry) const {
    keys_.set(i.index(), entry.key);
    places_.set(i.index(), entry.place);
  }
  void swap(Value i, Value j) const {
    const Entry first = at(i);
    put(i, at(j));
    put(j, first);
  }
  void each(Value begin, Value end, const std::function<void(Value)>& turn) const {
    item_.each(begin.index(), end.index(), [&](const Polynomial& i) { turn(item_.integer(i)); });
  }
  void load(Value end) const {
    each(0, end, [&](Value i) { put(i, given(i.index())); });
  }

  Value is_smaller(Value a, Value b) const { return is_float(a.element()) ? ~(b <= a) & (a == a) : a < b; }
  Value precedes(const Entry& a, const Entry& b) const {
    const auto [low, high] = settings_.descending ? std::pair(b.key, a.key) : std::pair(a.key, b.key);
    const Value before = is_smaller(low, high);
    return settings_.stable ? before | (~is_smaller(high, low) & (a.place < b.place)) : before;
  }

  void insert_each(Value first, Value last) const {
    each(first + 1, last, [&](Value i) {
      const Entry entry = at(i);
      const Variable hole(i);
      repeat(writer_, [&](const GoOnIf& go_on_if) {
        go_on_if(hole > first);
        const Entry other = at(hole - 1);
        go_on_if(precedes(entry, other));
        put(hole, other);
        hole.add(-1);
      });
      put(hole, entry);
    });
  }

  /// Fills the hole at `top` of the heap that begins at `first`. The hole sinks to a leaf, and rises from
  /// there.
  void sift(Value first, Value length, Value top, const Entry& entry) const {
    const Variable hole(top);
    const auto move_to = [&](Value next) {
      put(first + hole, at(first + next));
      hole.set(next);
    };
    repeat(writer_, [&](const GoOnIf& go_on_if) {
      const Value left = hole * 2 + 1;
      go_on_if(left < length);
      const Value right = min(left + 1, length - 1);
      move_to(where(precedes(at(first + right), at(first + left)), left, right));
    });
    repeat(writer_, [&](const GoOnIf& go_on_if) {
      go_on_if(hole > top);
      const Value parent = (hole - 1) >> 1;
      go_on_if(precedes(at(first + parent), entry));
      move_to(parent);
    });
    put(first + hole, entry);
  }
  void make_heap(Value first, Value length) const {
    each(0, length >> 1, [&](Value turn) {
      const Value parent = (length >> 1) - 1 - turn;
      sift(first, length, parent, at(first + parent));
    });
  }
  /// The top of the heap goes to `i`, and what was there joins the heap.
  void exchange_top(Value first, Value length, Value i) const {
    const Entry entry = at(i);
    put(i, at(first));
    sift(first, length, zero_, entry);
  }
  void sort_heap(Value first, Value length) const {
    each(1, length, [&](Value turn) { exchange_top(first, length - turn, first + length - turn); });
  }

  /// Hoare's partition about a median of three. It lists the places at which the two scans would stop, and
  /// then swaps them in pairs, which moves the same keys with no branch on any.
  Value partition(Value first, Value last) const {
    const Value a = first + 1;
    const Value b = first + ((last - first) >> 1);
    const Value c = last - 1;
    const Value a_b = precedes(at(a), at(b));
    const Value b_c = precedes(at(b), at(c));
    const Value a_c = precedes(at(a), at(c));
    swap(first, where(a_b, where(b_c, b, where(a_c, c, a)), where(a_c, a, where(b_c, c, b))));

    const Entry pivot = at(first);
    const Variable left(zero_);
    const Variable right(count_ + 2);
    stops_.set((count_ + 1).index(), first);
    each(a, last, [&](Value i) {
      stops_.set(left.get().index(), i);
      stops_.set(right.get().index(), i);
      const Entry entry = at(i);
      left.add(~precedes(entry, pivot));
      right.add(~precedes(pivot, entry));
    });
    stops_.set(left.get().index(), last);
    left.set(0);
    const Variable cut(last);
    repeat(writer_, [&](const GoOnIf& go_on_if) {
      right.add(-1);
      const Value low = stops_(left.get().index());
      const Value high = stops_(right.get().index());
      go_on_if(low < high);
      swap(low, high);
      cut.set(high);
      left.add(1);
    });
    return min(cut, stops_(left.get().index()));
  }

  /// How many partitions deep to go, before a heap takes over.
  Value depth_for(Value length) const {
    const Variable depth(zero_);
    repeat(writer_, [&](const GoOnIf& go_on_if) {
      go_on_if((length >> (depth >> 1)) > 1);
      depth.add(2);
    });
    return depth;
  }

  void introsort(Value length) const {
    when(length > kShortForSorting, [&] {
      const Variable first(zero_);
      const Variable last(length);
      const Variable depth(depth_for(length));
      const Variable waiting(zero_);
      repeat(writer_, [&](const GoOnIf& go_on_if) {
        repeat(writer_, [&](const GoOnIf& splits_if) {
          splits_if((last - first > kShortForSorting) & (depth > 0));
          depth.add(-1);
          stack_.set(waiting.get().index(), last);
          stack_.set(waiting.get().index() + 1, depth);
          waiting.add(2);
          last.set(partition(first, last));
        });
        when(last - first > kShortForSorting, [&] {
          make_heap(first, last - first);
          sort_heap(first, last - first);
        });
        go_on_if(waiting > 0);
        waiting.add(-2);
        first.set(last);
        last.set(stack_(waiting.get().index()));
        depth.set(stack_(waiting.get().index() + 1));
      });
    });
    insert_each(zero_, length);
  }

  void introselect(Value goal) const {
    const Variable first(zero_);
    const Variable last(count_);
    const Variable depth(depth_for(count_));
    repeat(writer_, [&](const GoOnIf& go_on_if) {
      go_on_if((last - first > kShortForSelecting) & (depth > 0));
      depth.add(-1);
      const Value cut = partition(first, last);
      first.set(where(cut <= goal, cut, first));
      last.set(where(cut <= goal, last, cut));
    });
    when(last - first <= kShortForSelecting, [&] { insert_each(first, last); });
    when(last - first > kShortForSelecting, [&] {
      const Value length = goal + 1 - first;
      make_heap(first, length);
      each(goal + 1, last,
           [&](Value i) { when(precedes(at(i), at(first)), [&] { exchange_top(first, length, i); }); });
      swap(first, goal);
    });
  }

  /// Each of these keys that precedes the top of the heap takes its place.
  void offer(Value begin, Value end) const {
    each(begin, end, [&](Value i) {
      const Entry entry = given(i.index());
      when(precedes(entry, at(zero_)), [&] { sift(zero_, wanted_, zero_, entry); });
    });
  }
  /// Most vectors of a long row have no such key.
  void offer_in_vectors() const {
    const int lanes = item_.lanes();
    const Polynomial vectors = writer_.combine(Prim::Div, (count_ - wanted_).index(), lanes);
    item_.each(0, vectors, [&](const Polynomial& vector) {
      const Polynomial first = wanted_.index() + vector * lanes;
      const Entry bar = at(zero_);
      const Variable has_one(converted(writer_, 0, Element::Bool), lanes);
      item_.along(0, lanes, [&](const Polynomial& i) {
        has_one.set(precedes({item_.operand(0, {first + i}), zero_}, bar));
      });
      when({writer_, writer_.across(Prim::Or, has_one.get().id)},
           [&] { offer(item_.integer(first), item_.integer(first + lanes)); });
    });
    offer(item_.integer(wanted_.index() + vectors * lanes), count_);
  }

  void top() const {
    when(wanted_ * kKeysForEachInHeap <= count_, [&] {
      load(wanted_);
      make_heap(zero_, wanted_);
      item_.lanes() > 1 && !settings_.stable ? offer_in_vectors() : offer(wanted_, count_);
      sort_heap(zero_, wanted_);
    });
    when(wanted_ * kKeysForEachInHeap > count_, [&] {
      load(count_);
      introselect(wanted_ - 1);
      if (settings_.method == Method::Top) introsort(wanted_ - 1);
    });
  }

  void quickselect(Value goal) const {
    const Variable low(zero_);
    const Variable high(count_ - 1);
    const auto order = [&](Value i, Value j) { when(precedes(at(j), at(i)), [&] { swap(i, j); }); };
    repeat(writer_, [&](const GoOnIf& go_on_if) {
      go_on_if(low + 1 < high);
      swap(low + ((high - low) >> 1), low + 1);
      order(low + 1, high);
      order(low, high);
      order(low + 1, low);
      const Entry pivot = at(low);
      const Variable i(low + 1);
      const Variable j(high.get());
      repeat(writer_, [&](const GoOnIf& swaps_if) {
        repeat(writer_, [&](const GoOnIf& passes_if) {
          i.add(1);
          passes_if(precedes(at(i), pivot));
        });
        repeat(writer_, [&](const GoOnIf& passes_if) {
          j.add(-1);
          passes_if(precedes(pivot, at(j)));
        });
        swaps_if(i <= j);
        swap(i, j);
      });
      swap(low, j);
      low.set(where(j <= goal, i, low));
      high.set(where(j >= goal, j - 1, high));
    });
    when(low + 1 == high, [&] { order(low, high); });
  }

  const Item& item_;
  Writer& writer_;
  const primitives::payload::Sort settings_;
  const Array keys_;
  const Array places_;
  const Array stops_;
  const Array stack_;
  const Value zero_;
  const Value count_;
  const Value wanted_;
};

}  // namespace

void sort(const Item& item) {
  if (!schedule::radix::suits(item.node)) return Sorter(item).run();
  const Value count = item.integer(item.columns());
  constexpr double kMostKeys = (int64_t{1} << schedule::radix::kPlaceBits) - 1;
  when(count <= kMostKeys, [&] { radix_sort(item); });
  when(count > kMostKeys, [&] { Sorter(item).run(); });
}

}  // namespace rushlight::loops::notation
