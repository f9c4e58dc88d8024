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

void settle_items(Tracer& tracer, Operand& tuple) {
  for (Operand& item : tuple.items) {
    item = settle_either(tracer, item);
    if (item.kind == Kind::Tuple) settle_items(tracer, item);
  }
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

Operand Lowering::columns_of(const Operand& container) {
  if (is_growing(container)) return content_of(container);
  const Operand content = container.cell >= 0 ? content_of(container) : Operand::tuple(items_of(container));
  require(!content.items.empty(), "a list has no items to show their kind");
  return stack_list(tracer_, content, {});
}

std::optional<Operand> Lowering::evaluate_on_containers(const ir::Node& node, const Operands& inputs) {
  const auto class_of = [&] {
    return node.find("class") != nullptr ? request_.module.find_class(node.get("class").text) : nullptr;
  };
  if (node.op == Op::Handle) return Operand{.kind = Kind::Object, .type = class_of()};
  if (node.op == Op::MakeObject && class_of()->form == ir::Class::Form::Exception)
    return make_exception(*class_of());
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
  if (node.op == Op::MakeList && class_of() != nullptr) {
    Operand list = make_list(inputs);
    list.type = class_of();
    return list;
  }
  if (node.op == Op::MakeSet ||
      (node.op == Op::Builtin && node.get("name").text == "set" && inputs.size() <= 1)) {
    Operand set = make_container(Kind::Set, entries_of({}));
    const bool is_stacked =
        node.op != Op::MakeSet && !inputs.empty() && inputs[0].is_sequence() && is_growing(inputs[0]);
    if (is_stacked) return make_container(Kind::Set, distinct_pairs(tracer_, content_of(inputs[0])));
    for (const Operand& member : node.op == Op::MakeSet || inputs.empty() ? inputs : items_of(inputs[0]))
      set_entry(set, member, member);
    return set;
  }
  if (node.op == Op::Builtin && node.get("name").text == "sorted" && inputs.size() == 1)
    return sorted(inputs[0]);
  if (node.op == Op::IsClass && inputs[0].opaque == nullptr && inputs[0].text != kChoice) {
    const auto is_named = [&](const ir::Class* type) {
      return std::ranges::any_of(node.get("classes").items,
                                 [&](const ir::Literal& name) { return derives_from(type, name.text); });
    };
    Node* is_one = b_.boolean(is_named(inputs[0].type.get()));
    const bool is_exception = inputs[0].kind == Kind::Object && inputs[0].text == kException;
    for (int64_t i = 0; is_exception && i < std::ssize(exception_classes_); ++i) {
      if (is_named(&exception_classes_[i]))
        is_one = b_.either(is_one, b_.eq(inputs[0].items[0].number, b_.integer(i)));
    }
    return Operand::of(is_one);
  }
  if (node.op == Op::Builtin && node.get("name").text == "collections.deque" && inputs.size() == 2) {
    Operand deque = make_list({});
    deque.type = request_.module.find_class("collections.deque");
    if (inputs[1].kind != Kind::None) deque.max_length = b_.fix(integer_of(inputs[1]));
    extend(deque, inputs[0]);
    return deque;
  }
  if (inputs.empty() || node.op == Op::Operator) return std::nullopt;
  if (node.op == Op::Builtin && node.get("name").text.starts_with("numpy."))
    return array_for_torch(node.get("name").text, inputs[0]);
  if (std::optional<Operand> result = evaluate_on_walk(node, inputs)) return result;
  if (inputs[0].opaque == kUnordered && node.op == Op::Builtin &&
      (node.get("name").text == "list" || node.get("name").text == "tuple"))
    return inputs[0];
  if (inputs[0].is(Kind::Dict | Kind::Set | Kind::Object) && inputs[0].cell >= 0)
    return evaluate_on_mapping(node, inputs);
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
    Operand longer = node.flag("inplace") ? list : make_list(items_of(list));
    extend(longer, inputs[1]);
    return longer;
  }
  const auto is_computed = [](const Operand& one) { return one.number != nullptr && !one.number->invariant; };
  if (node.op == Op::SetItem && inputs[1] == slice_between({}, {})) {
    refill(list, is_growing(inputs[2]) ? content_of(inputs[2]) : Operand::tuple(items_of(inputs[2])));
    return Operand();
  }
  if (node.op == Op::SetItem && inputs[1].kind == Kind::Int && (is_growing(list) || is_computed(inputs[1]))) {
    const Operand changed = with_item(tracer_, list.cell, columns_of(list), inputs[1], inputs[2]);
    content_of(list) = changed;
    return Operand();
  }
  if (node.op == Op::GetItem && inputs[1].kind == Kind::Slice &&
      std::ranges::any_of(inputs[1].items, is_computed))
    return items_of(list).empty() ? like({})
                                  : make_container(list.kind, slice_of(tracer_, columns_of(list), inputs[1]));
  if (node.op == Op::Mul && inputs[1].kind == Kind::Int &&
      (list.kind == Kind::Tuple || !node.flag("inplace"))) {
    if (tracer_.is_whole && !inputs[1].number->is_constant() && list.kind == Kind::List &&
        items_of(list).size() == 1 && items_of(list)[0].is(ir::kReal | Kind::Tensor)) {
      Node* count = tracer_.settle(b_.max(inputs[1].number, b_.integer(0)));
      return make_container(Kind::List,
                            items_at(tracer_, columns_of(list), b_.broadcast(b_.integer(0), {count})));
    }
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
    Operand longer = make_container(inputs[0].kind, stacked);
    extend(longer, inputs[1]);
    return longer;
  }
  if (name == "list" || name == "tuple")
    return make_container(name == "list" ? Kind::List : Kind::Tuple, stacked);
  if (node.op == Op::Contains)
    return Operand::of(b_.reduce_all(Prim::Or, matches_of(tracer_, stacked, inputs[1])));
  if (name != "min" && name != "max") return std::nullopt;
  tracer_.check(b_.lt(b_.integer(0), length_of(stacked)), Status::BadValue);
  const TensorRef numbers = numbers_of(stacked);
  if (!numbers || numbers->rank() != 1)
    return item_at(tracer_, sorted_items(tracer_, stacked), Operand::of(b_.integer(name == "min" ? 0 : -1)));
  // A NaN loses every comparison, so it stays only if it comes first.
  Node* values = tracer_.read(*numbers);
  values =
      b_.where(b_.eq(values, values), values, item_at(tracer_, stacked, Operand::of(b_.integer(0))).number);
  return Operand::of(b_.reduce_all(name == "min" ? Prim::Min : Prim::Max, values));
}

