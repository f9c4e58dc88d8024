#include "lowering/autocast.h"
#include "lowering/containers.h"
#include "lowering/gpu_limits.h"
#include "lowering/growing_lists.h"
#include "lowering/lowering.h"
#include "lowering/modes.h"
#include "lowering/rules/complex.h"
#include "lowering/rules/cuda.h"
#include "lowering/rules/leaves.h"
#include "lowering/rules/masks.h"
#include "lowering/rules/nested.h"
#include "lowering/texts.h"
#include "lowering/tracing/numbers.h"
#include "lowering/tracing/saving.h"
#include "operators/syntax.h"
#include "operators/table.h"

namespace rushlight::lowering {

using ir::Op;

namespace {

constexpr const char* kNotLowered = "it has no decomposition";
constexpr const char* kOtherKinds = "it is not decomposed for these kinds of value";

/// Whether one is on a storage that the region has made, and the other surely is not on that.
bool are_apart(const Tracer& tracer, const Tensor& a, const Tensor& b) {
  const Storage& first = tracer.storages[a.storage];
  const Storage& second = tracer.storages[b.storage];
  return a.storage != b.storage && (first.input < 0 || second.input < 0) && tracer.state.levels.empty() &&
         !first.is_merged && !second.is_merged && !first.is_variable && !second.is_variable;
}

/// Others, such as `flatten`, may give back the very tensor that they are given.
bool makes_new_object(std::string_view view) {
  constexpr std::string_view kViews[] = {"unsqueeze", "squeeze", "transpose", "permute", "view", "expand"};
  return std::ranges::count(kViews, view) > 0;
}

const std::vector<Operand>& visible_items(const Operand& sequence) {
  require(sequence.opaque == nullptr, sequence.opaque);
  require(sequence.is_sequence(), kOtherKinds);
  return sequence.items;
}

const TensorRef& usable_tensor(const Operand& operand) {
  require(operand.opaque == nullptr, operand.opaque);
  return operand.tensor;
}

/// Python sees the size of an empty dimension as the number that it is.
void show_zeros(Tracer& tracer, Operand& operand) {
  if (operand.kind == Kind::Int && tracer.is_zero(operand.number)) operand.number = tracer.builder.integer(0);
  for (Operand& item : operand.items) show_zeros(tracer, item);
}

/// Python's `min` or `max` of tensors, which gives one of them.
Operand extreme_of(Tracer& tracer, bool is_least, std::span<const Operand> tensors) {
  std::vector<TensorRef> sources;
  Node* best = nullptr;
  for (const Operand& each : tensors) {
    Node* value = tracer.read(*sources.emplace_back(each.tensor));
    require(
        value->is_single() && value->rank() == sources[0]->rank() && value->element == sources[0]->element,
        kOtherKinds);
    Builder& b = tracer.builder;
    best = best == nullptr ? value : b.where(is_least ? b.lt(value, best) : b.lt(best, value), value, best);
  }
  return Operand::of(tracer.make_stand_in(best, sources));
}

/// Of those that can change. A list that is given only such items never holds itself.
bool holds_no_container(const Operand& item) {
  return item.kind != Kind::List && item.cell < 0 &&
         (item.kind != Kind::Tuple || std::ranges::all_of(item.items, holds_no_container));
}

size_t place_in(Builder& b, const Operand& index, size_t count) {
  require(index.kind == Kind::Int, kOtherKinds);
  const int64_t place = b.fix(index.number);
  if (place < -static_cast<int64_t>(count) || place >= static_cast<int64_t>(count))
    throw Raises(Status::BadIndex);
  return place < 0 ? place + count : place;
}

}  // namespace

bool may_use_tensors(const ir::Node& node) {
  if (node.op == Op::Operator) return true;
  // A region must take in the whole of a transform.
  if (node.op == Op::Builtin &&
      (node.get("name").text == "func.enter" || node.get("name").text == "rows.depth"))
    return true;
  if (node.op == Op::Builtin && node.get("name").text.starts_with("rows.check")) return false;
  const bool computes = operators::has_syntax(node.op) || node.op == Op::GetItem || node.op == Op::SetItem ||
                        node.op == Op::Truth || node.op == Op::Builtin || node.op == Op::Unpack;
  return computes && std::ranges::any_of(node.inputs, [](const ir::Value* input) {
           return input->type.may_be(Kind::Tensor);
         });
}

bool may_lower(const ir::Node& node) {
  if (node.op == Op::Operator) return has_decomposition(operators::aten_name(node.kind()));
  if (node.op == Op::MakeDict) return node.find("class") == nullptr;
  if (node.op == Op::SetAttr) return node.get("name").text == "requires_grad";
  constexpr Op kNever[] = {Op::Call, Op::Apply, Op::MakeSet, Op::MakeObject, Op::Handle, Op::HasAttr};
  return std::ranges::find(kNever, node.op) == std::end(kNever);
}

bool Lowering::passes_on(const ir::Node& node) {
  return node.op == Op::MakeTuple || node.op == Op::MakeObject || node.op == Op::Store || node.op == Op::Is ||
         node.op == Op::Closure;
}

bool Lowering::can_lower(const ir::Node& node) const {
  if (!tracer_.is_whole)
    return may_lower(node) ||
           (node.op == Op::Operator && selects_by_count(tracer_, operators::aten_name(node.kind())));
  if (node.op != Op::Operator) return true;
  const std::string_view name = operators::aten_name(node.kind());
  return has_decomposition(name) || selects_by_data(name) || is_for_nested(name) || name == "tolist" ||
         name == "pad_sequence";
}

Operand Lowering::get(const ir::Value& value) {
  if (const auto known = values_.find(&value); known != values_.end()) return known->second;
  const Op op = value.node != nullptr ? value.node->op : Op::Loop;
  if (op == Op::Constant) return Operand::of(b_, value.node->get("value"));
  if (op == Op::Undefined) return {.opaque = kUndefined};
  Operand operand = reader_.read({.value = &value});
  // A closure with no captures is all in its node.
  if (op == Op::Closure && value.node->inputs.empty())
    return {.kind = Kind::Function, .text = value.node->get("callee").text, .input = operand.input};
  return operand;
}

Operand Lowering::contents(Operand operand) {
  const auto fill = [&](Operand& list) {
    if (is_growing(list)) {
      list.opaque = "it takes a list whose length depends on the data";
    } else if (list.kind == Kind::List) {
      list.items = mutable_items(list);
    }
  };
  if (operand.cell >= 0) fill(operand);
  for (Operand& item : operand.items) {
    if (item.cell >= 0 && tracer_.state.cells.contains(item.cell)) fill(item);
  }
  return operand;
}

Lowering::Operands& Lowering::mutable_items(const Operand& list) {
  require(list.kind == Kind::List && list.cell >= 0,
          "it changes a container that is made outside the region");
  require(tracer_.state.cells.contains(list.cell), "a list is made on one path only");
  require(!is_growing(list), "this is not decomposed for a list whose length depends on the data");
  return tracer_.state.cells.at(list.cell).items;
}

Operand Lowering::make_list(Operands items) {
  return {.kind = Kind::List, .cell = tracer_.make_cell(Operand::tuple(std::move(items)))};
}

void Lowering::bind(const std::vector<ir::Value*>& values, const Operands& operands) {
  for (size_t i = 0; i < values.size(); ++i) {
    Operand& bound = values_[values[i]] = operands[i];
    if (!tracer_.is_whole) continue;
    show_zeros(tracer_, bound);
    // What `contents` has filled in would go stale.
    if (bound.cell < 0) continue;
    bound.items.clear();
    bound.opaque = nullptr;
  }
}

void Lowering::run_node(const ir::Node& node) {
  require(can_lower(node), kNotLowered);
  Operands inputs;
  for (const ir::Value* input : node.inputs) inputs.push_back(get(*input));
  const bool has_effect =
      node.op == Op::Operator || node.op == Op::Store || node.op == Op::SetItem || node.op == Op::Method;
  const bool sees_tensor = std::ranges::count(inputs, Kind::Tensor, &Operand::kind) > 0;
  require(tracer_.predicate == nullptr || !(has_effect || sees_tensor),
          "its function does more than arithmetic on numbers");

  if (tracer_.is_whole && node.op == Op::Builtin &&
      (node.get("name").text == "print" || node.get("name").text == "warnings.warn")) {
    if (node.get("name").text == "print") whole_.omissions.emplace_back(&node, "a library prints nothing");
    return bind(node.outputs, {Operand()});
  }
  if (const std::optional<Operand> text = formatted_text(node, inputs, tracer_.is_whole))
    return bind(node.outputs, {*text});
  if ((node.op == Op::Truth || node.op == Op::Not) && is_some_text(inputs[0]))
    return bind(node.outputs, {Operand::of(b_.boolean(node.op == Op::Truth))});
  if (!tracer_.is_whole || !passes_on(node)) {
    require(std::ranges::count(inputs, &kUnwritten[0], &Operand::opaque) == 0, kUnwritten);
    for (Operand& input : inputs) input = settle_either(tracer_, input);
  }

  tracer_.reads.clear();
  const int work_before = work_;
  const size_t nodes_before = program_->nodes.size();
  Operand result = evaluate(node, std::move(inputs));
  if (modes_.is_gpu) require_fit_for_gpu(modes_, tracer_, nodes_before, &node);
  if (tracer_.is_whole) tape_.set_views_apart(request_.module, node, result);
  const bool makes_tensor = node.op == Op::Operator
                                ? result.tensor || (!result.items.empty() && result.items[0].tensor)
                                : sees_tensor && may_use_tensors(node);
  if (work_ > work_before || makes_tensor) operators_.push_back(&node);
  const auto is_whole = [](const Node& made) {
    return made.prim == Prim::Contract || made.prim == Prim::Attend || made.prim == Prim::Reduce;
  };
  // On a GPU, no operator alone beats the library.
  if (modes_.is_gpu)
    work_ = std::min(work_, work_before + 1);
  else if (std::any_of(program_->nodes.begin() + static_cast<ptrdiff_t>(nodes_before), program_->nodes.end(),
                       is_whole))
    ++work_;
  bind(node.outputs, node.op == Op::Unpack ? result.items : Operands{result});
}

Operand Lowering::evaluate(const ir::Node& node, Operands inputs) {
  if (tracer_.is_whole) {
    if (std::optional<Operand> result = evaluate_on_containers(node, inputs)) return *std::move(result);
  } else if (std::optional<Operand> result = evaluate_on_dict(node, inputs)) {
    return *std::move(result);
  }
  if (operators::has_syntax(node.op)) return arithmetic(node, inputs);
  switch (node.op) {
    case Op::Load: {
      const int slot = static_cast<int>(node.get("slot").integer);
      const auto stored = tracer_.state.stored_slots.find(slot);
      return stored != tracer_.state.stored_slots.end() ? stored->second : reader_.read_slot(slot);
    }
    case Op::Store:
      require(request_.signature.has_slots, "the module's state is gone");
      return tracer_.state.stored_slots[static_cast<int>(node.get("slot").integer)] = inputs[0];
    case Op::Closure:
      return {.kind = Kind::Function, .items = std::move(inputs), .text = node.get("callee").text};
    case Op::Operator:
      return call_operator(node, std::move(inputs));
    case Op::Builtin:
      return call_builtin(node, std::move(inputs));
    case Op::Method:
      return call_method(node, inputs);
    case Op::MakeTuple:
      return Operand::tuple(std::move(inputs), node.find("class") != nullptr
                                                   ? request_.module.find_class(node.get("class").text)
                                                   : nullptr);
    case Op::MakeList:
      require(node.find("class") == nullptr, kOtherKinds);
      return make_list(std::move(inputs));
    case Op::MakeSlice:
      return {.kind = Kind::Slice, .items = std::move(inputs)};
    case Op::Is:
      return Operand::of(identical(inputs[0], inputs[1]));
    case Op::Truth:
      return Operand::of(truth(inputs[0]));
    case Op::Not:
      return Operand::of(b_.invert(truth(inputs[0])));
    case Op::Contains: {
      if (inputs[0].kind == Kind::Tensor)
        return Operand::of(truth(decompose({"any", {decompose({"eq", inputs})}})));
      const Operand container = contents(inputs[0]);
      Node* found = b_.boolean(false);
      for (const Operand& item : visible_items(container)) found = b_.either(found, equal(item, inputs[1]));
      return Operand::of(found);
    }
    case Op::IsKind: {
      const ir::Type type = ir::Type::parse(node.get("type").text).value();
      require(!inputs[0].maybe_int || type.may_be(Kind::Int) == type.may_be(Kind::Float),
              "a number may be an int or a float");
      return Operand::of(b_.boolean(inputs[0].is(type)));
    }
    case Op::IsClass:
      require(inputs[0].is(Kind::Tuple | Kind::List | Kind::None | ir::kReal) || inputs[0].cell >= 0,
              kOtherKinds);
      return Operand::of(
          b_.boolean(std::ranges::any_of(node.get("classes").items, [&](const ir::Literal& name) {
            return derives_from(inputs[0].type.get(), name.text);
          })));
    case Op::Len:
    case Op::Iterate:
      if (inputs[0].kind != Kind::Tensor) {
        const Operand sequence = contents(inputs[0]);
        const auto length = std::ssize(visible_items(sequence));
        return node.op == Op::Len ? Operand::of(b_.integer(length)) : inputs[0];
      }
      require(real_plane(inputs[0])->rank() > 0, "a tensor has no dimensions");
      return node.op == Op::Len ? Operand::of(real_plane(inputs[0])->shape[0]) : inputs[0];
    case Op::Unpack: {
      require(node.find("star") == nullptr, kOtherKinds);
      Operands items = items_of(inputs[0]);
      if (items.size() != node.outputs.size()) throw Raises(Status::BadValue);
      return Operand::tuple(std::move(items));
    }
    case Op::GetItem:
      return get_item(contents(inputs[0]), contents(inputs[1]));
    case Op::SetItem:
      if (inputs[0].kind == Kind::Tensor) {
        if (inputs[0].opaque == kComplex) {
          set_complex_item(tracer_, inputs[0], contents(inputs[1]), inputs[2]);
          return {};
        }
        const TensorRef& tensor = usable_tensor(inputs[0]);
        const bool fills = inputs[1].tensor && inputs[2].number != nullptr;
        set_item(tracer_, tensor, fills ? inputs[1] : without_masks(tracer_, *tensor, contents(inputs[1])),
                 inputs[2]);
        note_saved(tracer_, "setitem", {});
        ++work_;
      } else {
        Operands& items = mutable_items(inputs[0]);
        require(holds_no_container(inputs[2]) || tracer_.is_whole, kOtherKinds);
        items[place_in(b_, inputs[1], items.size())] = inputs[2];
      }
      return {};
    case Op::GetAttr:
      return get_attribute(inputs[0], node.get("name").text);
    case Op::SetAttr:
      set_attribute(tracer_, tensor_of(inputs[0]), node.get("name").text, inputs[1]);
      return {};
    default:
      throw Unsupported(kNotLowered);
  }
}

Operand Lowering::decompose(Spelling spelling) {
  if (tracer_.is_whole) {
    if (std::optional<Operand> result = call_on_lists(spelling)) {
      ++work_;
      return *std::move(result);
    }
  }
  for (Operand& argument : spelling.arguments) argument = contents(std::move(argument));
  require_usual(modes_, spelling);
  if (modes_.is_gpu && modes_.is_deterministic) require_deterministic_on_cuda(tracer_, spelling);
  if (modes_.is_gpu && modes_.autocasts) require_untouched_by_autocast(spelling);
  work_ += work_of(spelling.name);
  const std::string_view name = spelling.name;
  Operand result = decompose_with_autocast(tracer_, spelling);
  if (tracer_.is_whole && makes_new_object(name)) new_views_.insert(result.tensor);
  tape_.note(name, spelling.arguments, result);
  note_saved(tracer_, name, result);
  return result;
}

Operand Lowering::call_operator(const ir::Node& node, Operands inputs) {
  require(node.find("overload") == nullptr, "it names its overload");
  Spelling spelling{.name = operators::aten_name(node.kind()), .method = node.flag("method")};
  const ir::Literal* spread = node.find("spread");
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_spread = spread != nullptr && std::ranges::count(spread->items, static_cast<int64_t>(i),
                                                                   &ir::Literal::integer) > 0;
    for (Operand& item : is_spread ? items_of(inputs[i]) : Operands{inputs[i]})
      spelling.arguments.push_back(std::move(item));
  }
  if (const ir::Literal* keywords = node.find("keywords")) {
    for (const ir::Literal& keyword : keywords->items) spelling.keywords.push_back(keyword.text);
  }
  return decompose(std::move(spelling));
}

