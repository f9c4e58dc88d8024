// Lists, dicts and objects, which a whole method must hold itself. containers.h says how.

#include "lowering/containers.h"
#include "lowering/growing_lists.h"
#include "lowering/lowering.h"
#include "lowering/rules/rule.h"
#include "lowering/tracing/numbers.h"
#include "operators/table.h"

namespace rushlight::lowering {

using ir::Op;

namespace {

constexpr const char* kOtherKinds = "it is not decomposed for these kinds of value";
/// A longer list of numbers or rows is stacked.
constexpr int64_t kLongestPlainList = 64;

Operand slice_between(const Operand& start, const Operand& stop, const Operand& step = {}) {
  return {.kind = Kind::Slice, .items = {start, stop, step}};
}

bool is_short(const Node* size) { return size->is_constant() && size->hint <= kLongestPlainList; }

/// The argument in this position or of this name, or else None.
Operand argument_of(const Spelling& call, size_t position, std::string_view name) {
  const size_t positional = call.arguments.size() - call.keywords.size();
  if (position < positional) return call.arguments[position];
  const auto keyword = std::ranges::find(call.keywords, name);
  return keyword != call.keywords.end() ? call.arguments[positional + (keyword - call.keywords.begin())]
                                        : Operand();
}

}  // namespace

Operand& Lowering::content_of(const Operand& container) {
  require(container.cell >= 0, "it changes a container that it is given");
  require(tracer_.state.cells.contains(container.cell), "a container is made on one path only");
  return tracer_.state.cells.at(container.cell);
}

bool Lowering::is_growing(const Operand& operand) {
  const auto found = tracer_.state.cells.find(operand.cell);
  return found != tracer_.state.cells.end() && is_stacked(found->second);
}

Operand Lowering::make_container(Kind kind, Operand content) {
  return {.kind = kind, .cell = tracer_.make_cell(std::move(content))};
}

std::optional<Operand> Lowering::evaluate_on_containers(const ir::Node& node, const Operands& inputs) {
  const auto class_of = [&] {
    return node.find("class") != nullptr ? request_.module.find_class(node.get("class").text) : nullptr;
  };
  if (node.op == Op::Handle) return Operand{.kind = Kind::Object, .type = class_of()};
  if (node.op == Op::MakeObject && class_of()->form == ir::Class::Form::Exception)
    return Operand{.kind = Kind::Object, .type = class_of()};
  if (node.op == Op::MakeDict || node.op == Op::MakeObject) {
    Operand made = make_container(node.op == Op::MakeDict ? Kind::Dict : Kind::Object, entries_of({}));
    made.type = class_of();
    require(made.kind == Kind::Object || made.type == nullptr ||
                made.type->name == "collections.OrderedDict" || made.type->name == "collections.defaultdict",
            kOtherKinds);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Operand key =
          node.op == Op::MakeDict ? inputs[i++] : Operand::of(b_, node.get("fields").items[i]);
      if (inputs[i].kind != Kind::Unbound) set_entry(made, key, inputs[i]);
    }
    return made;
  }
  if (node.op == Op::MakeSet ||
      (node.op == Op::Builtin && node.get("name").text == "set" && inputs.size() == 1)) {
    Operand set = make_container(Kind::Set, entries_of({}));
    for (const Operand& member : node.op == Op::MakeSet ? inputs : items_of(inputs[0]))
      set_entry(set, member, {});
    return set;
  }
  if (node.op == Op::IsClass && inputs[0].opaque == nullptr && inputs[0].text != kChoice) {
    return Operand::of(
        b_.boolean(std::ranges::any_of(node.get("classes").items, [&](const ir::Literal& name) {
          return derives_from(inputs[0].type.get(), name.text);
        })));
  }
  if (node.op == Op::Builtin && node.get("name").text == "collections.deque" && inputs.size() == 2) {
    Operand deque = make_list({});
    deque.type = request_.module.find_class("collections.deque");
    if (inputs[1].kind != Kind::None) deque.max_length = b_.fix(integer_of(inputs[1]));
    extend(deque, inputs[0]);
    return deque;
  }
  if (inputs.empty() || node.op == Op::Operator) return std::nullopt;
  if (inputs[0].is(Kind::Dict | Kind::Object) && inputs[0].cell >= 0)
    return evaluate_on_mapping(node, inputs);
  if (inputs[0].kind == Kind::Set && inputs[0].cell >= 0) return evaluate_on_set(node, inputs);
  if (is_growing(inputs[0])) {
    if (std::optional<Operand> result = evaluate_on_stacked(node, inputs)) return result;
  }
  if (node.op == Op::GetItem && inputs[0].kind == Kind::Tensor && is_growing(inputs[1])) {
    require(numbers_of(content_of(inputs[1])) != nullptr, kOtherKinds);
    return get_item(inputs[0], Operand::of(numbers_of(content_of(inputs[1]))));
  }
  if (inputs[0].kind == Kind::Tensor && node.op == Op::Builtin && inputs.size() == 1 &&
      (node.get("name").text == "list" || node.get("name").text == "tuple")) {
    const TensorRef& tensor = tensor_of(inputs[0]);
    if (tensor->rank() == 0 || is_short(tensor->shape[0])) return std::nullopt;
    return make_container(node.get("name").text == "list" ? Kind::List : Kind::Tuple,
                          list_of_rows(tracer_, tensor, false));
  }
  return inputs[0].is(Kind::List | Kind::Tuple) ? evaluate_on_list(node, inputs) : std::nullopt;
}