Operand Lowering::sorted(const Operand& iterable) {
  const Operand list = iterable.opaque == kUnordered         ? iterable.items[0]
                       : iterable.is(Kind::Dict | Kind::Set) ? call_dict_method("keys", {iterable})
                                                             : iterable;
  Operands items = is_growing(list) ? Operands() : items_of(list);
  const auto is_known = [](const Operand& item) { return item.kind == Kind::Int && item.number->invariant; };
  if (is_growing(list) || !std::ranges::all_of(items, is_known))
    return make_container(Kind::List, sorted_items(tracer_, columns_of(list)));
  std::ranges::sort(items, {}, [](const Operand& item) { return item.number->hint; });
  for (size_t i = 1; i < items.size(); ++i) b_.decide(b_.le(items[i - 1].number, items[i].number));
  return make_list(std::move(items));
}

Operand Lowering::call_stacked_method(const std::string& name, const Operands& inputs) {
  const Operand& list = inputs[0];
  const Operand stacked = columns_of(list);
  Node* zero = b_.integer(0);
  Node* one = b_.integer(1);
  Node* count = length_of(stacked);
  if (name == "count" && inputs.size() == 2)
    return Operand::of(
        b_.reduce_all(Prim::Add, b_.cast(matches_of(tracer_, stacked, inputs[1]), Element::Int64)));
  Operand result;
  Operand changed;
  if (name == "reverse") {
    changed = slice_of(tracer_, stacked, slice_between({}, {}, Operand::of(b_.integer(-1))));
  } else if ((name == "insert" && inputs.size() == 3) || (name == "appendleft" && inputs.size() == 2)) {
    require(list.max_length < 0, "this method is not decomposed");
    Node* place = name == "insert" ? integer_of(inputs[1]) : zero;
    place = b_.min(b_.where(b_.lt(place, zero), b_.max(b_.add(place, count), zero), place), count);
    const Operand longer = extended(tracer_, list.cell, stacked, Operand::tuple({inputs.back()}));
    Node* places = b_.iota(length_of(longer));
    changed = items_at(
        tracer_, longer,
        b_.where(b_.eq(places, place), count, b_.where(b_.lt(places, place), places, b_.sub(places, one))));
  } else if ((name == "index" || name == "remove") && inputs.size() == 2) {
    Node* place = first_true(b_, matches_of(tracer_, stacked, inputs[1]));
    tracer_.check(b_.lt(place, count), Status::BadValue);
    if (name == "index") return Operand::of(place);
    changed = without_item(tracer_, stacked, place);
  } else {
    require(name == "pop" || name == "popleft", "this method is not decomposed");
    const Operand place = name == "popleft"   ? Operand::of(zero)
                          : inputs.size() > 1 ? inputs[1]
                                              : Operand::of(b_.integer(-1));
    result = item_at(tracer_, stacked, place);
    changed = place.number->equals(-1)
                  ? slice_of(tracer_, stacked, slice_between({}, place))
                  : without_item(tracer_, stacked, wrap_index(tracer_, place.number, count));
  }
  content_of(list) = changed;
  return result;
}