Operand Lowering::arithmetic(const ir::Node& node, const Operands& inputs) {
  const Operand& left = inputs.front();
  const Operand& right = inputs.back();
  if (left.number != nullptr && right.number != nullptr) {
    return inputs.size() == 1 ? number_unary(tracer_, node.op, left)
                              : number_binary(tracer_, node.op, left, right);
  }
  if (left.kind == Kind::Tensor || right.kind == Kind::Tensor) {
    const operators::Syntax& syntax = operators::syntax_of(node.op);
    const std::string_view name =
        node.flag("inplace") && left.kind == Kind::Tensor ? syntax.in_place : syntax.name;
    const bool swaps = left.kind != Kind::Tensor && syntax.commutes();
    return decompose({.name = name, .arguments = swaps ? Operands{right, left} : inputs, .is_syntax = true});
  }
  if (left.kind == Kind::Complex || right.kind == Kind::Complex)
    return complex_arithmetic(tracer_, operators::syntax_of(node.op).name, inputs);
  if (node.op == Op::Eq || node.op == Op::Ne)
    return Operand::of(node.op == Op::Eq ? equal(left, right) : b_.invert(equal(left, right)));

  if (node.op == Op::Mul && left.is_sequence() && left.type == nullptr) {
    if (std::optional<Operand> repeated = evaluate_on_list(node, inputs)) return *std::move(repeated);
  }
  require(
      node.op == Op::Add && left.kind == right.kind && (left.kind == Kind::Tuple || !node.flag("inplace")),
      kOtherKinds);
  // A torch.Size on either side makes one.
  const auto& type = left.type != nullptr ? left.type : right.type;
  Operands joined;
  for (const Operand& side : {contents(left), contents(right)}) {
    require(side.type == nullptr || side.type->name == "torch.Size", kOtherKinds);
    for (const Operand& item : visible_items(side)) {
      require(type == nullptr || item.kind == Kind::Int, kOtherKinds);
      joined.push_back(item);
    }
  }
  return left.kind == Kind::List ? make_list(std::move(joined)) : Operand::tuple(std::move(joined), type);
}

