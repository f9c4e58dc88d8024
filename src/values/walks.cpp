#include "values/walks.h"

#include <algorithm>
#include <cmath>

#include "values/error.h"
#include "values/python.h"

namespace rushlight::runtime {
namespace {

enum class Part : uint8_t { Keys, Values, Items };
using Entry = std::pair<Value, Value>;

struct Walk final : Object {
  Value container;
  Part part = Part::Keys;
  bool ordered = false;
  /// As the container was at the start. A deque has no need of `entries`.
  int64_t changes = 0;
  std::vector<Entry> entries;
};

const ClassRef& walk_class() {
  static const ClassRef type = std::make_shared<const ir::Class>(ir::Class{.name = "iterator"});
  return type;
}

const Walk& as_walk(const Value& value) { return static_cast<const Walk&>(value.as_object()); }

[[noreturn]] void refuse_replaced_keys() {
  throw Refusal("a loop replaces keys of the dict or set that it walks; loop over a list of them instead");
}

}  // namespace

Value start_walk(const Args& in) {
  const Value& container = in[0];
  if (!in[1].is(Kind::Str)) raise("TypeError", "walk() takes the name of a part");
  const std::string& part = in[1].as_str();
  if (part != "keys" && !container.is(Kind::Dict)) raise_no_attribute(container, part);
  if (is_walk(container)) return container;
  if (!container.is(Kind::Dict | Kind::Set) && !is_deque(container)) return iterate(container);

  auto walk = c10::make_intrusive<Walk>();
  walk->type = walk_class();
  walk->container = container;
  walk->part = part == "values" ? Part::Values : part == "items" ? Part::Items : Part::Keys;
  walk->ordered = derives_from(class_of(container), "collections.OrderedDict");
  if (container.is(Kind::List)) {
    walk->changes = container.as_sequence().changes;
  } else {
    walk->changes = container.as_dict().changes();
    walk->entries = container.as_dict().items();
  }
  return Value::of_object(std::move(walk));
}

bool is_walk(const Value& value) { return value.is(Kind::Object) && value.as_object().type == walk_class(); }

int64_t walk_length(const Value& value) {
  const Walk& walk = as_walk(value);
  if (walk.container.is(Kind::List)) {
    if (walk.container.as_sequence().changes != walk.changes)
      raise("RuntimeError", "deque mutated during iteration");
    return length(walk.container);
  }
  const Dict& dict = walk.container.as_dict();
  // An OrderedDict's iterator knows that it is at the end before it looks for a change.
  if (walk.ordered) return std::ssize(walk.entries);
  if (dict.size() != walk.entries.size()) {
    raise("RuntimeError", std::string(dict.is_set ? "Set" : "dictionary") + " changed size during iteration");
  }
  // What CPython does then depends on the layout of its table.
  if (dict.changes() != walk.changes) refuse_replaced_keys();
  return std::ssize(walk.entries);
}

Value walk_item(const Value& value, const Value& index) {
  const Walk& walk = as_walk(value);
  if (walk.container.is(Kind::List)) return get_item(walk.container, index);
  const Dict& dict = walk.container.as_dict();
  if (walk.ordered && dict.changes() != walk.changes) {
    // Moving the last key to the end is no change to CPython, and taking it out and putting it back is.
    if (std::ranges::equal(dict.keys(), walk.entries, &Value::same_as, {}, &Entry::first))
      refuse_replaced_keys();
    raise("RuntimeError", "OrderedDict mutated during iteration");
  }
  const auto position = static_cast<size_t>(to_index(index));
  if (position >= walk.entries.size()) raise("IndexError", "iterator index out of range");
  const auto& [key, first] = walk.entries[position];
  if (walk.part == Part::Keys) return key;
  // A NaN cannot be looked up, and so cannot have been assigned to.
  const Value* now = key.is(Kind::Float) && std::isnan(key.as_float()) ? nullptr : dict.find(key);
  const Value& item = now != nullptr ? *now : first;
  return walk.part == Part::Values ? item : Value::of_tuple({key, item});
}

}  // namespace rushlight::runtime
