#include "jit/inputs.h"

#include <ATen/SavedTensorHooks.h>
#include <ATen/core/Tensor.h>
#include <c10/core/DefaultDtype.h>
#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>
#include <torch/csrc/autograd/forward_grad.h>
#include <torch/csrc/autograd/variable.h>

namespace rushlight::runtime::jit {
namespace {

using c10::DispatchKey;
using primitives::Element;
using primitives::Node;
using primitives::require;

constexpr size_t kLongestSequence = 16;
/// A list may hold itself.
constexpr int kDeepestSequence = 8;
constexpr int64_t kHighestRank = 8;
/// In the order of Element.
constexpr c10::ScalarType kDtypes[] = {c10::kBool,     c10::kByte,  c10::kInt,   c10::kLong,
                                       c10::kBFloat16, c10::kFloat, c10::kDouble};
constexpr c10::DispatchKeySet kPlainKeys({DispatchKey::CPU, DispatchKey::AutogradCPU,
                                          DispatchKey::ADInplaceOrView, DispatchKey::AutocastCPU});

c10::TensorImpl& impl_of(const Value& value) { return *value.as_tensor().unsafeGetTensorImpl(); }

bool in_forward_mode() { return torch::autograd::ForwardADLevel::try_get_by_idx(0) != nullptr; }

const char* obstacle_in(const c10::TensorImpl& tensor) {
  if (!tensor.is_cpu()) return "a tensor is not on the CPU";
  if (!kPlainKeys.isSupersetOf(tensor.key_set()) || !tensor.has_storage())
    return "a tensor is not a plain dense one";
  if (!element_of(tensor.dtype().toScalarType())) return "its dtype has no machine code";
  if (tensor.dim() > kHighestRank) return "a tensor has more than 8 dimensions";
  if (tensor.autograd_meta() != nullptr && in_forward_mode()) return "a tensor may have a forward gradient";
  if (tensor.numel() == 0 || tensor.storage().data() == nullptr) return "a tensor is empty";
  return nullptr;
}

int length_of(const Sequence& sequence) {
  return sequence.items.size() > kLongestSequence ? -1 : static_cast<int>(sequence.items.size());
}

/// Whether the differentiated inputs are leaves with no hooks, each of which is no other input.
bool are_plain_leaves(std::span<const Input> inputs, const Found& found) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].differentiated) continue;
    const at::Tensor& tensor = found[i]->as_tensor();
    const torch::autograd::AutogradMeta* meta = torch::autograd::impl::get_autograd_meta(tensor);
    if (meta != nullptr && (tensor.grad_fn() != nullptr || !meta->hooks_.empty())) return false;
    for (size_t j = 0; j < inputs.size(); ++j)
      if (j != i && inputs[j].kind == Kind::Tensor && found[j]->identity() == found[i]->identity())
        return false;
  }
  return true;
}

bool gather_tensor(const Input& input, const Value& value, Word* words, bool& has_autograd) {
  c10::TensorImpl& tensor = impl_of(value);
  if (input.word < 0) return obstacle_in(tensor) != nullptr;
  if (tensor.key_set() != input.keys || tensor.dtype() != input.dtype || tensor.dim() != input.length ||
      !tensor.has_storage())
    return false;
  if (tensor.autograd_meta() != nullptr) has_autograd = true;
  if ((tensor.autograd_meta() != nullptr && tensor.requires_grad()) != input.requires_grad) return false;
  const void* data = input.written                        ? tensor.mutable_data()
                     : tensor.storage().data() != nullptr ? tensor.data()
                                                          : nullptr;
  if (data == nullptr || (input.frozen_data != nullptr &&
                          (data != input.frozen_data || value.identity() != input.exact.identity())))
    return false;
  Word* next = words + input.word;
  *next++ = reinterpret_cast<Word>(data);
  for (int64_t size : tensor.sizes()) *next++ = size;
  for (int64_t stride : tensor.strides()) *next++ = stride;
  return true;
}

std::pair<const char*, const char*> extent_of(const c10::TensorImpl& tensor) {
  int64_t count = 1;
  for (int64_t d = 0; d < tensor.dim(); ++d) count += (tensor.size(d) - 1) * tensor.stride(d);
  const auto* first = static_cast<const char*>(tensor.data());
  return {first, first + count * static_cast<int64_t>(tensor.itemsize())};
}

}  // namespace

c10::ScalarType dtype_of(Element element) { return kDtypes[static_cast<int>(element)]; }

std::optional<Element> element_of(c10::ScalarType dtype) {
  const auto* found = std::ranges::find(kDtypes, dtype);
  return found != std::end(kDtypes) ? std::optional(static_cast<Element>(found - kDtypes)) : std::nullopt;
}