std::optional<Operand> Lowering::evaluate_on_list(const ir::Node& node, const Operands& inputs) {
  const Operand& list = inputs[0];
  const auto like = [&](Operands items) {
    return list.kind == Kind::List ? make_list(std::move(items)) : Operand::tuple(std::move(items));
  };
  if (node.op == Op::Method && list.kind == Kind::List) {
    require(node.find("keywords") == nullptr && node.find("spread") == nullptr, kOtherKinds);
    return call_list_method(node.get("name").text, inputs);
  }
  if (node.op == Op::Add && list.kind == Kind::List && (node.flag("inplace") || is_growing(inputs[1]))) {
    const Operand longer = node.flag("inplace") ? list : make_list(items_of(list));
    extend(longer, inputs[1]);
    return longer;
  }
  if (node.op == Op::Mul && inputs[1].kind == Kind::Int &&
      (list.kind == Kind::Tuple || !node.flag("inplace"))) {
    Operands items;
    require(b_.fix(inputs[1].number) < kLongestPlainList * kLongestPlainList, "it makes too long a list");
    for (int64_t i = 0; i < inputs[1].number->hint; ++i)
      std::ranges::copy(items_of(list), std::back_inserter(items));
    return like(std::move(items));
  }
  if (node.op == Op::GetItem && inputs[1].kind == Kind::Slice && inputs[1].items[2].kind == Kind::Int &&
      list.type == nullptr) {
    const Operands items = items_of(list);
    const int64_t count = std::ssize(items);
    const int64_t step = b_.fix(inputs[1].items[2].number);
    if (step == 0) throw Raises(Status::BadValue);
    const int64_t lowest = step > 0 ? 0 : -1;
    const auto bound = [&](const Operand& given, bool is_start) {
      if (given.kind == Kind::None) return is_start == (step > 0) ? lowest : lowest + count;
      const int64_t place = b_.fix(integer_of(given));
      return std::clamp(place < 0 ? place + count : place, lowest, lowest + count);
    };
    Operands part;
    const int64_t stop = bound(inputs[1].items[1], false);
    for (int64_t i = bound(inputs[1].items[0], true); step > 0 ? i < stop : i > stop;
         i += std::clamp(step, -count, count))
      part.push_back(items[i]);
    return like(std::move(part));
  }
  if (node.op == Op::DelItem && inputs[1].kind == Kind::Int) return call_list_method("pop", inputs);
  if (node.op == Op::Unpack && node.find("star") != nullptr) {
    Operands items = items_of(list);
    const int64_t extra = std::ssize(items) - std::ssize(node.outputs) + 1;
    if (extra < 0) throw Raises(Status::BadValue);
    const auto star = items.begin() + node.get("star").integer;
    const Operand rest = make_list({star, star + extra});
    items.insert(items.erase(star, star + extra), rest);
    return Operand::tuple(std::move(items));
  }
  if (node.op != Op::Builtin || inputs.size() != 1) return std::nullopt;
  const std::string& name = node.get("name").text;
  if (name == "torch.Size") return Operand::tuple(items_of(list), ir::size_class());
  if (name != "min" && name != "max") return std::nullopt;
  const Operands items = items_of(list);
  if (items.empty()) throw Raises(Status::BadValue);
  return items.size() == 1 ? items[0] : number_builtin(tracer_, name, items);
}