Operand Lowering::call_builtin(const ir::Node& node, Operands inputs) {
  const std::string& name = node.get("name").text;
  require(node.find("keywords") == nullptr && node.find("spread") == nullptr, kOtherKinds);
  if (name == "torch.is_grad_enabled") return Operand::of(b_.boolean(tracer_.state.grad_enabled));
  if (name == "torch.is_autocast_enabled" && !modes_.autocasts && !tracer_.is_whole &&
      (inputs.empty() || inputs[0].text == "cpu" || inputs[0].text == type_of_device(modes_.device)))
    return Operand::of(b_.boolean(false));
  // These stand for the ways in which functorch's batches differ from rows. Ours do not.
  if (name.starts_with("rows.check")) return {};
  if (name == "library.records") return tape_.call("autograd.records", inputs);
  if (auto result = lower_library_builtin(modes_, tracer_, name, inputs)) return *result;
  if (Tape::has_builtin(name)) {
    require(name != "rows.enter" || tracer_.is_whole || !std::ranges::count(operators_, &node),
            "its rows take several batches");
    if (name == "rows.enter") operators_.push_back(&node);
    if (name == "autograd.grad" || name == "autograd.jacobian" || name == "autograd.hessian" ||
        name == "rows.stack")
      ++work_;
    for (Operand& input : inputs) input = contents(std::move(input));
    return tape_.call(name, inputs);
  }
  if (name == "torch.finfo" && inputs.size() == 1) return finfo_of(b_, inputs[0]);
  if (name == "torch.device" && inputs.size() == 1 && inputs[0].kind == Kind::Device) return inputs[0];
  if (name == "tuple" && inputs.size() == 1) return Operand::tuple(items_of(inputs[0]));
  if (name == "list" && inputs.size() <= 1)
    return make_list(inputs.empty() ? Operands{} : items_of(inputs[0]));
  if (inputs.size() == 1 && inputs[0].kind == Kind::Tensor) {
    if (name == "abs") return decompose({"abs", inputs});
    require(name == "float" || name == "int" ||
                (name == "operator.index" && !is_float(usable_tensor(inputs[0])->element)),
            kOtherKinds);
    inputs[0] = item_of(tracer_, usable_tensor(inputs[0]));
  }
  if (tracer_.is_whole && (name == "min" || name == "max") && inputs.size() > 1 &&
      std::ranges::all_of(inputs, [](const Operand& one) { return one.tensor != nullptr; }))
    return extreme_of(tracer_, name == "min", inputs);
  return number_builtin(tracer_, name, inputs);
}

