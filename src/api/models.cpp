// What acts on a model whole: loading, saving, copying and moving it.

#include <ATen/core/grad_mode.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <istream>
#include <ostream>
#include <sstream>
#include <unordered_map>
#include <unordered_set>

#include "api/shared.h"
#include "archive/archive.h"
#include "archive/tensors.h"
#include "freezing/freeze.h"
#include "interpreter/overrides.h"
#include "values/libraries.h"

namespace rushlight {
namespace {

using archive::Model;
using runtime::Value;

Model with_extra_files(Model model, const ExtraFilesMap& extra_files) {
  for (const auto& [name, content] : extra_files) model.extra_files[name] = content;
  return model;
}

Module hand_over(Model model, ExtraFilesMap& extra_files) {
  const bool wants_all = extra_files.empty();
  for (const auto& [name, content] : model.extra_files) {
    if (wants_all || extra_files.contains(name)) extra_files[name] = content;
  }
  return ModuleAccess::wrap(std::move(model));
}

/// Machine code may have built on the old program's constants.
void renew_program(Model& model) {
  auto program = std::make_shared<runtime::Program>(model.program->source().clone());
  program->overrides().copy_from(model.program->overrides());
  model.program = std::move(program);
}

/// The state of a module and of those under it. The root also has what no attribute names.
struct Belongings {
  Belongings(const Model& model, const std::vector<Value>& state, size_t root) {
    const std::vector<ir::Slot>& slots = model.program->source().slots;
    for (size_t index = 0; root == 0 && index < state.size(); ++index) {
      all.push_back(state[index]);
      if (index < slots.size() && slots[index].constant &&
          !slots[index].name.ends_with(freezing::kKeepsDtype))
        weights.insert(state[index].identity());
    }
    for (const auto& [prefix, module] : archive::module_prefixes(model, root)) {
      for (const archive::Attribute& attribute : model.modules[module].attributes) {
        all.push_back(state[attribute.value]);
        if (attribute.role < archive::Attribute::Role::Plain) weights.insert(all.back().identity());
      }
    }
  }