std::optional<Operand> Lowering::evaluate_on_stacked(const ir::Node& node, const Operands& inputs) {
  const Operand stacked = content_of(inputs[0]);
  const std::string name = node.op == Op::Builtin && inputs.size() == 1 ? node.get("name").text : "";
  if (node.op == Op::Len) return Operand::of(length_of(stacked));
  if (node.op == Op::Iterate) return inputs[0];
  if (node.op == Op::GetItem) {
    if (inputs[1].kind != Kind::Slice) return item_at(tracer_, stacked, inputs[1]);
    return make_container(inputs[0].kind, slice_of(tracer_, stacked, inputs[1]));
  }
  if (node.op == Op::Unpack && node.find("star") == nullptr) {
    tracer_.check(b_.eq(length_of(stacked), b_.integer(std::ssize(node.outputs))), Status::BadValue);
    Operands items;
    for (int64_t i = 0; i < std::ssize(node.outputs); ++i)
      items.push_back(item_at(tracer_, stacked, Operand::of(b_.integer(i))));
    return Operand::tuple(std::move(items));
  }
  if (node.op == Op::Add && inputs[0].kind == inputs[1].kind && !node.flag("inplace")) {
    const Operand longer = make_container(inputs[0].kind, stacked);
    extend(longer, inputs[1]);
    return longer;
  }
  if (name == "list" || name == "tuple")
    return make_container(name == "list" ? Kind::List : Kind::Tuple, stacked);
  const TensorRef numbers = numbers_of(stacked);
  if (!numbers || numbers->rank() != 1) return std::nullopt;
  // NaNs make Python's order depend on where they stand.
  if ((name == "min" || name == "max") && !is_float(numbers->element)) {
    tracer_.check(b_.lt(b_.integer(0), length_of(stacked)), Status::BadValue);
    return Operand::of(b_.reduce_all(name == "min" ? Prim::Min : Prim::Max, tracer_.read(*numbers)));
  }
  if (node.op == Op::Contains && inputs[1].number != nullptr && inputs[1].number->element == numbers->element)
    return Operand::of(b_.reduce_all(Prim::Or, b_.eq(tracer_.read(*numbers), inputs[1].number)));
  return std::nullopt;
}

void Lowering::extend(const Operand& list, const Operand& more) {
  const Operand added = is_growing(more) ? content_of(more) : Operand::tuple(items_of(more));
  Operand content = content_of(list);
  if (is_stacked(added) && !is_stacked(content)) content = stack_list(tracer_, content, {&added, 1});
  if (is_stacked(content)) {
    content = extended(tracer_, list.cell, content, added);
    if (list.max_length >= 0) {
      Node* start = b_.max(b_.sub(length_of(content), b_.integer(list.max_length)), b_.integer(0));
      content = slice_of(tracer_, content, slice_between(Operand::of(start), {}));
    }
  } else {
    Operands& items = content.items;
    items.insert(items.end(), added.items.begin(), added.items.end());
    if (list.max_length >= 0 && std::ssize(items) > list.max_length)
      items.erase(items.begin(), items.end() - list.max_length);
  }
  content_of(list) = std::move(content);
}

Operand Lowering::call_list_method(const std::string& name, const Operands& inputs) {
  const Operand& list = inputs[0];
  const auto integer = [&](int64_t value) { return Operand::of(b_.integer(value)); };
  if ((name == "append" || name == "extend") && inputs.size() == 2) {
    extend(list, name == "append" ? Operand::tuple({inputs[1]}) : inputs[1]);
    return {};
  }
  if (name == "copy" && list.type == nullptr)
    return is_growing(list) ? make_container(Kind::List, content_of(list)) : make_list(items_of(list));
  if (name == "clear") {
    content_of(list) = Operand::tuple({});
    return {};
  }
  if (name == "pop" || name == "popleft") {
    const int64_t place = name == "popleft" ? 0 : inputs.size() > 1 ? b_.fix(integer_of(inputs[1])) : -1;
    if (!is_growing(list)) {
      const Operand item = get_item(contents(list), integer(place));
      Operands& items = mutable_items(list);
      items.erase(place < 0 ? items.end() + place : items.begin() + place);
      return item;
    }
    require(place == 0 || place == -1, "it takes an item out of the middle of a list that grows");
    const Operand stacked = content_of(list);
    const Operand item = item_at(tracer_, stacked, integer(place));
    const Operand rest = slice_of(
        tracer_, stacked, place == 0 ? slice_between(integer(1), {}) : slice_between({}, integer(-1)));
    content_of(list) = rest;
    return item;
  }
  if (name == "reverse" && is_growing(list)) {
    const Operand reversed = slice_of(tracer_, Operand(content_of(list)), slice_between({}, {}, integer(-1)));
    content_of(list) = reversed;
    return {};
  }
  Operands& items = mutable_items(list);
  if (name == "reverse") {
    std::ranges::reverse(items);
  } else if (name == "appendleft" && inputs.size() == 2) {
    items.insert(items.begin(), inputs[1]);
    if (list.max_length >= 0 && std::ssize(items) > list.max_length) items.pop_back();
  } else {
    require(name == "insert" && inputs.size() == 3 && list.max_length < 0, "this method is not decomposed");
    const int64_t place = b_.fix(integer_of(inputs[1]));
    const int64_t count = std::ssize(items);
    items.insert(items.begin() + std::clamp<int64_t>(place < 0 ? place + count : place, 0, count), inputs[2]);
  }
  return {};
}