Operand Lowering::call_method(const ir::Node& node, const Operands& inputs) {
  require(node.get("name").text == "append" && inputs.size() == 2 && node.find("keywords") == nullptr &&
              node.find("spread") == nullptr,
          kNotLowered);
  require(holds_no_container(inputs[1]), kOtherKinds);
  mutable_items(inputs[0]).push_back(inputs[1]);
  return {};
}

Lowering::Operands Lowering::items_of(const Operand& iterable) {
  return iterable.kind == Kind::Tensor ? decompose({"unbind", {iterable}}).items
                                       : visible_items(contents(iterable));
}

Operand Lowering::get_item(const Operand& container, const Operand& index) {
  if (container.opaque == kComplex) return get_complex_item(tracer_, container, index);
  if (container.kind == Kind::Tensor) {
    const Operand item = lowering::get_item(tracer_, usable_tensor(container),
                                            without_masks(tracer_, *container.tensor, index));
    if (item.tensor->is_base) ++work_;
    note_saved(tracer_, "getitem", item);
    return item;
  }
  const Operands& items = visible_items(container);
  if (tracer_.is_whole && index.kind == Kind::Int && !index.number->invariant)
    return choose_item(items, index);
  if (index.kind != Kind::Slice) return items[place_in(b_, index, items.size())];
  require(index.items[2].kind == Kind::None && (container.kind == Kind::Tuple || container.type == nullptr),
          kOtherKinds);
  const auto bound = [&](const Operand& given, int64_t otherwise) {
    require(given.is(Kind::None | Kind::Int), kOtherKinds);
    const int64_t place = given.kind == Kind::None ? otherwise : b_.fix(given.number);
    return std::clamp<int64_t>(place < 0 ? place + std::ssize(items) : place, 0, std::ssize(items));
  };
  const int64_t start = bound(index.items[0], 0);
  Operands part(items.begin() + start,
                items.begin() + std::max(start, bound(index.items[1], std::ssize(items))));
  if (container.kind == Kind::List) return make_list(std::move(part));
  return Operand::tuple(std::move(part), container.type != nullptr && container.type->name == "torch.Size"
                                             ? container.type
                                             : nullptr);
}

