#include "values/error.h"
#include "values/python.h"
#include "values/routine.h"

namespace rushlight::runtime {
namespace {

Value or_none(const Value* value) { return value != nullptr ? *value : Value(); }

Value get(const Args& in) {
  const Value* found = in[0].as_dict().find(in[1]);
  return or_none(found != nullptr ? found : in.find(2));
}

Value values(const Args& in) {
  std::vector<Value> values;
  for (auto& [key, value] : in[0].as_dict().items()) values.push_back(std::move(value));
  return Value::of_list(std::move(values));
}

Value items(const Args& in) {
  std::vector<Value> pairs;
  for (const auto& [key, value] : in[0].as_dict().items()) pairs.push_back(Value::of_tuple({key, value}));
  return Value::of_list(std::move(pairs));
}

Value pop(const Args& in) {
  Dict& dict = in[0].as_dict();
  // An empty dict does not hash the key.
  const bool ordered = derives_from(class_of(in[0]), "collections.OrderedDict");
  const Value* found = dict.size() > 0 || ordered ? dict.find(in[1]) : nullptr;
  if (found == nullptr && in.size() < 3) raise_key_error(in[1]);
  if (found == nullptr) return in[2];
  Value value = *found;
  dict.erase(in[1]);
  return value;
}

Value popitem(const Args& in) {
  Dict& dict = in[0].as_dict();
  const bool ordered = derives_from(class_of(in[0]), "collections.OrderedDict");
  if (in.size() > 1 && !ordered) raise("TypeError", "dict.popitem() takes no arguments (1 given)");
  if (dict.size() == 0) raise("KeyError", ordered ? "dictionary is empty" : "popitem(): dictionary is empty");
  const Value* last = in.find(1, "last");
  const auto all = dict.items();
  const auto& [key, value] = last == nullptr || truth(*last) ? all.back() : all.front();
  dict.erase(key);
  return Value::of_tuple({key, value});
}

Value setdefault(const Args& in) {
  Dict& dict = in[0].as_dict();
  if (const Value* found = dict.find(in[1])) return *found;
  dict.set(in[1], or_none(in.find(2)));
  return or_none(in.find(2));
}

Value update(const Args& in) {
  if (derives_from(class_of(in[0]), "collections.Counter"))
    throw Refusal("compiled code cannot update a Counter");
  if (const Value* source = in.find(1)) update_dict(in[0].as_dict(), *source);
  for (const std::string& name : in.keywords) in[0].as_dict().set(Value::of_str(name), *in.keyword(name));
  return {};
}

Value clear(const Args& in) {
  in[0].as_dict().clear();
  return {};
}

Value move_to_end(const Args& in) {
  Dict& dict = in[0].as_dict();
  const Value* found = dict.size() > 0 ? dict.find(in[1]) : nullptr;
  if (found == nullptr) raise_key_error(in[1]);
  const Value value = *found;
  dict.erase(in[1]);
  const Value* last = in.find(2, "last");
  std::vector<std::pair<Value, Value>> later;
  if (last != nullptr && !truth(*last)) {
    later = dict.items();
    dict.clear();
  }
  dict.set(in[1], value);
  for (auto& [key, item] : later) dict.set(std::move(key), std::move(item));
  return {};
}

void of_pairs(const CallShape& /*call*/, CallSummary& summary) { summary.element = Kind::Tuple; }

}  // namespace

Value copy_dict(const Value& dict) {
  auto copy = c10::make_intrusive<Dict>();
  copy->type = dict.as_dict().type;
  update_dict(*copy, dict);
  return Value::of_dict(std::move(copy));
}

void update_dict(Dict& dict, const Value& source) {
  if (source.is(Kind::Dict)) {
    for (auto& [key, value] : source.as_dict().items()) dict.set(std::move(key), std::move(value));
    return;
  }
  for (const Value& item : items_of(source)) {
    const std::vector<Value> pair = items_of(item);
    if (pair.size() != 2) {
      raise("ValueError", "dictionary update sequence element has length " + std::to_string(pair.size()) +
                              "; 2 is required");
    }
    dict.set(pair[0], pair[1]);
  }
}

std::vector<Routine> dict_methods() {
  using ir::kWrites;
  constexpr ir::Type kAny = ir::Type::any();
  std::vector<Routine> methods = methods_of(
      Kind::Dict,
      {
          {"get", 2, 3, kAny, get},
          {"keys", 1, 1, Kind::List, [](const Args& in) { return Value::of_list(in[0].as_dict().keys()); }},
          {"values", 1, 1, Kind::List, values},
          {"items", 1, 1, Kind::List, items, ir::kPure, "", of_pairs},
          {"copy", 1, 1, Kind::Dict, [](const Args& in) { return copy_dict(in[0]); }},
          {"pop", 2, 3, kAny, pop, kWrites},
          {"popitem", 1, 2, Kind::Tuple, popitem, kWrites, "last"},
          {"setdefault", 2, 3, kAny, setdefault, kWrites},
          {"update", 1, 2, Kind::None, update, kWrites, "*"},
          {"clear", 1, 1, Kind::None, clear, kWrites},
      });
  methods.push_back({"move_to_end", 2, 3, Kind::None, move_to_end, kWrites, "last", nullptr, Kind::Dict,
                     "collections.OrderedDict"});
  return methods;
}

}  // namespace rushlight::runtime