Operand Lowering::choose_item(const Operands& items, const Operand& index) {
  if (items.empty()) throw Raises(Status::BadIndex);
  Node* place = wrap_index(tracer_, index.number, b_.integer(std::ssize(items)));
  if (items.size() == 1) return items[0];
  if (std::ranges::all_of(items, is_handle)) {
    Operand choice{.kind = Kind::Object, .items = items, .text = kChoice};
    choice.items.insert(choice.items.begin(), Operand::of(place));
    return choice;
  }
  const auto is_like_first = [&](const Operand& item) {
    return item.kind == items[0].kind && (!item.tensor || item.tensor->shape == items[0].tensor->shape);
  };
  if (b_.in_loop() || (items[0].is(ir::kReal | Kind::Tensor) && std::ranges::all_of(items, is_like_first)))
    return item_at(tracer_, stack_list(tracer_, Operand::tuple(items), {}), Operand::of(place));
  for (int64_t i = 0; i + 1 < std::ssize(items); ++i) {
    if (tracer_.assume(b_.eq(place, b_.integer(i)))) return items[i];
  }
  return items.back();
}

std::optional<Operand> Lowering::call_on_lists(const Spelling& call) {
  if (call.arguments.empty()) return std::nullopt;
  const Operand& first = call.arguments[0];
  if (call.name == "tolist") {
    const TensorRef& tensor = tensor_of(first);
    if (tensor->rank() == 0) return item_of(tracer_, tensor);
    if (tracer_.is_zero(tensor->shape[0])) return make_list({});
    const Operand stacked = list_of_rows(tracer_, tensor, true);
    if (!is_short(tensor->shape[0])) return make_container(Kind::List, stacked);
    Operands items;
    for (int64_t i = 0; i < tensor->shape[0]->hint; ++i)
      items.push_back(item_at(tracer_, stacked, Operand::of(b_.integer(i))));
    return make_list(std::move(items));
  }
  if (call.name == "unbind") {
    const TensorRef& tensor = tensor_of(first);
    const Operand dim = argument_of(call, 1, "dim");
    const int axis = wrap_axis(dim.kind == Kind::None ? 0 : b_.fix(integer_of(dim)), tensor->rank());
    if (is_short(tensor->shape[axis])) return std::nullopt;
    std::vector<int> axes = row_major_order(tensor->rank());
    std::rotate(axes.begin(), axes.begin() + axis, axes.begin() + axis + 1);
    return make_container(Kind::Tuple, list_of_rows(tracer_, permute(tracer_, tensor, axes), false));
  }
  if ((call.name == "split_with_sizes" || call.name == "split") && call.arguments.size() > 1) {
    const Operand sizes = contents(call.arguments[1]);
    const auto is_computed = [](const Operand& one) {
      return one.number != nullptr && !one.number->invariant;
    };
    if (!is_growing(sizes) && std::ranges::none_of(sizes.items, is_computed)) return std::nullopt;
    const TensorRef lengths = numbers_of(
        is_growing(sizes) ? content_of(sizes) : stack_list(tracer_, Operand::tuple(sizes.items), {}));
    require(lengths != nullptr, kUnknownForm);
    const Operand dim = argument_of(call, 2, "dim");
    const int axis =
        wrap_axis(dim.kind == Kind::None ? 0 : b_.fix(integer_of(dim)), tensor_of(first)->rank());
    return make_container(Kind::Tuple, list_of_pieces(tracer_, first.tensor, axis, lengths));
  }
  if (!is_growing(first)) return std::nullopt;
  const Operand stacked = content_of(first);
  const std::string_view name = operators::row_of(call.name).first_name();
  if ((name == "stack" || name == "cat") && call.arguments.size() <= 2) {
    require(call.keywords.empty() || call.keywords[0] == "dim", kUnknownForm);
    return (name == "stack" ? stack_of : cat_of)(tracer_, stacked, argument_of(call, 1, "dim"));
  }
  const TensorRef numbers = numbers_of(stacked);
  if ((call.name != "tensor" && call.name != "as_tensor") || !numbers) return std::nullopt;
  // One number shows what the options make of them all.
  Spelling one = call;
  one.name = "tensor";
  one.arguments[0] = Operand::of(b_.constant(numbers->element, 0));
  const TensorRef sample = lowering::decompose(tracer_, one).tensor;
  require(!tracer_.requires_grad(*sample), kUnknownForm);
  if (argument_of(call, 1, "dtype").kind == Kind::None && sample->element != default_float(tracer_)) {
    // With no items to show their kind, the result would be of floats.
    if (!tracer_.speculate(b_.lt(b_.integer(0), length_of(stacked))) &&
        tracer_.assume(b_.eq(b_.integer(0), length_of(stacked))))
      return Operand::of(
          tracer_.make(b_.broadcast(b_.constant(default_float(tracer_), 0), {tracer_.zero_size})));
  }
  Node* values = convert_number(tracer_, Operand::of(tracer_.read(*numbers)), sample->element);
  return Operand::of(tracer_.make(values));
}