Operand Lowering::get_attribute(const Operand& object, const std::string& name) {
  if (object.opaque == kComplex) return get_complex_attribute(tracer_, object, name);
  if (is_nested(object)) return nested_attribute(tracer_, object, name);
  if (object.kind == Kind::Tensor) return lowering::get_attribute(tracer_, usable_tensor(object), name);
  if (object.kind == Kind::Device && name == "type")
    return Operand::of(Kind::Str, type_of_device(object.text));
  if (object.kind == Kind::Device && name == "index") {
    const size_t colon = object.text.find(':');
    return colon == std::string::npos ? Operand()
                                      : Operand::of(b_.integer(std::stoi(object.text.substr(colon + 1))));
  }
  if (object.kind == Kind::Dtype && (name == "is_floating_point" || name == "is_complex")) {
    const bool is_complex = object.text.starts_with("complex");
    return Operand::of(
        b_.boolean(name == "is_complex" ? is_complex : object.text.find("float") != std::string::npos));
  }
  require(object.kind == Kind::Tuple && object.type != nullptr, kOtherKinds);
  const size_t field = std::ranges::find(object.type->fields, name) - object.type->fields.begin();
  require(field < object.type->fields.size() && field < visible_items(object).size(), kOtherKinds);
  return object.items[field];
}