void Lowering::refill(const Operand& container, Operand content) {
  const Operand before = content_of(container);
  if (around_.is_lenient && is_stacked(before) && !is_stacked(content))
    content = stack_list(tracer_, content, {&before, 1});
  content_of(container) = std::move(content);
}

void Lowering::extend(const Operand& list, const Operand& more) {
  require(!more.is(Kind::Dict | Kind::Set), kOtherKinds);
  Operand added = is_growing(more) ? content_of(more) : Operand::tuple(items_of(more));
  if (b_.in_loop()) settle_items(tracer_, added);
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
    refill(list, Operand::tuple({}));
    return {};
  }
  const bool searches = name == "index" || name == "remove" || name == "count";
  if (searches && inputs.size() == 2 && inputs[1].kind == Kind::Str && !is_growing(list)) {
    std::vector<int64_t> places;
    const Operands items = items_of(list);
    for (int64_t i = 0; i < std::ssize(items); ++i) {
      if (b_.decide(equal(items[i], inputs[1]))) places.push_back(i);
    }
    if (name == "count") return integer(std::ssize(places));
    if (places.empty()) throw Raises(Status::BadValue);
    if (name == "index") return integer(places[0]);
    call_list_method("pop", {list, integer(places[0])});
    return {};
  }
  const bool is_computed = inputs.size() > 1 && name != "appendleft" && inputs[1].number != nullptr &&
                           !inputs[1].number->invariant;
  if (is_growing(list) || ((searches || is_computed) && !items_of(list).empty()))
    return call_stacked_method(name, inputs);
  if (name == "count") return integer(0);
  if (searches) throw Raises(Status::BadValue);
  if (name == "pop" || name == "popleft") {
    if (items_of(list).empty()) throw Raises(Status::BadIndex);
    const int64_t place = name == "popleft" ? 0 : inputs.size() > 1 ? b_.fix(integer_of(inputs[1])) : -1;
    Operand item = get_item(contents(list), integer(place));
    Operands& items = mutable_items(list);
    items.erase(place < 0 ? items.end() + place : items.begin() + place);
    return item;
  }
  Operands& items = mutable_items(list);
  if (name == "reverse") {
    std::ranges::reverse(items);
  } else if (name == "appendleft" && inputs.size() == 2) {
    items.insert(items.begin(), inputs[1]);
    if (list.max_length >= 0 && std::ssize(items) > list.max_length) items.pop_back();
  } else {
    require(name == "insert" && inputs.size() == 3 && list.max_length < 0, "this method is not decomposed");
    const int64_t place = items.empty() ? 0 : b_.fix(integer_of(inputs[1]));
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
    const Operand dim = argument_of(call, 2, "dim");
    const int axis =
        wrap_axis(dim.kind == Kind::None ? 0 : b_.fix(integer_of(dim)), tensor_of(first)->rank());
    if (sizes.kind == Kind::Int && !is_short(b_.div(first.tensor->shape[axis], sizes.number)))
      return make_container(Kind::Tuple, list_of_windows(tracer_, first.tensor, axis, sizes.number));
    if (!is_growing(sizes) && std::ranges::none_of(sizes.items, is_computed)) return std::nullopt;
    const TensorRef lengths = numbers_of(
        is_growing(sizes) ? content_of(sizes) : stack_list(tracer_, Operand::tuple(sizes.items), {}));
    require(lengths != nullptr, kUnknownForm);
    return make_container(Kind::Tuple, list_of_pieces(tracer_, first.tensor, axis, lengths));
  }
  if (call.name == "pad_sequence") {
    const Operand side = argument_of(call, 3, "padding_side");
    const Operand fill = argument_of(call, 2, "padding_value");
    const Operand batch_first = argument_of(call, 1, "batch_first");
    require(side.kind == Kind::None || side.text == "right", kUnknownForm);
    Operand padded =
        padded_of(tracer_, columns_of(first), fill.kind == Kind::None ? Operand::of(b_.integer(0)) : fill);
    if (b_.decide(truth(batch_first))) return padded;
    return Operand::of(tracer_.make(tracer_.read(*transpose(tracer_, padded.tensor, 0, 1))));
  }
  if (!is_growing(first)) return std::nullopt;
  const Operand stacked = content_of(first);
  const std::string_view name = operators::row_of(call.name).first_name();
  if ((name == "stack" || name == "cat") && call.arguments.size() <= 2) {
    require(call.keywords.empty() || call.keywords[0] == "dim", kUnknownForm);
    return (name == "stack" ? stack_of : cat_of)(tracer_, stacked, argument_of(call, 1, "dim"));
  }
  if (call.name != "tensor" && call.name != "as_tensor") return std::nullopt;
  const TensorRef numbers = table_of(tracer_, stacked);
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

}  // namespace rushlight::lowering