Environment Environment::current() {
  const c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
  const bool grad_enabled = c10::GradMode::is_enabled();
  return {keys.included_, keys.excluded_, c10::get_default_dtype_as_scalartype(), grad_enabled,
          grad_enabled && at::SavedTensorDefaultHooks::get_hooks().has_value()};
}

bool Environment::may_record() const {
  return !hooks_saved_tensors && !thread.detects_anomalies && !excluded.has(DispatchKey::AutogradOther);
}

const char* Environment::obstacle() const {
  if (!excluded.has(DispatchKey::AutocastCPU)) return "autocast is on";
  return c10::default_included_set.isSupersetOf(included)
             ? nullptr
             : "a dispatch mode, a tracer or a function transform is active";
}

bool gather(std::span<const Input> inputs, const Frame& frame, Found& found, Word* words) {
  found.clear();
  bool has_autograd = false;
  for (const Input& input : inputs) {
    if (input.from == Input::From::Slot && frame.state.empty()) return false;
    const Value& value = input.from == Input::From::Register ? frame.registers[input.index]
                         : input.from == Input::From::Slot
                             ? frame.state[input.index]
                             : found[input.parent]->as_sequence().items[input.index];
    found.push_back(&value);
    if (value.kind() != input.kind) return false;
    if (input.kind == Kind::Tensor) {
      if (!gather_tensor(input, value, words, has_autograd)) return false;
    } else if (input.word >= 0) {
      words[input.word] = input.kind == Kind::Float ? primitives::to_word(value.as_float()) : value.as_int();
    } else if (value.is(Kind::Tuple | Kind::List | Kind::Slice)) {
      if (length_of(value.as_sequence()) != input.length || value.as_sequence().type.get() != input.type)
        return false;
    } else if (input.exact.kind() == input.kind && !value.same_as(input.exact)) {
      return false;
    }
  }
  return !has_autograd || (!in_forward_mode() && are_plain_leaves(inputs, found));
}

bool has_overlap(std::span<const Input> inputs, const Found& found) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].stands_apart) continue;
    const auto [first, last] = extent_of(impl_of(*found[i]));
    for (size_t j = 0; j < inputs.size(); ++j) {
      if (j == i || inputs[j].kind != Kind::Tensor || inputs[j].word < 0) continue;
      const auto [other_first, other_last] = extent_of(impl_of(*found[j]));
      if (first < other_last && other_first < last) return true;
    }
  }
  return false;
}

primitives::Operand InputReader::read(const ir::Value& value) {
  const bool is_loaded = value.node != nullptr && value.node->op == ir::Op::Load;
  return read_register(frame_.code.operand_of(value),
                       is_loaded ? &module_.slots[value.node->get("slot").integer] : nullptr);
}

primitives::Operand InputReader::read_register(int index, const ir::Slot* slot) {
  const std::pair key(Input::From::Register, index);
  if (const auto known = known_.find(key); known != known_.end()) return known->second;
  return known_[key] = describe({.from = key.first, .index = index}, frame_.registers[index], slot);
}

primitives::Operand InputReader::read_slot(int slot) {
  const std::pair key(Input::From::Slot, slot);
  if (const auto known = known_.find(key); known != known_.end()) return known->second;
  require(!frame_.state.empty(), "the module's state is gone");
  return known_[key] = describe({.from = key.first, .index = slot}, frame_.state[slot], &module_.slots[slot]);
}