Node* Lowering::truth(const Operand& operand) {
  if (operand.kind == Kind::Tensor) return truth(item_of(tracer_, usable_tensor(operand)));
  if (operand.number != nullptr) return b_.cast(operand.number, Element::Bool);
  require(operand.opaque != kUnwritten, kUnwritten);
  if (operand.kind == Kind::Function && tracer_.is_whole) return b_.boolean(true);
  if (is_growing(operand)) return b_.lt(b_.integer(0), length_of(content_of(operand)));
  if (operand.is(Kind::Dict | Kind::Set) && operand.cell >= 0)
    return b_.boolean(!content_of(operand).items.empty());
  if (operand.is(Kind::None | Kind::Str)) return b_.boolean(!operand.text.empty());
  return b_.boolean(!visible_items(contents(operand)).empty());
}

Node* Lowering::equal(const Operand& a, const Operand& b) {
  if (a.number != nullptr && b.number != nullptr) return number_binary(tracer_, Op::Eq, a, b).number;
  require(a.kind != Kind::Tensor && b.kind != Kind::Tensor && a.opaque == nullptr && b.opaque == nullptr,
          kOtherKinds);
  if (a.kind != b.kind) return b_.boolean(false);
  if (is_handle(a) || (a.kind == Kind::Object && a.text == kChoice)) return identical(a, b);
  if (a.is(kSpelledKinds | Kind::None)) return b_.boolean(a.text == b.text);
  const Operands left = visible_items(contents(a));
  const Operands right = visible_items(contents(b));
  require(a.kind == Kind::Tuple || (a.type == nullptr && b.type == nullptr), kOtherKinds);
  Node* same = b_.boolean(left.size() == right.size());
  for (size_t i = 0; left.size() == right.size() && i < left.size(); ++i)
    same = b_.both(same, equal(left[i], right[i]));
  return same;
}