  std::vector<Value> all;
  std::unordered_set<const void*> weights;
};

struct Move {
  at::Tensor from;
  at::Tensor to;
  at::Tensor gradient;
};

std::vector<Move> plan_moves(const Belongings& belongings, std::optional<c10::Device> device,
                             std::optional<c10::ScalarType> dtype) {
  const auto is_elsewhere = [&](const at::Tensor& tensor) {
    return device && (tensor.device().type() != device->type() ||
                      (device->has_index() && tensor.device().index() != device->index()));
  };
  std::vector<Move> moves;
  std::vector<Value> leaving;
  archive::map_tensors(belongings.all, [&](const at::Tensor& tensor) {
    moves.push_back({tensor, tensor});
    if (is_elsewhere(tensor)) leaving.push_back(Value::of_tensor(tensor));
    return tensor;
  });
  const std::vector<Value> arrived = archive::deep_copy(leaving, device);
  auto next = arrived.begin();
  for (auto& [from, to, gradient] : moves) {
    if (is_elsewhere(from)) to = (next++)->as_tensor();
    if (dtype && (from.is_floating_point() || from.is_complex()) &&
        belongings.weights.contains(from.unsafeGetTensorImpl()))
      to = to.to(*dtype);
    if (from.is_leaf() && from.grad().defined()) gradient = from.grad().to(to.options());
  }
  std::erase_if(moves, [](const Move& move) { return move.to.is_same(move.from); });
  return moves;
}

void move_state(Model& model, size_t root, std::optional<c10::Device> device,
                std::optional<c10::ScalarType> dtype) {
  if (dtype && !c10::isFloatingType(*dtype) && !c10::isComplexType(*dtype))
    throw std::invalid_argument(c10::str("a module takes a floating or complex dtype, not ", *dtype));
  if (device) runtime::load_backend(device->type());
  const c10::InferenceMode ordinary_tensors(false);
  const at::NoGradGuard no_history;
  const std::vector<Value> state = readable_state(model);
  const std::vector<Move> moves = plan_moves(Belongings(model, state, root), device, dtype);
  if (moves.empty()) return;

  std::unordered_map<const void*, at::Tensor> replacements;
  for (const auto& [from, to, gradient] : moves) {
    // Only a parameter keeps its identity: another tensor may be the host's own, or a frozen twin's.
    const bool trains = from.requires_grad() && from.is_leaf();
    const bool in_place =
        trains && from.unsafeGetTensorImpl()->has_compatible_shallow_copy_type(to.key_set());
    if (in_place) from.set_data(to);
    const at::Tensor now = in_place ? from : to.detach().set_requires_grad(trains);
    now.mutable_grad() = gradient;
    replacements[from.unsafeGetTensorImpl()] = now;
  }
  model.state = archive::map_tensors(state, [&](const at::Tensor& tensor) {
    const auto found = replacements.find(tensor.unsafeGetTensorImpl());
    return found != replacements.end() ? found->second : tensor;
  });
  if (std::ranges::any_of(model.program->source().slots, &ir::Slot::constant)) renew_program(model);
}

}  // namespace

void Module::to(c10::Device device, c10::ScalarType dtype, bool /*non_blocking*/) {
  move_state(shared().model, index_, device, dtype);
}

void Module::to(c10::Device device, bool /*non_blocking*/) {
  move_state(shared().model, index_, device, std::nullopt);
}

void Module::to(c10::ScalarType dtype, bool /*non_blocking*/) {
  move_state(shared().model, index_, std::nullopt, dtype);
}

Module Module::clone() const {
  const std::scoped_lock lock(shared().turn);
  Model copy = shared().model;
  copy.state = archive::deep_copy(readable_state(copy));
  renew_program(copy);
  adopt_weights(copy);
  return {std::make_shared<Shared>(std::move(copy)), index_};
}

Module Module::freeze(const std::vector<std::string>& preserved_attrs) const {
  const std::scoped_lock lock(shared().turn);
  return ModuleAccess::wrap(freezing::freeze(shared().model, preserved_attrs));
}

void Module::save(const std::string& path, const ExtraFilesMap& extra_files) const {
  const std::scoped_lock lock(shared().turn);
  archive::save(with_extra_files(shared().model, extra_files), path);
}

void Module::save(std::ostream& stream, const ExtraFilesMap& extra_files) const {
  const std::scoped_lock lock(shared().turn);
  archive::write(with_extra_files(shared().model, extra_files), [&](std::string_view bytes) {
    if (!stream.write(bytes.data(), std::ssize(bytes)))
      throw std::ios_base::failure("cannot write the model to the stream");
  });
  if (!stream.flush()) throw std::ios_base::failure("cannot write the model to the stream");
}

Module load(const std::string& path, std::optional<c10::Device> device) {
  return ModuleAccess::wrap(archive::load(path, device));
}

Module load(std::istream& stream, std::optional<c10::Device> device) {
  ExtraFilesMap ignored;
  return load(stream, device, ignored);
}

Module load(const void* data, size_t size, std::optional<c10::Device> device) {
  ExtraFilesMap ignored;
  return load(data, size, device, ignored);
}

Module load(const std::string& path, std::optional<c10::Device> device, ExtraFilesMap& extra_files) {
  return hand_over(archive::load(path, device), extra_files);
}

Module load(std::istream& stream, std::optional<c10::Device> device, ExtraFilesMap& extra_files) {
  if (!stream) throw std::ios_base::failure("cannot read the model from the stream");
  std::ostringstream bytes;
  bytes << stream.rdbuf();
  return load(bytes.view().data(), bytes.view().size(), device, extra_files);
}

Module load(const void* data, size_t size, std::optional<c10::Device> device, ExtraFilesMap& extra_files) {
  if (data == nullptr && size > 0) throw std::invalid_argument("cannot load a model from a null pointer");
  return hand_over(archive::read({static_cast<const char*>(data), size}, device), extra_files);
}

Module load_mapped(const std::string& path, std::optional<c10::Device> device) {
  return ModuleAccess::wrap(archive::load_mapped(path, device));
}

Module load_mapped(const std::string& path, std::optional<c10::Device> device, ExtraFilesMap& extra_files) {
  return hand_over(archive::load_mapped(path, device), extra_files);
}

void load_library(const std::string& path) { runtime::load_library(path); }

}  // namespace rushlight