primitives::Operand InputReader::describe(Input input, const Value& value, const ir::Slot* slot) {
  const int place = static_cast<int>(inputs.size());
  input.kind = value.kind();
  inputs.push_back(std::move(input));
  found.push_back(&value);
  primitives::Builder& b = tracer_.builder;
  primitives::Operand operand{.kind = value.kind()};
  if (value.is(Kind::Tensor)) {
    operand = describe_tensor(place, slot);
  } else if (value.is(ir::kReal)) {
    const Element element = value.is(Kind::Float) ? Element::Float64
                            : value.is(Kind::Int) ? Element::Int64
                                                  : Element::Bool;
    inputs[place].word = add_words(1);
    operand.number =
        b.argument(inputs[place].word, element,
                   value.is(Kind::Float) ? primitives::to_word(value.as_float()) : value.as_int());
    if (slot != nullptr && slot->constant && !value.is(Kind::Float))
      operand.number = b.constant(element, b.fix(operand.number));
  } else if (value.is(Kind::Tuple | Kind::List | Kind::Slice)) {
    int depth = 0;
    for (int at = place; inputs[at].from == Input::From::Item; at = inputs[at].parent) ++depth;
    require(depth < kDeepestSequence, "sequences are nested too deeply to unroll");
    const Sequence& sequence = value.as_sequence();
    inputs[place].length = length_of(sequence);
    inputs[place].type = sequence.type.get();
    // Holding the class keeps its address from being reused.
    inputs[place].exact = Value::of_tuple({}, sequence.type);
    operand.type = sequence.type;
    if (inputs[place].length < 0) operand.opaque = "a sequence is too long to unroll";
    for (int i = 0; i < inputs[place].length; ++i) {
      operand.items.push_back(
          describe({.from = Input::From::Item, .index = i, .parent = place}, sequence.items[i], nullptr));
    }
  } else if (value.is(Kind::Str | Kind::Dtype | Kind::Device | Kind::Layout | Kind::MemoryFormat)) {
    inputs[place].exact = value;
    operand.text = to_literal(value).value_or(ir::Literal{}).text;
  } else if (!value.is(Kind::None | Kind::Ellipsis | Kind::Unbound)) {
    operand.opaque = "it takes a value that is neither a tensor nor a number";
  }
  operand.input = place;
  return operand;
}

primitives::Operand InputReader::describe_tensor(int place, const ir::Slot* slot) {
  primitives::Builder& b = tracer_.builder;
  Input& input = inputs[place];
  const c10::TensorImpl& tensor = impl_of(*found[place]);
  if (const char* obstacle = obstacle_in(tensor)) {
    saw_unusable_tensor = true;
    return {.kind = Kind::Tensor, .opaque = obstacle};
  }
  const int rank = static_cast<int>(tensor.dim());
  input.word = add_words(1 + 2 * rank);
  input.length = rank;
  input.keys = tensor.key_set();
  input.dtype = tensor.dtype().toScalarType();
  input.requires_grad = tensor.requires_grad();
  const bool frozen = slot != nullptr && slot->constant;
  if (frozen) {
    input.exact = *found[place];
    input.frozen_data = tensor.data();
  }

  // A parameter keeps its sizes, but a buffer or a cache may well not.
  const bool fixed = fixes_sizes_ || frozen || (slot != nullptr && input.requires_grad);
  const auto argument = [&](int word, int64_t hint) {
    Node* symbol = b.argument(word, Element::Int64, hint);
    if (fixed) return b.integer(b.fix(symbol));
    symbolic_words.push_back(word);
    return symbol;
  };
  primitives::Shape shape;
  for (int d = 0; d < rank; ++d)
    shape.push_back(tracer_.settle(argument(input.word + 1 + d, tensor.size(d))));

  // A stride that makes the tensor dense is said in sizes, so that loops over it can be merged.
  primitives::Order order = primitives::row_major_order(rank);
  std::ranges::sort(order, {}, [&](int d) { return std::tuple(tensor.stride(d), tensor.size(d) != 1, -d); });
  primitives::Nodes strides(rank);
  Node* dense = b.integer(1);
  for (int d : order) {
    Node* stride = argument(input.word + 1 + rank + d, tensor.stride(d));
    if (!stride->is_constant() && stride->hint == 0) stride = b.integer(b.fix(stride));
    if (!stride->is_constant() && stride->hint == dense->hint && b.decide(b.eq(stride, dense)))
      stride = dense;
    strides[d] = stride;
    if (stride->hint != 0 && !shape[d]->equals(1)) dense = b.mul(stride, shape[d]);
  }
  return primitives::Operand::of(tracer_.add_input(
      b.input(input.word, *element_of(input.dtype), shape, strides, frozen), place, input.requires_grad));
}

void InputReader::check_writes() {
  for (const auto& [id, content] : tracer_.state.contents) {
    const primitives::Storage& storage = tracer_.storages[id];
    if (storage.input < 0 || content.value == storage.initial) continue;
    Input& input = inputs[storage.input];
    require(input.frozen_data == nullptr, "it writes to a frozen tensor");
    require(!impl_of(*found[storage.input]).is_inference() || c10::InferenceMode::is_enabled(),
            "it writes to an inference tensor");
    input.written = input.stands_apart = true;
  }
  for (const primitives::Storage& storage : tracer_.storages) {
    if (storage.input < 0) continue;
    inputs[storage.input].differentiated |= storage.differentiated;
    inputs[storage.input].stands_apart |= storage.stands_apart;
  }
  require(!has_overlap(inputs, found), "a tensor that is written overlaps another");
  require(are_plain_leaves(inputs, found), "it differentiates by a tensor that has a history or a hook");
}

}  // namespace rushlight::runtime::jit
