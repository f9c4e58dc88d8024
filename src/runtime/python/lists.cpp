// The methods of lists, deques and tuples.

#include <algorithm>

#include "runtime/error.h"
#include "runtime/python/python.h"
#include "runtime/python/routines.h"

namespace rushlight::runtime {
namespace {

std::vector<Value>& items_in(const Args& in) { return in[0].as_sequence().items; }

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
  list.items.push_back(in[1]);
  if (excess(list) > 0) list.items.erase(list.items.begin());
  return {};
}

Value extend(const Args& in) {
  extend_list(in[0].as_sequence(), items_of(in[1]));
  return {};
}

Value prepend(Sequence& deque, const std::vector<Value>& items) {
  deque.items.insert(deque.items.begin(), items.rbegin(), items.rend());
  deque.items.resize(deque.items.size() - excess(deque));
  return {};
}

Value insert(const Args& in) {
  std::vector<Value>& items = items_in(in);
  if (in[0].as_sequence().max_length == std::ssize(items))
    raise("IndexError", "deque already at its maximum size");
  items.insert(items.begin() + clamp_position(in[1], std::ssize(items)), in[2]);
  return {};
}

Value take_out(const Value& list, int64_t index) {
  std::vector<Value>& items = list.as_sequence().items;
  if (items.empty()) raise("IndexError", is_deque(list) ? "pop from an empty deque" : "pop from empty list");
  if (index < 0) index += std::ssize(items);
  if (index < 0 || index >= std::ssize(items)) raise("IndexError", "pop index out of range");
  Value item = std::move(items[index]);
  items.erase(items.begin() + index);
  return item;
}

Value pop(const Args& in) { return take_out(in[0], in.size() > 1 ? to_index(in[1]) : -1); }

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
  if (found == items.end()) raise("ValueError", "list.remove(x): x not in list");
  items.erase(found);
  return {};
}

Value clear(const Args& in) {
  items_in(in).clear();
  return {};
}

Value reverse(const Args& in) {
  std::ranges::reverse(items_in(in));
  return {};
}

Value sort(const Args& in) {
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
  if (size > 0) std::ranges::rotate(items, items.begin() + (size - steps % size) % size);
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

/// Stable, and safe whatever the comparisons say.
std::vector<Value> merge_sort(std::vector<Value> items) {
  if (items.size() < 64) {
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
  list.items.insert(list.items.end(), std::move_iterator(items.begin()), std::move_iterator(items.end()));
  list.items.erase(list.items.begin(), list.items.begin() + excess(list));
}

void sort_values(std::vector<Value>& items, bool reverse) {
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
                 },
                 "collections.deque"),
  };
  std::vector<Routine> methods;
  for (const std::vector<Routine>& table : tables) methods.insert(methods.end(), table.begin(), table.end());
  return methods;
}

}  // namespace rushlight::runtime
