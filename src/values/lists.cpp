// The methods of lists, deques and tuples.

#include <algorithm>
#include <cmath>

#include "values/cycles.h"
#include "values/error.h"
#include "values/python.h"
#include "values/routine.h"

namespace rushlight::runtime {
namespace {

std::vector<Value>& items_in(const Args& in) { return in[0].as_sequence().items; }

/// The items, for a change that a loop over a deque does not survive.
std::vector<Value>& reshaped(Sequence& list) {
  ++list.changes;
  return list.items;
}

/// How many items a deque holds beyond its bound.
int64_t excess(const Sequence& list) {
  return list.max_length < 0 ? 0 : std::max<int64_t>(0, std::ssize(list.items) - list.max_length);
}

int64_t clamp_position(const Value& position, int64_t size) {
  const int64_t index = to_index(position);
  return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
}

bool less(const Value& a, const Value& b) { return truth(compare(ir::Op::Lt, a, b)); }

Value append(const Args& in) {
  Sequence& list = in[0].as_sequence();
  reshaped(list).push_back(in[1]);
  if (excess(list) > 0) list.items.erase(list.items.begin());
  note_store(list, in[1]);
  return {};
}

Value extend(const Args& in) {
  extend_list(in[0].as_sequence(), items_of(in[1]));
  return {};
}

Value prepend(Sequence& deque, const std::vector<Value>& items) {
  if (items.empty()) return {};
  reshaped(deque).insert(deque.items.begin(), items.rbegin(), items.rend());
  deque.items.resize(deque.items.size() - excess(deque));
  for (const Value& item : items) note_store(deque, item);
  return {};
}

Value insert(const Args& in) {
  Sequence& list = in[0].as_sequence();
  const int64_t position = clamp_position(in[1], std::ssize(list.items));
  if (list.max_length == std::ssize(list.items)) raise("IndexError", "deque already at its maximum size");
  reshaped(list).insert(list.items.begin() + position, in[2]);
  note_store(list, in[2]);
  return {};
}

Value take_out(const Value& list, int64_t index) {
  std::vector<Value>& items = list.as_sequence().items;
  if (items.empty()) raise("IndexError", is_deque(list) ? "pop from an empty deque" : "pop from empty list");
  if (index < 0) index += std::ssize(items);
  if (index < 0 || index >= std::ssize(items)) raise("IndexError", "pop index out of range");
  Value item = std::move(items[index]);
  reshaped(list.as_sequence()).erase(items.begin() + index);
  return item;
}

Value pop(const Args& in) {
  if (in.size() > 1 && is_deque(in[0])) raise("TypeError", "deque.pop() takes no arguments (1 given)");
  return take_out(in[0], in.size() > 1 ? to_index(in[1]) : -1);
}

Value index(const Args& in) {
  const std::vector<Value>& items = items_in(in);
  const int64_t size = std::ssize(items);
  const int64_t end = in.size() > 3 ? clamp_position(in[3], size) : size;
  for (int64_t at = in.size() > 2 ? clamp_position(in[2], size) : 0; at < end; ++at) {
    if (same_or_equal(items[at], in[1])) return Value::of_int(at);
  }
  if (in[0].is(Kind::Tuple)) raise("ValueError", "tuple.index(x): x not in tuple");
  raise("ValueError", repr(in[1]) + " is not in " + type_name(in[0]));
}

Value count(const Args& in) {
  return Value::of_int(
      std::ranges::count_if(items_in(in), [&](const Value& x) { return same_or_equal(x, in[1]); }));
}

Value remove(const Args& in) {
  std::vector<Value>& items = items_in(in);
  const auto found =
      std::ranges::find_if(items, [&](const Value& item) { return same_or_equal(item, in[1]); });
  if (found == items.end()) {
    raise("ValueError", is_deque(in[0]) ? repr(in[1]) + " is not in deque" : "list.remove(x): x not in list");
  }
  reshaped(in[0].as_sequence()).erase(found);
  return {};
}

Value clear(const Args& in) {
  if (!items_in(in).empty()) reshaped(in[0].as_sequence()).clear();
  return {};
}

Value reverse(const Args& in) {
  std::ranges::reverse(reshaped(in[0].as_sequence()));
  return {};
}

Value sort(const Args& in) {
  if (is_deque(in[0])) raise_no_attribute(in[0], "sort");
  const Value* reversed = in.keyword("reverse");
  sort_values(items_in(in), reversed != nullptr && truth(*reversed));
  return {};
}

Value copy(const Args& in) {
  Value list = Value::of_list(items_in(in), is_deque(in[0]) ? in[0].as_sequence().type : nullptr);
  list.as_sequence().max_length = in[0].as_sequence().max_length;
  return list;
}

Value rotate(const Args& in) {
  std::vector<Value>& items = items_in(in);
  const int64_t steps = in.size() > 1 ? to_index(in[1]) : 1;
  const int64_t size = std::ssize(items);
  if (size > 1)
    std::ranges::rotate(reshaped(in[0].as_sequence()), items.begin() + (size - steps % size) % size);
  return {};
}

Value initialize_deque(const Args& in) {
  const Value* bound = in.given(2, "maxlen");
  if (bound != nullptr && to_index(*bound) < 0) raise("ValueError", "maxlen must be non-negative");
  in[0].as_sequence().max_length = bound != nullptr ? to_index(*bound) : -1;
  clear(in);
  if (const Value* iterable = in.find(1, "iterable")) extend_list(in[0].as_sequence(), items_of(*iterable));
  return {};
}

Value numel(const Args& in) {
  Value product = Value::of_int(1);
  for (const Value& size : items_in(in)) product = binary(ir::Op::Mul, product, size);
  return product;
}

/// CPython's sort of a short list: its first run, then binary insertion. Doing the same comparisons gives
/// the same result even where they are not an order, as with NaNs.
void sort_short(std::vector<Value>& items) {
  if (items.size() < 2) return;
  const bool descending = less(items[1], items[0]);
  auto sorted = items.begin() + 2;
  while (sorted != items.end() && less(*sorted, sorted[-1]) == descending) ++sorted;
  if (descending) std::reverse(items.begin(), sorted);
  for (; sorted != items.end(); ++sorted) {
    auto low = items.begin();
    for (auto high = sorted; low < high;) {
      const auto middle = low + (high - low) / 2;
      if (less(*sorted, *middle)) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    std::rotate(low, sorted, sorted + 1);
  }
}

constexpr size_t kShortSort = 64;

bool is_unordered(const Value& value) {
  // `sorted` with a key compares tuples that begin with it.
  const bool keyed = value.is(Kind::Tuple) && !value.as_sequence().items.empty();
  const Value& key = keyed ? value.as_sequence().items[0] : value;
  return key.is(Kind::Set) || (key.is(Kind::Float) && std::isnan(key.as_float()));
}

/// Stable, and safe whatever the comparisons say.
std::vector<Value> merge_sort(std::vector<Value> items) {
  if (items.size() < kShortSort) {
    sort_short(items);
    return items;
  }
  const auto middle = items.begin() + std::ssize(items) / 2;
  std::ranges::merge(merge_sort({items.begin(), middle}), merge_sort({middle, items.end()}), items.begin(),
                     less);
  return items;
}

}  // namespace

void extend_list(Sequence& list, std::vector<Value> items) {
  if (items.empty()) return;
  reshaped(list).insert(list.items.end(), items.begin(), items.end());
  list.items.erase(list.items.begin(), list.items.begin() + excess(list));
  for (Value& item : items) note_store(list, std::exchange(item, {}));
}

void sort_values(std::vector<Value>& items, bool reverse) {
  if (items.size() >= kShortSort && std::ranges::any_of(items, is_unordered))
    throw Refusal("compiled code cannot sort a long list that holds NaNs or sets as Python would");
  items = merge_sort(reverse ? std::vector(items.rbegin(), items.rend()) : items);
  if (reverse) std::ranges::reverse(items);
}

std::vector<Routine> list_methods() {
  using ir::kWrites;
  constexpr ir::Type kAny = ir::Type::any();
  const std::vector<Routine> tables[] = {
      methods_of(kSequence, {{"index", 2, 4, Kind::Int, index}, {"count", 2, 2, Kind::Int, count}}),
      methods_of(Kind::Tuple, {{"numel", 1, 1, Kind::Int, numel}}, "torch.Size"),
      methods_of(Kind::List,
                 {
                     {"append", 2, 2, Kind::None, append, kWrites},
                     {"extend", 2, 2, Kind::None, extend, kWrites},
                     {"insert", 3, 3, Kind::None, insert, kWrites},
                     {"pop", 1, 2, kAny, pop, kWrites},
                     {"remove", 2, 2, Kind::None, remove, kWrites},
                     {"clear", 1, 1, Kind::None, clear, kWrites},
                     {"reverse", 1, 1, Kind::None, reverse, kWrites},
                     {"sort", 1, 1, Kind::None, sort, kWrites, "reverse"},
                     {"copy", 1, 1, Kind::List, copy},
                 }),
      methods_of(Kind::List,
                 {
                     {"appendleft", 2, 2, Kind::None,
                      [](const Args& in) { return prepend(in[0].as_sequence(), {in[1]}); }, kWrites},
                     {"extendleft", 2, 2, Kind::None,
                      [](const Args& in) { return prepend(in[0].as_sequence(), items_of(in[1])); }, kWrites},
                     {"popleft", 1, 1, kAny, [](const Args& in) { return take_out(in[0], 0); }, kWrites},
                     {"rotate", 1, 2, Kind::None, rotate, kWrites},
                     {"__init__", 1, 3, Kind::None, initialize_deque, kWrites, "iterable maxlen"},
                 },
                 "collections.deque"),
  };
  std::vector<Routine> methods;
  for (const std::vector<Routine>& table : tables) methods.insert(methods.end(), table.begin(), table.end());
  return methods;
}

}  // namespace rushlight::runtime
