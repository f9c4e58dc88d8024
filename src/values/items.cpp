#include <algorithm>
#include <limits>

#include "values/characters.h"
#include "values/cycles.h"
#include "values/error.h"
#include "values/host_function.h"
#include "values/indexed_text.h"
#include "values/python.h"
#include "values/sets.h"
#include "values/tensor.h"
#include "values/walks.h"

namespace rushlight::runtime {
namespace {

/// The positions that a slice picks from a sequence.
struct Picks {
  int64_t start;
  int64_t step;
  int64_t count;

  size_t operator[](int64_t turn) const { return start + turn * step; }
};

Picks resolve_slice(const Value& slice, size_t size) {
  const std::vector<Value>& parts = slice.as_sequence().items;
  const auto length = static_cast<int64_t>(size);
  const auto part = [&](int index) {
    if (!parts[index].is(ir::kIntegral | Kind::Tensor | Kind::Object)) {
      raise("TypeError", "slice indices must be integers or None or have an __index__ method");
    }
    return to_index(parts[index]);
  };
  const int64_t step = parts[2].is(Kind::None) ? 1 : std::max(part(2), -std::numeric_limits<int64_t>::max());
  if (step == 0) raise("ValueError", "slice step cannot be zero");
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = length + lowest;
  const auto bound = [&](int index, int64_t fallback) {
    if (parts[index].is(Kind::None)) return fallback;
    const int64_t value = part(index);
    return std::clamp(value < 0 ? value + length : value, lowest, highest);
  };
  const int64_t start = bound(0, step > 0 ? lowest : highest);
  const int64_t stop = bound(1, step > 0 ? highest : lowest);
  const int64_t distance = step > 0 ? stop - start : start - stop;
  return {start, step, distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0};
}

std::vector<Value> take(const std::vector<Value>& items, const Value& slice) {
  const Picks picks = resolve_slice(slice, items.size());
  std::vector<Value> taken;
  taken.reserve(picks.count);
  for (int64_t turn = 0; turn < picks.count; ++turn) taken.push_back(items[picks[turn]]);
  return taken;
}

size_t resolve_index(const Value& container, const Value& index, size_t size, std::string_view use = "") {
  const auto noun = [&]() -> std::string {
    if (container.is(Kind::Str)) return "string";
    return container.is(Kind::Tuple) ? "tuple" : is_deque(container) ? "deque" : "list";
  };
  if (!index.is(ir::kIntegral | Kind::Tensor) && !acts_as_value(index)) {
    raise("TypeError", noun() + " indices must be integers or slices, not " + type_name(index));
  }
  int64_t position = to_index(index);
  if (position < 0) position += static_cast<int64_t>(size);
  if (static_cast<size_t>(position) >= size)
    raise("IndexError", noun() + std::string(use) + " index out of range");
  return position;
}

bool is_slice_of(const Value& container, const Value& index) {
  return index.is(Kind::Slice) && !is_deque(container);
}

Value get_from_sequence(const Value& container, const Value& index) {
  const std::vector<Value>& items = container.as_sequence().items;
  if (!is_slice_of(container, index)) return items[resolve_index(container, index, items.size())];
  if (container.is(Kind::List)) return Value::of_list(take(items, index));
  return Value::of_tuple(take(items, index),
                         derives_from(class_of(container), "torch.Size") ? size_class() : nullptr);
}

Value get_from_str(const Value& value, const Value& index) {
  const IndexedText& text = IndexedText::of(value);
  const Picks picks = index.is(Kind::Slice)
                          ? resolve_slice(index, text.length())
                          : Picks{static_cast<int64_t>(resolve_index(value, index, text.length())), 1, 1};
  if (picks.step == 1) return Value::of_str(std::string(text.part(picks.start, picks.start + picks.count)));
  std::string taken;
  for (int64_t turn = 0; turn < picks.count; ++turn) {
    const auto point = static_cast<int64_t>(picks[turn]);
    taken += text.part(point, point + 1);
  }
  return Value::of_str(std::move(taken));
}

Value get_from_dict(const Value& dict, const Value& key) {
  if (const Value* found = dict.as_dict().find(key)) return *found;
  if (derives_from(class_of(dict), "collections.Counter")) return Value::of_int(0);
  if (derives_from(class_of(dict), "collections.defaultdict")) {
    throw Refusal("compiled code cannot call the default_factory of this defaultdict; use setdefault or get");
  }
  raise_key_error(key);
}

void assign_slice(std::vector<Value>& items, const Value& slice, const std::vector<Value>& fresh) {
  const Picks picks = resolve_slice(slice, items.size());
  if (picks.step == 1) {
    const auto at = items.erase(items.begin() + picks.start, items.begin() + picks.start + picks.count);
    items.insert(at, fresh.begin(), fresh.end());
    return;
  }
  if (static_cast<int64_t>(fresh.size()) != picks.count) {
    raise("ValueError", "attempt to assign sequence of size " + std::to_string(fresh.size()) +
                            " to extended slice of size " + std::to_string(picks.count));
  }
  for (int64_t turn = 0; turn < picks.count; ++turn) items[picks[turn]] = fresh[turn];
}

/// The object behind a function value may well be a container too, as nn.Sequential is.
void refuse_host_function(const Value& value) {
  if (as_host_function(value) == nullptr) return;
  throw Refusal(
      "a callable that is passed at run time cannot be indexed or iterated; pass a list of its parts");
}

[[noreturn]] void raise_lacks(const Value& value, std::string_view what) {
  refuse_host_function(value);
  raise("TypeError", "'" + type_name(value) + "' object " + std::string(what));
}

}  // namespace

bool is_deque(const Value& value) {
  return value.is(Kind::List) && derives_from(value.as_sequence().type.get(), "collections.deque");
}

void raise_key_error(const Value& key) { throw PythonError(make_exception("KeyError", key)); }

int64_t length(const Value& value) {
  if (value.is(kSequence)) return static_cast<int64_t>(value.as_sequence().items.size());
  if (value.is(Kind::Tensor)) return tensor_length(value.as_unread_tensor());
  if (value.is(Kind::Dict | Kind::Set)) return static_cast<int64_t>(value.as_dict().size());
  if (value.is(Kind::Str)) return IndexedText::of(value).length();
  if (is_walk(value)) return walk_length(value);
  refuse_host_function(value);
  raise("TypeError", "object of type '" + type_name(value) + "' has no len()");
}

bool contains(const Value& container, const Value& item) {
  if (container.is(Kind::Set)) return container.as_dict().find(as_member(item)) != nullptr;
  if (container.is(Kind::Dict)) return container.as_dict().find(item) != nullptr;
  if (container.is(Kind::Tensor)) return tensor_contains(container, item);
  if (container.is(kSequence)) {
    return std::ranges::any_of(container.as_sequence().items,
                               [&](const Value& member) { return same_or_equal(member, item); });
  }
  refuse_host_function(container);
  if (!container.is(Kind::Str))
    raise("TypeError", "argument of type '" + type_name(container) + "' is not iterable");
  if (!item.is(Kind::Str))
    raise("TypeError", "'in <string>' requires string as left operand, not " + type_name(item));
  return container.as_str().find(item.as_str()) != std::string::npos;
}

Value get_item(const Value& container, const Value& index) {
  if (container.is(kSequence)) return get_from_sequence(container, index);
  if (container.is(Kind::Tensor)) return tensor_get_item(container.as_tensor(), index);
  if (container.is(Kind::Dict)) return get_from_dict(container, index);
  if (container.is(Kind::Str)) return get_from_str(container, index);
  if (is_walk(container)) return walk_item(container, index);
  raise_lacks(container, "is not subscriptable");
}

void set_item(const Value& container, const Value& index, const Value& item) {
  if (container.is(Kind::Tensor)) return tensor_set_item(container.as_tensor(), index, item);
  if (container.is(Kind::Dict)) return container.as_dict().set(index, item);
  if (!container.is(Kind::List)) raise_lacks(container, "does not support item assignment");
  std::vector<Value>& items = container.as_sequence().items;
  if (is_slice_of(container, index)) {
    const std::vector<Value> fresh = items_of(item);
    assign_slice(items, index, fresh);
    for (const Value& one : fresh) note_store(container.as_sequence(), one);
    return;
  }
  items[resolve_index(container, index, items.size(), " assignment")] = item;
  note_store(container.as_sequence(), item);
}

void delete_item(const Value& container, const Value& index) {
  if (container.is(Kind::Dict)) {
    if (!container.as_dict().erase(index)) raise_key_error(index);
    return;
  }
  if (!container.is(Kind::List)) raise_lacks(container, "doesn't support item deletion");
  std::vector<Value>& items = container.as_sequence().items;
  if (!is_slice_of(container, index)) {
    items.erase(items.begin() +
                static_cast<int64_t>(resolve_index(container, index, items.size(), " assignment")));
    ++container.as_sequence().changes;
    return;
  }
  const Picks picks = resolve_slice(index, items.size());
  for (int64_t turn = 0; turn < picks.count; ++turn) items[picks[turn]] = Value::of(Kind::Unbound);
  std::erase_if(items, [](const Value& item) { return item.is(Kind::Unbound); });
}

Value iterate(const Value& iterable) {
  if (iterable.is(kSequence | Kind::Str) || is_walk(iterable)) return iterable;
  if (iterable.is(Kind::Tensor) && tensor_rank(iterable.as_tensor()) > 0) return iterable;
  return Value::of_tuple(items_of(iterable));
}

std::vector<Value> items_of(const Value& iterable) {
  if (iterable.is(kSequence)) return iterable.as_sequence().items;
  if (iterable.is(Kind::Dict | Kind::Set)) return iterable.as_dict().keys();
  if (iterable.is(Kind::Tensor)) return tensor_rows(iterable.as_tensor());
  if (!iterable.is(Kind::Str)) raise_lacks(iterable, "is not iterable");
  std::vector<Value> letters;
  for (const char32_t point : decode(iterable.as_str())) letters.push_back(Value::of_str(encode(point)));
  return letters;
}

Value unpack(const Value& iterable, size_t count, int64_t star) {
  if (star < 0 && iterable.is(kSequence) && iterable.as_sequence().items.size() == count) return iterable;
  if (!iterable.is(kSequence | Kind::Dict | Kind::Set | Kind::Tensor | Kind::Str)) {
    refuse_host_function(iterable);
    raise("TypeError", "cannot unpack non-iterable " + type_name(iterable) + " object");
  }
  std::vector<Value> items = items_of(iterable);
  const size_t fewest = star < 0 ? count : count - 1;
  if (items.size() < fewest) {
    raise("ValueError", std::string("not enough values to unpack (expected ") +
                            (star < 0 ? "" : "at least ") + std::to_string(fewest) + ", got " +
                            std::to_string(items.size()) + ")");
  }
  if (star >= 0) {
    const auto first = items.begin() + star;
    const auto last = first + static_cast<int64_t>(items.size() - fewest);
    Value rest = Value::of_list({first, last});
    items.insert(items.erase(first, last), std::move(rest));
  } else if (items.size() > count) {
    raise("ValueError", "too many values to unpack (expected " + std::to_string(count) + ")");
  }
  return Value::of_tuple(std::move(items));
}

}  // namespace rushlight::runtime