Node* Lowering::identical(const Operand& a, const Operand& b) {
  const auto is_open = [](const Operand& one) {
    return is_either(one) || (one.kind == Kind::Object && one.text == kChoice);
  };
  if (is_open(b) && !is_open(a)) return identical(b, a);
  if (is_either(a)) return b_.where(a.items[0].number, identical(a.items[1], b), identical(a.items[2], b));
  if (is_open(a)) {
    Node* same = b_.boolean(false);
    for (int64_t i = 1; i < std::ssize(a.items); ++i)
      same = b_.either(same, b_.both(b_.eq(a.items[0].number, b_.integer(i - 1)), identical(a.items[i], b)));
    return same;
  }
  if (tracer_.is_whole && a.kind == b.kind && (a.cell >= 0 || is_handle(a)))
    return b_.boolean(a.cell == b.cell && a.type == b.type);
  require(!(a.maybe_int && b.number != nullptr) && !(b.maybe_int && a.number != nullptr),
          "a number may be an int or a float");
  if (a.kind != b.kind) return b_.boolean(false);
  if (a.is(Kind::None | Kind::Unbound | Kind::Ellipsis) || (a.tensor && a.tensor == b.tensor))
    return b_.boolean(true);
  if (a.tensor && b.tensor &&
      (are_apart(tracer_, *a.tensor, *b.tensor) ||
       (new_views_.contains(a.tensor) && new_views_.contains(b.tensor))))
    return b_.boolean(false);
  require(a.is(ir::kIntegral | kSpelledKinds), kOtherKinds);
  return equal(a, b);
}

}  // namespace rushlight::lowering
