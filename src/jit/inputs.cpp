#include "jit/inputs.h"

#include <ATen/core/Tensor.h>
#include <torch/csrc/autograd/forward_grad.h>
#include <torch/csrc/autograd/variable.h>

namespace rushlight::runtime::jit {
namespace {

using c10::DispatchKey;
using From = lowering::Source::From;

constexpr ir::Type kSequences = Kind::Tuple | Kind::List | Kind::Slice;
constexpr c10::DispatchKeySet kPlainKeys({DispatchKey::CPU, DispatchKey::AutogradCPU,
                                          DispatchKey::ADInplaceOrView, DispatchKey::AutocastCPU});

c10::TensorImpl& impl_of(const Value& value) { return *value.as_tensor().unsafeGetTensorImpl(); }

bool in_forward_mode() { return torch::autograd::ForwardADLevel::try_get_by_idx(0) != nullptr; }

const char* obstacle_in(const c10::TensorImpl& tensor) {
  if (!tensor.is_cpu()) return "a tensor is not on the CPU";
  if (!kPlainKeys.isSupersetOf(tensor.key_set()) || !tensor.has_storage())
    return "a tensor is not a plain dense one";
  if (!element_of(tensor.dtype().toScalarType())) return "its dtype has no machine code";
  if (tensor.dim() > lowering::kHighestRank) return "a tensor has more than 8 dimensions";
  if (tensor.autograd_meta() != nullptr && in_forward_mode()) return "a tensor may have a forward gradient";
  if (tensor.numel() == 0 || tensor.storage().data() == nullptr) return "a tensor is empty";
  return nullptr;
}

int length_of(const Sequence& sequence) {
  return sequence.items.size() > lowering::kLongestSequence ? -1 : static_cast<int>(sequence.items.size());
}

bool has_hooks(const at::Tensor& tensor) {
  const torch::autograd::AutogradMeta* meta = torch::autograd::impl::get_autograd_meta(tensor);
  return meta != nullptr && !meta->hooks_.empty();
}

bool are_plain_leaves(std::span<const Input> inputs, const Found& found) {
  return lowering::are_plain_leaves(
      inputs, [&](size_t i) { return found[i]->as_tensor().is_leaf() && !has_hooks(found[i]->as_tensor()); },
      [&](size_t i) { return found[i]->identity(); });
}

bool gather_tensor(const Input& input, const Value& value, Word* words, bool& has_autograd) {
  c10::TensorImpl& tensor = impl_of(value);
  // It was of no use to kernels, and so must this one be.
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

std::pair<uintptr_t, uintptr_t> extent_of(const c10::TensorImpl& tensor) {
  int64_t count = 1;
  for (int64_t d = 0; d < tensor.dim(); ++d) count += (tensor.size(d) - 1) * tensor.stride(d);
  const auto first = reinterpret_cast<uintptr_t>(tensor.data());
  return {first, first + count * tensor.itemsize()};
}

Word word_of(const Value& number) {
  return number.is(Kind::Float) ? primitives::to_word(number.as_float()) : number.as_int();
}

/// -1 for a slot.
int register_of(const lowering::Source& source, const Code& code) {
  if (source.from == From::Slot) return -1;
  return source.from == From::Value ? code.operand_of(*source.value) : code.register_count + source.index;
}

const Value& value_of(const Input& input, const Frame& frame, const Found& earlier) {
  if (input.in_register >= 0) return frame.registers[input.in_register];
  return input.parent < 0 ? frame.state[input.source.index]
                          : earlier[input.parent]->as_sequence().items[input.place];
}

lowering::TensorForm form_of_tensor(const Value& value) {
  const at::Tensor& tensor = value.as_tensor();
  if (const char* obstacle = obstacle_in(impl_of(value))) return {.obstacle = obstacle};
  lowering::TensorForm form{.element = *element_of(tensor.scalar_type()),
                            .strides = tensor.strides().vec(),
                            .requires_grad = tensor.requires_grad(),
                            .is_inference = tensor.is_inference(),
                            .is_leaf = tensor.is_leaf(),
                            .has_hooks = has_hooks(tensor),
                            .is_shared = tensor.use_count() > 1,
                            .identity = value.identity(),
                            .extent = extent_of(impl_of(value))};
  for (int64_t size : tensor.sizes()) form.sizes.push_back({size});
  return form;
}

}  // namespace

FrameSignature::FrameSignature(const Frame& frame, const Environment& environment) : frame_(frame) {
  modes = environment.modes();
  has_slots = !frame.state.empty();
}

lowering::ValueForm FrameSignature::describe(const lowering::Source& source,
                                             std::span<const int> path) const {
  const Value* value = source.from == From::Slot ? &frame_.state[source.index]
                                                 : &frame_.registers[register_of(source, frame_.code)];
  for (int place : path) value = &value->as_sequence().items[place];
  lowering::ValueForm form{value->kind()};
  if (value->is(Kind::Tensor)) form.tensor = form_of_tensor(*value);
  if (value->is(ir::kReal)) form.number = word_of(*value);
  if (value->is(lowering::kSpelledKinds)) form.text = to_literal(*value).value_or(ir::Literal{}).text;
  if (value->is(kSequences)) {
    form.length = value->as_sequence().items.size();
    form.type = value->as_sequence().type;
  }
  return form;
}

std::vector<Input> inputs_like(std::span<const lowering::Input> lowered, const Frame& frame) {
  std::vector<Input> inputs;
  Found found;
  for (const lowering::Input& described : lowered) {
    Input& input = inputs.emplace_back(
        Input{described, described.parent < 0 ? register_of(described.source, frame.code) : -1});
    const Value& value = *found.emplace_back(&value_of(input, frame, found));
    if (input.frozen || value.is(lowering::kSpelledKinds)) input.exact = value;
    if (input.is_usable_tensor()) {
      const c10::TensorImpl& tensor = impl_of(value);
      input.keys = tensor.key_set();
      input.dtype = tensor.dtype().toScalarType();
      input.requires_grad = tensor.requires_grad();
      if (input.frozen) input.frozen_data = tensor.data();
    } else if (value.is(kSequences)) {
      input.type = value.as_sequence().type.get();
      // Holding the class keeps its address from being reused.
      input.exact = Value::of_tuple({}, value.as_sequence().type);
    }
  }
  return inputs;
}

bool gather(std::span<const Input> inputs, const Frame& frame, Found& found, Word* words) {
  found.clear();
  bool has_autograd = false;
  for (const Input& input : inputs) {
    if (input.source.from == From::Slot && frame.state.empty()) return false;
    const Value& value = value_of(input, frame, found);
    found.push_back(&value);
    if (value.kind() != input.kind) return false;
    if (input.kind == Kind::Tensor) {
      if (!gather_tensor(input, value, words, has_autograd)) return false;
    } else if (input.word >= 0) {
      words[input.word] = word_of(value);
    } else if (value.is(kSequences)) {
      if (length_of(value.as_sequence()) != input.length || value.as_sequence().type.get() != input.type)
        return false;
    } else if (input.exact.kind() == input.kind && !value.same_as(input.exact)) {
      // `exact` is None where any value of the kind will do.
      return false;
    }
  }
  return !has_autograd || (!in_forward_mode() && are_plain_leaves(inputs, found));
}

bool has_overlap(std::span<const Input> inputs, const Found& found) {
  return lowering::any_overlap(inputs, [&](size_t i) { return extent_of(impl_of(*found[i])); });
}

}  // namespace rushlight::runtime::jit
