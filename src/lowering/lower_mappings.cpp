// The dicts, sets and objects of a whole method. Keys that are known find their entries while it is lowered.
// Computed keys are searched for in stacked entries, in time that grows with their number.

#include "lowering/containers.h"
#include "lowering/growing_lists.h"
#include "lowering/lowering.h"
#include "lowering/tracing/numbers.h"

namespace rushlight::lowering {

using ir::Op;

namespace {

constexpr const char* kOtherKinds = "it is not decomposed for these kinds of value";

bool is_computed(const Operand& key) {
  return (key.number != nullptr && !key.number->invariant) || std::ranges::any_of(key.items, is_computed);
}

/// Whether the data decide which entry has the key.
bool needs_search(const Operand& entries, const Operand& key) {
  return is_stacked(entries) || std::ranges::any_of(entries.items, [&](const Operand& entry) {
           return key.is(ir::kReal | Kind::Tuple) && (is_computed(key) || is_computed(entry.items[0]));
         });
}

/// Python hashes text anew in each process, so eager may walk a set of it in any order.
bool may_take_any_order(const Operand& members) {
  const auto is_text = [](const Operand& entry) { return entry.items[0].kind == Kind::Str; };
  return !is_stacked(members) && (members.items.size() <= 1 || std::ranges::all_of(members.items, is_text));
}

/// Which members an operation on two sets keeps: those of the first alone, of both, and of the second alone.
struct SetOperation {
  std::string_view method;
  Op op;
  bool first, both, second;
};
constexpr SetOperation kSetOperations[] = {{"union", Op::BitOr, true, true, true},
                                           {"intersection", Op::BitAnd, false, true, false},
                                           {"difference", Op::Sub, true, false, false},
                                           {"symmetric_difference", Op::BitXor, true, false, true}};

/// The place of the key, or else the number of entries.
Node* place_of(Tracer& tracer, const Operand& stacked, const Operand& key) {
  return tracer.builder.min(first_true(tracer.builder, matches_of(tracer, stacked.items[0], key)),
                            length_of(stacked));
}

}  // namespace

Operand* Lowering::find_entry(const Operand& mapping, const Operand& key) {
  require(!is_growing(mapping), "this is not decomposed for a dict or a set whose keys depend on the data");
  require(!key.tensor || !tracer_.storages[key.tensor->storage].is_merged,
          "which tensor a key is depends on the path taken");
  for (size_t i = 0; i < content_of(mapping).items.size(); ++i) {
    const Operand known = content_of(mapping).items[i].items[0];
    const bool by_identity = known.tensor || key.tensor;
    if (by_identity ? known.tensor == key.tensor : tracer_.assume(equal(known, key)))
      return &content_of(mapping).items[i];
  }
  return nullptr;
}

void Lowering::set_entry(const Operand& mapping, const Operand& key, const Operand& value) {
  require(key.opaque == nullptr && key.cell < 0, "this kind of key is not decomposed");
  if (needs_search(content_of(mapping), key)) {
    const Operand stacked = columns_of(mapping);
    const Operand entry = Operand::tuple({key, value});
    Node* place = place_of(tracer_, stacked, key);
    Operand longer = extended(tracer_, mapping.cell, stacked, Operand::tuple({entry}));
    longer = with_item(tracer_, mapping.cell, longer, Operand::of(place), entry);
    Node* count = b_.max(length_of(stacked), b_.add(place, b_.integer(1)));
    longer = items_at(tracer_, longer, b_.iota(tracer_.settle(count, bound_of(length_of(longer)))));
    content_of(mapping) = longer;
  } else if (Operand* entry = find_entry(mapping, key)) {
    entry->items[1] = value;
  } else {
    content_of(mapping).items.push_back(Operand::tuple({key, value}));
  }
}

std::optional<Operand> Lowering::evaluate_on_mapping(const ir::Node& node, const Operands& inputs) {
  const Operand& mapping = inputs[0];
  const bool is_attribute = node.op == Op::GetAttr || node.op == Op::SetAttr || node.op == Op::HasAttr;
  if (is_attribute != (mapping.kind == Kind::Object)) return std::nullopt;
  if (std::optional<Operand> result = evaluate_on_columns(node, inputs)) return result;
  if (std::optional<Operand> result = combine_sets(node, inputs)) return result;
  const bool has_order = mapping.kind != Kind::Set;
  const Operand key = is_attribute ? Operand::of(Kind::Str, node.get("name").text) : inputs.back();
  switch (node.op) {
    case Op::Len:
      return Operand::of(is_growing(mapping) ? length_of(content_of(mapping))
                                             : b_.integer(std::ssize(content_of(mapping).items)));
    case Op::Contains:
    case Op::HasAttr:
      return Operand::of(b_.boolean(find_entry(mapping, key) != nullptr));
    case Op::GetItem:
    case Op::GetAttr:
      if (const Operand* entry = find_entry(mapping, key)) return entry->items[1];
      require(mapping.kind == Kind::Dict, "an object has no such attribute");
      throw Raises(Status::BadIndex);
    case Op::SetAttr:
      if (inputs[1].kind == Kind::Unbound) return call_dict_method("pop", {mapping, key});
      set_entry(mapping, key, inputs[1]);
      return Operand();
    case Op::SetItem:
      set_entry(mapping, inputs[1], inputs[2]);
      return Operand();
    case Op::DelItem:
      return call_dict_method("pop", inputs);
    case Op::Iterate:
      if (has_order || may_take_any_order(content_of(mapping))) return call_dict_method("keys", inputs);
      return Operand{.kind = Kind::Tuple, .items = {call_dict_method("keys", inputs)}, .opaque = kUnordered};
    case Op::Method:
      require(node.find("keywords") == nullptr && node.find("spread") == nullptr, kOtherKinds);
      return call_dict_method(node.get("name").text, inputs);
    case Op::Builtin:
      if (inputs.size() != 1 || node.find("keywords") != nullptr) return std::nullopt;
      if (!has_order) return std::nullopt;
      if (node.get("name").text == "dict") return make_container(Kind::Dict, content_of(mapping));
      return node.get("name").text == "list" ? std::optional(call_dict_method("keys", inputs)) : std::nullopt;
    default:
      return std::nullopt;
  }
}

std::optional<Operand> Lowering::evaluate_on_walk(const ir::Node& node, const Operands& inputs) {
  const auto keys_of = [&](const Operand& mapping) {
    const Operand content = content_of(mapping);
    return is_stacked(content) ? content.items[0]
                               : Operand::tuple(items_of(call_dict_method("keys", {mapping})));
  };
  if (node.op == Op::Builtin && node.get("name").text == "walk") {
    const Operand& walked = inputs[0];
    if (!walked.is(Kind::Dict | Kind::Set)) {
      require(inputs[1].text == "keys" && walked.is(Kind::Tuple | Kind::List | Kind::Tensor) &&
                  walked.type == nullptr,
              kOtherKinds);
      return walked;
    }
    require(walked.kind == Kind::Dict || (inputs[1].text == "keys" && may_take_any_order(content_of(walked))),
            kUnordered);
    return Operand{.kind = Kind::Object, .items = {walked, keys_of(walked), inputs[1]}, .text = kWalk};
  }
  if (inputs[0].kind != Kind::Object || inputs[0].text != kWalk) return std::nullopt;
  const Operands& walk = inputs[0].items;
  if (node.op == Op::Iterate) return inputs[0];
  require(node.op == Op::Len || node.op == Op::GetItem, kOtherKinds);
  require(keys_of(walk[0]) == walk[1], "a loop may change the keys of the dict or the set that it walks");
  Operands given = inputs;
  given[0] = call_dict_method(walk[2].text, {walk[0]});
  return evaluate(node, std::move(given));
}

std::optional<Operand> Lowering::combine_sets(const ir::Node& node, const Operands& inputs) {
  const auto* operation = std::ranges::find_if(kSetOperations, [&](const SetOperation& each) {
    return node.op == Op::Method ? node.get("name").text == each.method : node.op == each.op;
  });
  const auto is_set = [&](const Operand& one) {
    return one.kind == Kind::Set && one.cell >= 0 && !is_growing(one);
  };
  if (operation == std::end(kSetOperations) || inputs.size() != 2 || !std::ranges::all_of(inputs, is_set))
    return std::nullopt;
  Operands kept;
  for (const size_t side : {0, 1}) {
    for (const Operand& entry : Operands(content_of(inputs[side]).items)) {
      const bool is_shared = find_entry(inputs[1 - side], entry.items[0]) != nullptr;
      if (side == 0 ? (is_shared ? operation->both : operation->first) : !is_shared && operation->second)
        kept.push_back(entry);
    }
  }
  if (!node.flag("inplace")) return make_container(Kind::Set, entries_of(std::move(kept)));
  content_of(inputs[0]) = entries_of(std::move(kept));
  return inputs[0];
}

Operand Lowering::call_dict_method(const std::string& name, const Operands& inputs) {
  const Operand& dict = inputs[0];
  if (name == "keys" || name == "values" || name == "items") {
    if (const Operand content = content_of(dict); is_stacked(content))
      return make_container(Kind::List, name == "items" ? content : content.items[name == "keys" ? 0 : 1]);
    Operands items = content_of(dict).items;
    for (Operand& item : items) item = name == "items" ? item : Operand(item.items[name == "keys" ? 0 : 1]);
    return make_list(std::move(items));
  }
  if (name == "copy") {
    Operand copy = make_container(dict.kind, content_of(dict));
    copy.type = dict.type;
    return copy;
  }
  if (name == "clear") {
    refill(dict, entries_of({}));
    return {};
  }
  require(inputs.size() >= 2, "this method is not decomposed");
  if (name == "add") {
    set_entry(dict, inputs[1], inputs[1]);
    return {};
  }
  if (dict.kind == Kind::Set && (name == "update" || name == "isdisjoint")) {
    const Operands members =
        items_of(inputs[1].kind == Kind::Set ? call_dict_method("keys", {inputs[1]}) : inputs[1]);
    if (name == "isdisjoint")
      return Operand::of(b_.boolean(
          std::ranges::none_of(members, [&](const Operand& one) { return find_entry(dict, one); })));
    for (const Operand& member : members) set_entry(dict, member, member);
    return {};
  }
  if (name == "remove" || name == "discard") {
    call_dict_method("pop", name == "remove" ? inputs : Operands{dict, inputs[1], {}});
    return {};
  }
  if (name == "update" && inputs[1].kind == dict.kind && !is_growing(inputs[1])) {
    for (const Operand& entry : Operands(content_of(inputs[1]).items))
      set_entry(dict, entry.items[0], entry.items[1]);
    return {};
  }
  require(name == "get" || name == "pop" || name == "setdefault", "this method is not decomposed");
  const Operand* entry = find_entry(dict, inputs[1]);
  const Operand value = entry != nullptr ? entry->items[1] : inputs.size() > 2 ? inputs[2] : Operand();
  if (name == "pop" && entry == nullptr && inputs.size() == 2) throw Raises(Status::BadIndex);
  Operands& entries = content_of(dict).items;
  if (name == "pop" && entry != nullptr) entries.erase(entries.begin() + (entry - entries.data()));
  if (name == "setdefault" && entry == nullptr) set_entry(dict, inputs[1], value);
  return value;
}

std::optional<Operand> Lowering::evaluate_on_columns(const ir::Node& node, const Operands& inputs) {
  const std::string name = node.op == Op::Method ? node.get("name").text : "";
  const bool removes = node.op == Op::DelItem || name == "pop" || name == "remove";
  const bool reads = node.op == Op::GetItem || node.op == Op::Contains || name == "get";
  if (!(reads || removes) || inputs.size() < 2 || !needs_search(content_of(inputs[0]), inputs[1]))
    return std::nullopt;
  const auto is_plain = [](const Operand& entry) { return entry.items[1].is(ir::kReal); };
  // Outside a loop, a fork for each entry takes values of any kind.
  if (!b_.in_loop() && !is_growing(inputs[0]) && !std::ranges::all_of(content_of(inputs[0]).items, is_plain))
    return std::nullopt;
  const Operand stacked = columns_of(inputs[0]);
  Node* place = place_of(tracer_, stacked, inputs[1]);
  Node* is_there = b_.lt(place, length_of(stacked));
  if (node.op == Op::Contains) return Operand::of(is_there);
  if (name == "get") {
    const Operand value = item_at(tracer_, with_spare_item(tracer_, stacked.items[1]), Operand::of(place));
    const Operand otherwise = inputs.size() > 2 ? inputs[2] : Operand();
    const Operands both = {Operand::of(is_there), value, otherwise};
    if (otherwise.kind == Kind::None) return Operand{.items = both, .opaque = kMaybeNone};
    require(otherwise.number != nullptr && value.is(ir::kReal | Kind::Tensor), kOtherKinds);
    if (value.tensor) return Operand{.kind = Kind::Tensor, .items = both, .opaque = kMaybeNumber};
    return number_select(tracer_, is_there, value, otherwise);
  }
  require(inputs.size() == 2, kOtherKinds);
  Operand value = item_at(tracer_, stacked.items[1], Operand::of(place));
  if (!removes) return value;
  const Operand rest = without_item(tracer_, stacked, place);
  content_of(inputs[0]) = rest;
  return name == "pop" ? value : Operand();
}

}  // namespace rushlight::lowering