Operand* Lowering::find_entry(const Operand& mapping, const Operand& key) {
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
  if (Operand* entry = find_entry(mapping, key)) {
    entry->items[1] = value;
  } else {
    content_of(mapping).items.push_back(Operand::tuple({key, value}));
  }
}

/// A set is a dict of Nones. Its order is not Python's, so it cannot be walked.
std::optional<Operand> Lowering::evaluate_on_set(const ir::Node& node, const Operands& inputs) {
  const Operand& set = inputs[0];
  if (node.op == Op::Len) return Operand::of(b_.integer(std::ssize(content_of(set).items)));
  if (node.op == Op::Contains) return Operand::of(b_.boolean(find_entry(set, inputs[1]) != nullptr));
  if (node.op != Op::Method || inputs.size() != 2) return std::nullopt;
  const std::string& name = node.get("name").text;
  require(name == "add" || name == "update" || name == "isdisjoint", "this method is not decomposed");
  Operands members = {inputs[1]};
  if (name != "add")
    members = items_of(inputs[1].kind == Kind::Set ? call_dict_method("keys", members) : inputs[1]);
  if (name == "isdisjoint")
    return Operand::of(
        b_.boolean(std::ranges::none_of(members, [&](const Operand& one) { return find_entry(set, one); })));
  for (const Operand& member : members) set_entry(set, member, {});
  return Operand();
}

std::optional<Operand> Lowering::evaluate_on_mapping(const ir::Node& node, const Operands& inputs) {
  const Operand& mapping = inputs[0];
  const bool is_attribute = node.op == Op::GetAttr || node.op == Op::SetAttr || node.op == Op::HasAttr;
  if (is_attribute != (mapping.kind == Kind::Object)) return std::nullopt;
  const Operand key = is_attribute ? Operand::of(Kind::Str, node.get("name").text) : inputs.back();
  switch (node.op) {
    case Op::Len:
      return Operand::of(b_.integer(std::ssize(content_of(mapping).items)));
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
      return Operand::tuple(items_of(call_dict_method("keys", inputs)));
    case Op::Method:
      require(node.find("keywords") == nullptr && node.find("spread") == nullptr, kOtherKinds);
      return call_dict_method(node.get("name").text, inputs);
    case Op::Builtin:
      if (inputs.size() != 1 || node.find("keywords") != nullptr) return std::nullopt;
      if (node.get("name").text == "dict") return make_container(Kind::Dict, content_of(mapping));
      return node.get("name").text == "list" ? std::optional(call_dict_method("keys", inputs)) : std::nullopt;
    default:
      return std::nullopt;
  }
}

Operand Lowering::call_dict_method(const std::string& name, const Operands& inputs) {
  const Operand& dict = inputs[0];
  if (name == "keys" || name == "values" || name == "items") {
    Operands items = content_of(dict).items;
    for (Operand& item : items) item = name == "items" ? item : Operand(item.items[name == "keys" ? 0 : 1]);
    return make_list(std::move(items));
  }
  if (name == "copy") {
    Operand copy = make_container(Kind::Dict, content_of(dict));
    copy.type = dict.type;
    return copy;
  }
  if (name == "clear") {
    content_of(dict).items.clear();
    return {};
  }
  require(inputs.size() >= 2, "this method is not decomposed");
  if (name == "update" && inputs[1].kind == Kind::Dict) {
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

}  // namespace rushlight::lowering
