#include "jit/inputs.h"

#include <ATen/core/Tensor.h>
#include <torch/csrc/autograd/forward_grad.h>
#include <torch/csrc/autograd/variable.h>

#include "jit/compiler.h"
#include "jit/generator.h"
#include "jit/gpu/platform.h"

namespace rushlight::runtime::jit {
namespace {

using c10::DispatchKey;
using From = lowering::Source::From;

constexpr ir::Type kSequences = Kind::Tuple | Kind::List | Kind::Slice;
/// A GPU's schedule is for the sizes that it has seen, so a size that is this many times larger gets another.
constexpr int64_t kMostGrowth = 8;

bool is_plain(const c10::TensorImpl& tensor) {
  const c10::BackendComponent backend = tensor.key_set().highestBackendKey();
  const c10::DispatchKeySet plain = c10::DispatchKeySet(DispatchKey::Dense) | c10::DispatchKeySet(backend) |
                                    c10::getAutogradRelatedKeySetFromBackend(backend) |
                                    c10::getAutocastRelatedKeySetFromBackend(backend);
  return plain.isSupersetOf(tensor.key_set());
}

c10::TensorImpl& impl_of(const Value& value) { return *value.as_unread_tensor().unsafeGetTensorImpl(); }

bool in_forward_mode() { return torch::autograd::ForwardADLevel::try_get_by_idx(0) != nullptr; }

/// Whether its elements may be elsewhere than in its storage.
bool is_away(c10::TensorImpl& tensor) { return Weight::of(tensor) != nullptr || room_of(tensor) != nullptr; }

/// For a region on this device.
const char* obstacle_in(c10::TensorImpl& tensor, c10::Device device) {
  if (device.is_cpu() && !tensor.is_cpu()) return "a tensor is not on the CPU";
  if (!device.is_cpu() && tensor.is_cpu()) return "a tensor is on the CPU, and the others are on a GPU";
  if (!device.is_cpu() && tensor.device() != device) return "a tensor is not on the same GPU as the others";
  if (!is_plain(tensor) || !tensor.has_storage()) return "a tensor is not a plain dense one";
  if (!element_of(tensor.dtype().toScalarType())) return "its dtype has no machine code";
  if (tensor.dim() > lowering::kHighestRank) return "a tensor has more than 8 dimensions";
  if (tensor.autograd_meta() != nullptr && in_forward_mode()) return "a tensor may have a forward gradient";
  if (tensor.numel() == 0 || (!is_away(tensor) && tensor.storage().data() == nullptr))
    return "a tensor is empty";
  return nullptr;
}

int length_of(const Sequence& sequence) {
  return sequence.items.size() > lowering::kLongestSequence ? -1 : static_cast<int>(sequence.items.size());
}

/// Empty unless a region may look into the dict.
std::optional<std::vector<Value>> keys_of(const Value& value) {
  if (!value.is(Kind::Dict)) return std::nullopt;
  const Dict& dict = value.as_dict();
  if (dict.type != nullptr || dict.size() > lowering::kLargestDict) return std::nullopt;
  std::vector<Value> keys = dict.keys();
  if (!std::ranges::all_of(keys, [](const Value& key) { return key.is(Kind::Str); })) return std::nullopt;
  return keys;
}

bool has_keys(const Value& dict, const Value& wanted) {
  const std::optional<std::vector<Value>> keys = keys_of(dict);
  return keys && std::ranges::equal(*keys, wanted.as_sequence().items, {}, &Value::as_str, &Value::as_str);
}

const Value& item_of(const Value& container, int place) {
  if (!container.is(Kind::Dict)) return container.as_sequence().items[place];
  return *container.as_dict().find(container.as_dict().keys()[place]);
}

/// Whether a dict that the region changes is also another that it looks into.
bool shares_changed_dict(std::span<const Input> inputs, const Found& found) {
  const auto is_open = [&](size_t i) { return inputs[i].kind == Kind::Dict && inputs[i].length >= 0; };
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (size_t j = 0; is_open(i) && inputs[i].is_changed && j < inputs.size(); ++j) {
      if (j != i && is_open(j) && &found[i]->as_dict() == &found[j]->as_dict()) return true;
    }
  }
  return false;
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

void put_layout(const Input& input, const c10::TensorImpl& tensor, const void* data, Word* words) {
  Word* next = words + input.word;
  *next++ = reinterpret_cast<Word>(data);
  for (int64_t size : tensor.sizes()) *next++ = size;
  for (int64_t stride : tensor.strides()) *next++ = stride;
  if (input.room_word >= 0) words[input.room_word] = tensor.size(input.room_axis);
}

/// For the last of `found`.
bool gather_grown(const Input& input, RoomRef room, Found& found, Word* words) {
  using Access = lowering::Input::Access;
  const at::Tensor& tensor = found.back()->as_unread_tensor();
  put_layout(input, *tensor.unsafeGetTensorImpl(), room->data(), words);
  if (input.access == Access::None) return true;
  const bool can_read = input.is_narrowed || room->dtype == tensor.scalar_type();
  if (can_read && input.access == Access::WithRoom && input.room_axis == room->axis) {
    words[input.room_word] = room->capacity;
  } else if (!can_read || input.access != Access::RowMajor) {
    found.unfilled.push_back(found.size() - 1);
    return input.memory == nullptr && !input.frozen;
  } else if (Lines(tensor.sizes(), room->axis).count > 1) {
    return false;
  }
  found.rooms.resize(found.size());
  found.rooms.back() = std::move(room);
  return true;
}

/// For the last of `found`.
bool gather_tensor(const Input& input, Found& found, Word* words, bool& has_autograd) {
  const Value& value = *found.back();
  c10::TensorImpl& tensor = impl_of(value);
  // It was of no use to kernels, and so must this one be.
  if (input.word < 0) return obstacle_in(tensor, input.device) != nullptr;
  if (tensor.key_set() != input.keys || tensor.dtype() != input.dtype || tensor.dim() != input.length ||
      !tensor.has_storage() || (!input.device.is_cpu() && tensor.device() != input.device))
    return false;
  if (tensor.autograd_meta() != nullptr) has_autograd = true;
  if ((tensor.autograd_meta() != nullptr && tensor.requires_grad()) != input.requires_grad) return false;
  if (RoomRef room = value.was_grown() ? room_of(tensor) : nullptr)
    return gather_grown(input, std::move(room), found, words);
  Weight* weight = Weight::of(tensor);
  // Another program has taken it for one of its own.
  if (weight != nullptr && !input.frozen) std::exchange(weight, nullptr)->keep();
  const void* data = weight != nullptr                    ? nullptr
                     : input.written                      ? tensor.mutable_data()
                     : tensor.storage().data() != nullptr ? tensor.data()
                                                          : nullptr;
  if (input.frozen
          ? data != input.frozen_data || !tensor.storage().is_alias_of(impl_of(input.exact).storage())
          : data == nullptr)
    return false;
  if (input.memory != nullptr && !input.frozen && !has_memory(value, *input.memory)) return false;
  // The address of a Weight comes from the kernel's job.
  put_layout(input, tensor, data, words);
  return true;
}

std::pair<uintptr_t, uintptr_t> extent_of(c10::TensorImpl& tensor) {
  // Nothing else shares its memory, which may be away.
  if (is_away(tensor)) {
    const auto own = reinterpret_cast<uintptr_t>(&tensor);
    return {own, own + 1};
  }
  int64_t count = 1;
  for (int64_t d = 0; d < tensor.dim(); ++d) count += (tensor.size(d) - 1) * tensor.stride(d);
  const auto first = reinterpret_cast<uintptr_t>(tensor.data());
  return {first, first + count * tensor.itemsize()};
}

Word word_of(const Value& number) {
  return number.is(Kind::Float) ? primitives::to_word(number.as_float()) : number.as_int();
}

bool takes_gradients(const ir::Function& function) {
  bool found = false;
  ir::walk(*function.body, [&](const ir::Node& node) {
    found |= node.op == ir::Op::Builtin && node.get("name").text == "autograd.grad";
  });
  return found;
}

/// -1 for a slot, and for the generator.
int register_of(const lowering::Source& source, const Code& code) {
  if (source.from == From::Slot || source.from == From::Generator) return -1;
  return source.from == From::Value ? code.operand_of(*source.value) : code.register_count + source.index;
}

const Value& value_of(const Input& input, std::span<const Input> inputs, const Frame& frame,
                      const Found& earlier) {
  if (input.in_register >= 0) return frame.registers[input.in_register];
  if (input.source.from == From::Generator) return generator_copy();
  if (input.parent < 0) return frame.state[input.source.index];
  const Value& parent = *earlier[input.parent];
  return parent.is(Kind::Dict)
             ? *parent.as_dict().find(inputs[input.parent].exact.as_sequence().items[input.place])
             : parent.as_sequence().items[input.place];
}

lowering::TensorForm form_of_tensor(const Value& value, const RegionDevice& where) {
  const at::Tensor& tensor = value.as_unread_tensor();
  if (!where.fuses_on_gpus && gpu::is_gpu(tensor.device().type()))
    return {.obstacle = "a tensor is on a GPU, where nothing is fused unless RUSHLIGHT_GPU=fuse is set"};
  if (const char* obstacle = obstacle_in(impl_of(value), where.device)) return {.obstacle = obstacle};
  lowering::TensorForm form{.element = *element_of(tensor.scalar_type()),
                            .strides = tensor.strides().vec(),
                            .requires_grad = tensor.requires_grad(),
                            .is_inference = tensor.is_inference(),
                            .is_leaf = tensor.is_leaf(),
                            .has_hooks = has_hooks(tensor),
                            .is_shared = tensor.use_count() > 1,
                            .identity = value.identity(),
                            .extent = extent_of(impl_of(value))};
  if (const RoomRef room = room_of(impl_of(value)); room != nullptr && room->dtype == tensor.scalar_type())
    form.room_axis = room->axis;
  for (int64_t size : tensor.sizes()) {
    form.sizes.push_back({size});
    // An expanded tensor may have any size.
    if (!tensor.is_cpu()) form.sizes.back().bound = std::min(size, INT64_MAX / kMostGrowth) * kMostGrowth;
  }
  return form;
}

lowering::ValueForm form_of(const Value& value, const RegionDevice& where) {
  lowering::ValueForm form{value.kind()};
  if (value.is(Kind::Tensor)) form.tensor = form_of_tensor(value, where);
  if (value.is(ir::kReal)) form.number = word_of(value);
  if (value.is(lowering::kSpelledKinds)) form.text = to_literal(value).value_or(ir::Literal{}).text;
  if (value.is(kSequences)) {
    form.length = value.as_sequence().items.size();
    form.type = value.as_sequence().type;
  }
  if (value.is(Kind::Dict)) {
    form.length = value.as_dict().size();
    form.type = value.as_dict().type;
    for (const Value& key : keys_of(value).value_or(std::vector<Value>()))
      form.keys.push_back({.kind = Kind::Str, .text = key.as_str()});
  }
  return form;
}

std::vector<int64_t> layout_of(const c10::TensorImpl& tensor) {
  std::vector<int64_t> layout = tensor.sizes().vec();
  layout.insert(layout.end(), tensor.strides().begin(), tensor.strides().end());
  return layout;
}

Likeness likeness_of(const Value& value, bool is_frozen, c10::Device device) {
  Likeness likeness{.device = device};
  if (value.is(lowering::kSpelledKinds)) likeness.exact = value;
  if (value.is(Kind::Tensor) && obstacle_in(impl_of(value), device) == nullptr) {
    c10::TensorImpl& tensor = impl_of(value);
    likeness = {.device = device,
                .keys = tensor.key_set(),
                .dtype = tensor.dtype().toScalarType(),
                .requires_grad = tensor.requires_grad(),
                .layout = layout_of(tensor)};
    if (is_frozen) likeness.exact = value;
    if (is_frozen && Weight::of(tensor) == nullptr) likeness.frozen_data = value.as_tensor().const_data_ptr();
  } else if (value.is(kSequences)) {
    likeness.type = value.as_sequence().type.get();
    // Holding the class keeps its address from being reused.
    likeness.exact = Value::of_tuple({}, value.as_sequence().type);
  } else if (std::optional<std::vector<Value>> keys = keys_of(value)) {
    likeness.exact = Value::of_tuple(*std::move(keys));
  }
  return likeness;
}

}  // namespace

FrozenInput Input::frozen_memory() const {
  c10::TensorImpl& tensor = impl_of(exact);
  FrozenInput memory{.word = word,
                     .offset = tensor.storage_offset() * static_cast<int64_t>(tensor.itemsize()),
                     .identity = tensor.storage().unsafeGetStorageImpl()};
  if (Weight* weight = Weight::of(tensor)) {
    memory.weight = c10::intrusive_ptr<Weight>::reclaim_copy(weight);
  } else {
    memory.storage = tensor.storage();
  }
  return memory;
}

FrameSignature::FrameSignature(const Frame& frame, const Environment& environment, const RegionDevice& device,
                               SlotChanges changes)
    : code_(frame.code), frame_(&frame), device_(device), changes_(std::move(changes)) {
  modes = environment.modes(device.device, device.is_current);
  const std::string& missing =
      modes.is_gpu ? gpu::Platform::of(device.device.type()).missing : missing_compiler();
  if (!missing.empty()) modes.obstacle = missing.c_str();
  has_slots = !frame.state.empty();
}

FrameSignature::Place FrameSignature::place_of(const lowering::Source& source,
                                               std::span<const int> path) const {
  Place place = {source.from == From::Slot ? ~source.index : register_of(source, code_)};
  place.insert(place.end(), path.begin(), path.end());
  return place;
}

const Value& FrameSignature::value_at(const Place& place) const {
  const Value* value = place[0] < 0 ? &frame_->state[~place[0]] : &frame_->registers[place[0]];
  for (int item : std::span(place).subspan(1)) value = &item_of(*value, item);
  return *value;
}

lowering::ValueForm FrameSignature::describe(const lowering::Source& source,
                                             std::span<const int> path) const {
  if (source.from == From::Generator) {
    primitives::require(!is_generator_contended(), "several threads draw random numbers at once");
    return form_of(generator_copy(), device_);
  }
  const Place place = place_of(source, path);
  if (frame_ != nullptr) return form_of(value_at(place), device_);
  const auto found = snapshot_.find(place);
  primitives::require(found != snapshot_.end(), "its sequences hold too many values to unroll");
  return found->second.first;
}

std::shared_ptr<const std::string> FrameSignature::memory_of(const lowering::Source& source, int slot) const {
  // To read a GPU's memory would be to wait for it.
  if (modes.is_gpu || changes_.rewritten.contains(slot)) return nullptr;
  const Place place = place_of(source, {});
  if (frame_ != nullptr) return copy_memory(value_at(place));
  if (const Value& frozen = snapshot_.at(place).second.exact; frozen.is(Kind::Tensor))
    return copy_memory(frozen);
  const auto found = memories_.find(slot);
  return found != memories_.end() ? found->second : nullptr;
}

std::vector<Input> FrameSignature::inputs_like(std::span<const lowering::Input> lowered) const {
  std::vector<Input> inputs;
  std::vector<Place> places;
  for (const lowering::Input& input : lowered) {
    if (input.source.from == From::Generator) {
      inputs.push_back({input, likeness_of(generator_copy(), false, device_.device)});
      places.emplace_back();
      continue;
    }
    const bool is_item = input.parent >= 0;
    Place place = is_item ? places[input.parent] : place_of(input.source, {});
    if (is_item) place.push_back(input.place);
    inputs.push_back({input,
                      frame_ != nullptr ? likeness_of(value_at(place), input.frozen, device_.device)
                                        : snapshot_.at(place).second,
                      is_item ? -1 : register_of(input.source, code_)});
    places.push_back(std::move(place));
  }
  return inputs;
}

void FrameSignature::remember(Place& place, const Value& value, bool is_frozen) {
  constexpr size_t kMostValues = 1 << 16;
  snapshot_.try_emplace(place, form_of(value, device_), likeness_of(value, is_frozen, device_.device));
  if (place.size() > lowering::kDeepestSequence || snapshot_.size() > kMostValues) return;
  const int length = value.is(kSequences) ? length_of(value.as_sequence())
                     : keys_of(value)     ? static_cast<int>(value.as_dict().size())
                                          : 0;
  for (place.push_back(0); place.back() < length; ++place.back())
    remember(place, item_of(value, place.back()), false);
  place.pop_back();
}

void FrameSignature::take_snapshot(const ir::Module& module) {
  for (Place place = {0}; place[0] < std::ssize(code_.function->body->parameters); ++place[0])
    remember(place, value_at(place), false);
  for (int slot = 0; slot < std::ssize(frame_->state); ++slot) {
    Place place = {~slot};
    remember(place, value_at(place), module.slots[slot].constant);
    const lowering::ValueForm& form = snapshot_.at(place).first;
    if (form.kind == Kind::Tensor && !modes.is_gpu && form.tensor.obstacle == nullptr &&
        !form.tensor.requires_grad && !module.slots[slot].constant && !changes_.rewritten.contains(slot))
      memories_[slot] = copy_memory(value_at(place));
  }
  frame_ = nullptr;
  // The interpreter is about to start autograd's engine for such a function in any case.
  if (takes_gradients(*code_.function) && modes.obstacle == nullptr && modes.may_record) {
    modes.clamp_slope_at_bound(false);
  } else {
    modes.clamp_slope_at_bound = [](bool) -> double { throw NeedsCaller(); };
  }
}

bool gather(std::span<const Input> inputs, const Frame& frame, Found& found, Word* words) {
  found.clear();
  bool has_autograd = false;
  bool changes_dict = false;
  for (const Input& input : inputs) {
    if (input.source.from == From::Slot && frame.state.empty()) return false;
    const Value& value = value_of(input, inputs, frame, found);
    found.push_back(&value);
    if (value.kind() != input.kind) return false;
    if (input.kind == Kind::Tensor) {
      if (!gather_tensor(input, found, words, has_autograd)) return false;
      has_autograd |= input.differentiated;
    } else if (input.kind == Kind::Dict) {
      if (input.length >= 0 && !has_keys(value, input.exact)) return false;
      changes_dict |= input.is_changed;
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
  if (changes_dict && shares_changed_dict(inputs, found)) return false;
  return !has_autograd || (!in_forward_mode() && are_plain_leaves(inputs, found));
}

void fill_grown(std::span<const Input> inputs, const Found& found, Word* words) {
  for (const size_t place : found.unfilled)
    words[inputs[place].word] = reinterpret_cast<Word>(found[place]->as_tensor().mutable_data_ptr());
}

void note_changes(std::span<const Input> inputs, const Frame& frame, SlotChanges& changes) {
  for (const Input& input : inputs) {
    if (input.slot < 0 || !input.is_usable_tensor() || input.frozen ||
        (input.in_register < 0 && frame.state.empty()))
      continue;
    const Value& value = value_of(input, inputs, frame, {});
    if (!value.is(Kind::Tensor) || obstacle_in(impl_of(value), input.device) != nullptr ||
        impl_of(value).dtype() != input.dtype)
      continue;
    if (layout_of(impl_of(value)) != input.layout) changes.resized.insert(input.slot);
    if (input.memory != nullptr && !has_memory(value, *input.memory)) changes.rewritten.insert(input.slot);
  }
}

bool has_overlap(std::span<const Input> inputs, const Found& found) {
  return lowering::any_overlap(inputs, [&](size_t i) { return extent_of(impl_of(*found[i])); });
}

}  // namespace rushlight::runtime::jit
