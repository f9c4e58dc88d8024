#include "lowering/inputs.h"

#include <tuple>

#include "lowering/containers.h"
#include "lowering/rules/complex.h"
#include "rewrites/pipeline.h"

namespace rushlight::lowering {

namespace {

/// Such a tensor is made where it is read, so each path must make its own.
bool is_empty_weight(const Tracer& tracer, const Operand& operand, const ir::Slot* slot) {
  return slot != nullptr && slot->constant && operand.tensor &&
         tracer.storages[operand.tensor->storage].input < 0;
}

}  // namespace

Operand InputReader::read(const Source& source) {
  if (const auto known = known_.find(source); known != known_.end()) return known->second;
  const ir::Slot* slot = nullptr;
  if (source.from == Source::From::Slot) {
    require(signature_.has_slots, "the module's state is gone");
    slot = &module_.slots[source.index];
  } else if (source.value != nullptr && source.value->node != nullptr &&
             source.value->node->op == ir::Op::Load) {
    slot = &module_.slots[source.value->node->get("slot").integer];
  }
  Operand operand = describe(
      {.source = source, .slot = slot != nullptr ? static_cast<int>(slot - module_.slots.data()) : -1}, {},
      slot);
  if (!is_empty_weight(tracer_, operand, slot)) known_[source] = operand;
  return operand;
}

std::vector<int> InputReader::path_to(int place) const {
  std::vector<int> path;
  for (; inputs[place].parent >= 0; place = inputs[place].parent)
    path.insert(path.begin(), inputs[place].place);
  return path;
}

Operand InputReader::read_entries(int place) {
  if (const auto known = entries_.find(place); known != entries_.end()) return known->second;
  std::vector<int> path = path_to(place);
  const Source source = inputs[place].source;
  const ValueForm form = signature_.describe(source, path);
  require(form.type == nullptr && form.keys.size() == form.length && path.size() < kDeepestSequence,
          "it is decomposed only for a short, plain dict whose keys are text");
  // First, since an entry may throw. Those that are inputs by then need the keys to be checked.
  inputs[place].length = static_cast<int>(form.length);
  std::vector<Operand> entries;
  for (path.push_back(0); std::cmp_less(path.back(), form.length); ++path.back()) {
    entries.push_back(Operand::tuple({Operand::of(tracer_.builder, form.keys[path.back()]),
                                      describe({source, place, path.back()}, path, nullptr)}));
  }
  return entries_[place] = entries_of(std::move(entries));
}

Operand InputReader::describe(Input input, std::vector<int> path, const ir::Slot* slot) {
  const int place = static_cast<int>(inputs.size());
  ValueForm form = signature_.describe(input.source, path);
  if (const auto known = by_identity_.find(form.identity); known != by_identity_.end()) return known->second;
  input.kind = form.kind;
  inputs.push_back(input);
  tensors.push_back(std::move(form.tensor));
  Builder& b = tracer_.builder;
  Operand operand{.kind = form.kind};
  if (operand.is(Kind::Tensor)) {
    operand = describe_tensor(place, slot);
    if (form.text == kComplexPairs && operand.tensor) operand = as_complex(tracer_, operand.tensor);
  } else if (signature_.is_exact &&
             operand.is(Kind::Tuple | Kind::List | Kind::Slice | Kind::Dict | Kind::Object)) {
    operand = describe_container(place, form, path);
  } else if (operand.is(ir::kReal)) {
    const Element element = operand.is(Kind::Float) ? Element::Float64
                            : operand.is(Kind::Int) ? Element::Int64
                                                    : Element::Bool;
    if (!form.is_fixed) inputs[place].word = b.program().add_words(1);
    operand.number = form.is_fixed ? b.constant(element, form.number)
                                   : b.argument(inputs[place].word, element, form.number);
    if (slot != nullptr && slot->constant && !operand.is(Kind::Float))
      operand.number = b.constant(element, b.fix(operand.number));
  } else if (operand.is(Kind::Tuple | Kind::List | Kind::Slice)) {
    require(path.size() < kDeepestSequence, "sequences are nested too deeply to unroll");
    inputs[place].length = form.length > kLongestSequence ? -1 : static_cast<int>(form.length);
    operand.type = form.type;
    if (inputs[place].length < 0) operand.opaque = "a sequence is too long to unroll";
    for (path.push_back(0); path.back() < inputs[place].length; ++path.back())
      operand.items.push_back(describe({input.source, place, path.back()}, path, nullptr));
  } else if (operand.is(kSpelledKinds)) {
    operand.text = form.text;
  } else if (!operand.is(Kind::None | Kind::Ellipsis | Kind::Unbound)) {
    inputs[place].length = -1;
    operand.opaque = "it takes a value that is neither a tensor nor a number";
  }
  operand.input = place;
  if (form.identity != nullptr && !is_empty_weight(tracer_, operand, slot))
    by_identity_[form.identity] = operand;
  return operand;
}

Operand InputReader::describe_container(int place, const ValueForm& form, std::vector<int> path) {
  Operand container{.kind = form.kind, .type = form.type, .max_length = form.max_length};
  if (is_handle(container)) return container;
  std::vector<Operand> items;
  for (path.push_back(0); std::cmp_less(path.back(), form.length); ++path.back()) {
    Operand item = describe({inputs[place].source, place, path.back()}, path, nullptr);
    if (!form.keys.empty())
      item = Operand::tuple({Operand::of(tracer_.builder, form.keys[path.back()]), item});
    items.push_back(std::move(item));
  }
  // What the caller passes is only read.
  const bool is_owned = inputs[place].source.from == Source::From::Slot;
  if (container.is(Kind::Tuple | Kind::Slice) || !is_owned) {
    container.items = std::move(items);
    container.text = form.text;
  } else {
    Operand content = Operand::tuple(std::move(items));
    content.text = container.kind == Kind::List ? form.text : kEntries;
    container.cell = tracer_.make_cell(std::move(content));
  }
  return container;
}

Operand InputReader::describe_exact_tensor(int place) {
  Builder& b = tracer_.builder;
  const Input& input = inputs[place];
  const TensorForm& tensor = tensors[place];
  Shape shape;
  Nodes strides;
  for (const TensorForm::Size& form : tensor.sizes) {
    const int word = input.word + 1 + static_cast<int>(shape.size());
    shape.push_back(form.varies ? size(word, form, false) : tracer_.settle(b.integer(form.example)));
  }
  if (std::ranges::count(shape, tracer_.zero_size) > 0)
    return Operand::of(tracer_.make(b.broadcast(b.constant(tensor.element, 0), shape)));
  if (tensor.strides.empty() || std::ranges::any_of(tensor.sizes, &TensorForm::Size::varies)) {
    strides = dense_strides(b, shape, row_major_order(input.length));
  } else {
    for (int64_t stride : tensor.strides) strides.push_back(b.integer(stride));
  }
  TensorRef made = tracer_.add_input(b.input(input.word, tensor.element, shape, strides, input.frozen), place,
                                     tensor.requires_grad);
  tracer_.storages[made->storage].has_exact_strides = input.source.from != Source::From::Slot;
  return Operand::of(std::move(made));
}

Node* InputReader::extent(int word, int64_t example, bool fixed) {
  Builder& b = tracer_.builder;
  Node* symbol = b.argument(word, Element::Int64, example);
  if (fixed) return b.integer(b.fix(symbol));
  symbolic_words.push_back(word);
  return symbol;
}

Node* InputReader::size(int word, const TensorForm::Size& form, bool fixed) {
  Builder& b = tracer_.builder;
  Node* given = extent(word, form.example, fixed || !form.varies || equal_sizes.constants.contains(word));
  if (form.bound) b.decide(b.le(given, b.integer(*form.bound)));
  Node* symbol = form.name.empty() ? given : named_sizes_.try_emplace(form.name, given).first->second;
  if (symbol != given) b.decide(b.eq(given, symbol));
  if (const auto first = equal_sizes.firsts.find(word); first != equal_sizes.firsts.end()) {
    Node* earlier = sizes_by_word_[first->second];
    if (earlier != nullptr && b.decide(b.eq(symbol, earlier))) symbol = earlier;
  }
  return sizes_by_word_[word] = tracer_.settle(symbol);
}

Operand InputReader::describe_tensor(int place, const ir::Slot* slot) {
  Builder& b = tracer_.builder;
  Input& input = inputs[place];
  const TensorForm& tensor = tensors[place];
  if (tensor.obstacle != nullptr) {
    saw_unusable_tensor = true;
    return {.kind = Kind::Tensor, .opaque = tensor.obstacle};
  }
  const int rank = static_cast<int>(tensor.sizes.size());
  input.word = b.program().add_words(1 + 2 * rank);
  input.length = rank;
  input.frozen = tensor.is_frozen || (slot != nullptr && slot->constant);
  if (signature_.is_exact) return describe_exact_tensor(place);
  const int first_size = input.word + 1;
  const int first_stride = first_size + rank;

  // A parameter keeps its sizes, but a cache may well not.
  const bool fixed = fixes_sizes_ || input.frozen ||
                     (slot != nullptr && (tensor.requires_grad || signature_.keeps_sizes(input.slot)));
  Shape shape;
  for (int d = 0; d < rank; ++d) shape.push_back(size(first_size + d, tensor.sizes[d], fixed));
  if (rank > 1 && is_float(tensor.element) && shape.back()->hint <= 3)
    coordinate_words.push_back(first_size + rank - 1);

  // A stride that makes the tensor dense is said in sizes, so that loops over it can be merged.
  Order order = row_major_order(rank);
  std::ranges::sort(order, {},
                    [&](int d) { return std::tuple(tensor.strides[d], tensor.sizes[d].example != 1, -d); });
  Nodes strides(rank);
  Node* dense = b.integer(1);
  for (int d : order) {
    Node* stride = extent(first_stride + d, tensor.strides[d], fixed);
    if (!stride->is_constant() && stride->hint == 0) stride = b.integer(b.fix(stride));
    if (!stride->is_constant() && stride->hint == dense->hint && b.decide(b.eq(stride, dense)))
      stride = dense;
    strides[d] = stride;
    if (stride->hint != 0 && !shape[d]->equals(1)) dense = b.mul(stride, shape[d]);
  }
  return Operand::of(tracer_.add_input(b.input(input.word, tensor.element, shape, strides, input.frozen),
                                       place, tensor.requires_grad));
}

std::vector<int> changed_dicts(const Tracer& tracer) {
  std::vector<int> places;
  for (const auto& [place, given] : tracer.given_dicts) {
    const auto now = tracer.state.cells.find(given.cell);
    if (now != tracer.state.cells.end() && now->second != given.entries) places.push_back(place);
  }
  return places;
}

void InputReader::check_new_writes() {
  if (tracer_.input_changes > 0 && checked_ != std::pair(inputs.size(), tracer_.input_changes))
    check_writes();
}

void InputReader::check_writes() {
  for (const auto& [id, content] : tracer_.state.contents) {
    const Storage& storage = tracer_.storages[id];
    if (storage.input < 0 || content.value == storage.initial) continue;
    Input& input = inputs[storage.input];
    // A caller with an exact signature thaws such a tensor, and asks again.
    require(!input.frozen || signature_.is_exact, "it writes to a frozen tensor");
    require(!tensors[storage.input].is_inference || signature_.modes.in_inference_mode,
            "it writes to an inference tensor");
    input.written = input.stands_apart = true;
    input.is_written_unseen = storage.has_hidden_write && !storage.has_counted_write;
  }
  for (const Storage& storage : tracer_.storages) {
    if (storage.input < 0) continue;
    inputs[storage.input].differentiated |= storage.differentiated;
    inputs[storage.input].stands_apart |= storage.stands_apart;
    require(!storage.gets_grad || !tensors[storage.input].is_inference,
            "an inference tensor cannot require grad");
    inputs[storage.input].is_changed = storage.gets_grad && storage.requires_grad;
  }
  for (const int place : changed_dicts(tracer_)) inputs[place].is_changed = true;
  require(!any_overlap(inputs, [&](size_t i) { return tensors[i].extent; }),
          "a tensor that is written overlaps another");
  require(are_plain_leaves(
              inputs, [&](size_t i) { return tensors[i].is_leaf && !tensors[i].has_hooks; },
              [&](size_t i) { return tensors[i].identity; }),
          "it differentiates by a tensor that has a history or a hook");
  checked_ = {inputs.size(), tracer_.input_changes};
}

void InputReader::optimize(int finite_site) {
  std::map<int, std::shared_ptr<const std::string>> given;
  const auto memory_of = [&](int word) -> std::shared_ptr<const std::string> {
    const auto input = std::ranges::find(inputs, word, &Input::word);
    if (input == inputs.end() || input->slot < 0 || input->written || signature_.modes.is_gpu ||
        tensors[input - inputs.begin()].requires_grad)
      return nullptr;
    const auto [place, is_new] = given.try_emplace(word);
    if (is_new) place->second = signature_.memory_of(input->source, input->slot);
    return place->second;
  };
  for (int word : primitives::optimize(tracer_.builder.program(), {memory_of, !signature_.is_exact,
                                                                   finite_site, signature_.modes.is_gpu}))
    std::ranges::find(inputs, word, &Input::word)->memory = given.at(word);
}

}  // namespace rushlight::lowering
