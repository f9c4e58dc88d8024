#include "freezing/freeze.h"

#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <unordered_set>

#include "archive/tensors.h"
#include "freezing/exposure.h"
#include "freezing/fold_batch_norm.h"
#include "freezing/fold_tensors.h"
#include "interpreter/evaluate.h"
#include "interpreter/overrides.h"
#include "ir/verifier.h"
#include "passes/pipeline.h"

namespace rushlight::freezing {
namespace {

using archive::Attribute;
using archive::Model;
using ir::Kind;
using ir::Op;
using runtime::Value;

void require_eval_mode(const Model& model, const std::string& verb) {
  const Attribute* training = model.modules.front().find("training");
  if (training != nullptr && model.state[training->value].is(Kind::Bool) &&
      model.state[training->value].as_bool()) {
    throw std::runtime_error("cannot " + verb + " a module in training mode; call eval() first");
  }
}

/// Marks the state that a dotted name covers, and says whether the name exists.
bool mark_preserved(const Model& model, size_t module, std::string_view name, std::vector<bool>& preserved) {
  if (const Attribute* attribute = model.modules[module].find(name)) {
    if (attribute->role == Attribute::Role::Folded) {
      throw std::invalid_argument(
          "cannot preserve '" + attribute->name +
          "': its value is already fixed into the code. Mark it with rushlight.Attribute before compiling");
    }
    preserved[attribute->value] = true;
    return true;
  }
  const size_t dot = name.find('.');
  for (const auto& [child_name, child] : model.modules[module].children) {
    if (child_name != name.substr(0, dot)) continue;
    if (dot != std::string_view::npos) return mark_preserved(model, child, name.substr(dot + 1), preserved);
    for (const auto& [prefix, index] : archive::module_prefixes(model, child)) {
      for (const Attribute& attribute : model.modules[index].attributes) preserved[attribute.value] = true;
    }
    return true;
  }
  return false;
}

const void* memory_of(const at::Tensor& tensor) {
  return tensor.has_storage() ? static_cast<const void*>(tensor.storage().unsafeGetStorageImpl())
                              : tensor.unsafeGetTensorImpl();
}

/// Whether it goes backwards through a graph that only its parameters can have begun, or whose parts it
/// watches.
bool differentiates_by_parameters(const ir::Module& module) {
  bool goes_backwards = false;
  bool makes_leaf = false;
  bool watches = false;
  for_each_node(module, [&](const ir::Node& node) {
    const ir::Literal* attribute = node.find("name");
    const std::string_view name = attribute != nullptr ? std::string_view(attribute->text) : node.kind();
    goes_backwards |= name == "autograd.grad" || name == "autograd.backward";
    watches |= name == "autograd.register_hook" || name == "aten::retain_grad";
    makes_leaf |= name == "aten::requires_grad_" || name == "autograd.fork" || name == "func.wrap" ||
                  (node.op == Op::SetAttr && name == "requires_grad") ||
                  std::ranges::count(ir::names_in(node, "keywords"), "requires_grad") > 0;
  });
  return goes_backwards && (!makes_leaf || watches);
}

struct Options {
  /// The tensors that require grad stay variables.
  bool keeps_graph = false;
  bool is_for_quantizing = false;
};

class Freezer {
 public:
  Freezer(const Model& model, std::span<const std::string> preserved, Options options)
      : model_(model),
        options_(options),
        original_slots_(model.program->source().slots.size()),
        preserved_(model.state.size()) {
    for (const std::string& name : preserved) {
      if (!mark_preserved(model, 0, name, preserved_) &&
          model.program->source().find_method(name) == nullptr) {
        throw std::invalid_argument("cannot preserve '" + name +
                                    "': the module has no such attribute, submodule or method");
      }
    }
    state_ = archive::deep_copy(archive::readable_state(model));
    snapshot_ = {model.program->source().clone(),
                 {state_.begin(), state_.begin() + static_cast<ptrdiff_t>(original_slots_)}};
  }

  Model run() {
    ir::Module& module = *snapshot_.module;
    // The methods of submodules would keep weights that the root's methods have folded away.
    std::erase_if(module.methods,
                  [](const ir::Method& method) { return method.name.find('.') != std::string::npos; });
    passes::optimize(module);
    if (options_.is_for_quantizing) preserve_again();
    // Once `training` is known, the stores that it guarded are gone, and more slots can be fixed.
    while (fix_scalars()) passes::optimize(module);
    fix_tensors();
    fold_tensors(snapshot_, /*ignores_autocast=*/options_.is_for_quantizing);
    passes::tidy(module);
    // Batch norm folds only into weights that are constants by then.
    fold_batch_norm(snapshot_, /*may_duplicate=*/!options_.is_for_quantizing);
    passes::tidy(module);
    return assemble();
  }

 private:
  std::vector<bool> slots_where(Op op) const {
    std::vector<bool> found(snapshot_.slots.size());
    for_each_node(*snapshot_.module, [&](const ir::Node& node) {
      if (node.op == op) found[node.get("slot").integer] = true;
    });
    return found;
  }

  std::vector<bool> exposed_slots(bool gathers_copy) const {
    std::vector<bool> found(state_.size());
    const auto exposed = find_exposed(*snapshot_.module, gathers_copy);
    for_each_node(*snapshot_.module, [&](const ir::Node& node) {
      if (node.op == Op::Load && exposed.contains(node.output())) found[node.get("slot").integer] = true;
    });
    return found;
  }

  /// In a module that is frozen already, what is still state though the code could not change it was
  /// preserved.
  void preserve_again() {
    // A converted module may have constants without being frozen, but only freezing folds this.
    const Attribute* training = model_.modules.front().find("training");
    if (training == nullptr || training->role != Attribute::Role::Folded ||
        std::ranges::none_of(snapshot_.module->slots, &ir::Slot::constant))
      return;
    const std::vector<bool> exposed = exposed_slots(/*gathers_copy=*/false);
    for (const archive::Submodule& submodule : model_.modules) {
      for (const Attribute& attribute : submodule.attributes)
        preserved_[attribute.value] = attribute.role != Attribute::Role::Folded && !exposed[attribute.value];
    }
  }

  bool fix_scalars() {
    const std::vector<bool> stored = slots_where(Op::Store);
    bool changed = false;
    for_each_node(*snapshot_.module, [&](ir::Node& node) {
      if (node.op != Op::Load) return;
      const int64_t slot = node.get("slot").integer;
      const std::optional<ir::Literal> literal = runtime::to_literal(state_[slot]);
      if (stored[slot] || preserved_[slot] || !literal) return;
      node.op = Op::Constant;
      node.attributes = {{"value", *literal}};
      node.effects = ir::kPure;
      node.output()->type = literal->kind;
      changed = true;
    });
    return changed;
  }

  /// Those whose role is `last` or an earlier one.
  std::unordered_set<const void*> registered_tensors(Attribute::Role last) const {
    std::unordered_set<const void*> found;
    for (const archive::Submodule& submodule : model_.modules) {
      for (const Attribute& attribute : submodule.attributes) {
        if (attribute.role <= last) found.insert(state_[attribute.value].identity());
      }
    }
    return found;
  }

  /// A recurrent layer reaches its parameters through a list, so their slots do not have their names.
  std::string attribute_name(size_t slot) const {
    const std::string& own = snapshot_.module->slots[slot].name;
    if (own.find(' ') == std::string::npos) return own;
    for (const auto& [prefix, index] : archive::module_prefixes(model_)) {
      for (const Attribute& attribute : model_.modules[index].attributes) {
        if (state_[attribute.value].same_as(state_[slot])) return prefix + attribute.name;
      }
    }
    return own;
  }

  void fix_tensors() {
    std::vector<bool> variable = slots_where(Op::Store);
    variable.resize(state_.size());
    const std::vector<bool> exposed = exposed_slots(/*gathers_copy=*/false);
    const std::vector<bool> exposed_as_parameter =
        options_.is_for_quantizing ? exposed_slots(/*gathers_copy=*/true) : exposed;
    const std::unordered_set<const void*> parameters = registered_tensors(Attribute::Role::Parameter);
    for (size_t slot = 0; slot < original_slots_; ++slot) {
      if ((parameters.contains(state_[slot].identity()) ? exposed_as_parameter : exposed)[slot])
        variable[slot] = true;
    }
    std::vector<Value> changing;
    for (size_t index = 0; index < state_.size(); ++index) {
      const bool is_leaf =
          options_.keeps_graph && state_[index].is(Kind::Tensor) && state_[index].as_tensor().requires_grad();
      if (variable[index] || preserved_[index] || is_leaf) changing.push_back(state_[index]);
    }
    std::unordered_set<const void*> changing_memory;
    archive::map_tensors(changing, [&](const at::Tensor& tensor) {
      changing_memory.insert(memory_of(tensor));
      return tensor;
    });
    // A function has no weights of its own, so casting it means casting all that it uses.
    const bool is_module = model_.modules.front().find("training") != nullptr;
    const std::unordered_set<const void*> weights = registered_tensors(Attribute::Role::TransientBuffer);
    for (size_t slot = 0; slot < original_slots_; ++slot) {
      if (!state_[slot].is(Kind::Tensor) || changing_memory.contains(memory_of(state_[slot].as_tensor())))
        continue;
      state_[slot].as_tensor().set_requires_grad(false);
      // An earlier freezing has named it, while it could still be told from a plain attribute.
      if (snapshot_.module->slots[slot].constant) continue;
      snapshot_.module->slots[slot].constant = true;
      snapshot_.module->slots[slot].type = Kind::Tensor;
      std::string& name = snapshot_.module->slots[slot].name;
      if (options_.is_for_quantizing) name = attribute_name(slot);
      if (name.ends_with(kKeepsDtype)) name += '_';
      if (is_module && state_[slot].as_tensor().is_floating_point() &&
          !weights.contains(state_[slot].identity()))
        name += kKeepsDtype;
    }
    for_each_node(*snapshot_.module, [&](const ir::Node& node) {
      if (node.op == Op::Load && snapshot_.constant_tensor(node.output()).defined())
        node.output()->type = Kind::Tensor;
    });
  }

  /// A private list of tensors, such as a recurrent layer has, would keep them from being folded or packed
  /// away.
  bool is_only_weights(const Attribute& attribute) const {
    const Value& value = state_[attribute.value];
    if (!attribute.name.starts_with('_') || !value.is(Kind::List | Kind::Tuple))
      return value.is(Kind::Tensor);
    const auto& items = value.as_sequence().items;
    return !items.empty() &&
           std::ranges::all_of(items, [](const Value& item) { return item.is(Kind::Tensor); });
  }

  /// Keeps the slots that are still in use, and the attributes that still mean something.
  Model assemble() {
    ir::Module& module = *snapshot_.module;
    Model frozen = model_;
    frozen.state.clear();
    const std::vector<ir::Slot> slots = module.slots;
    std::unordered_map<size_t, size_t> slot_numbers;
    for (const size_t slot : passes::drop_unused(module)) {
      slot_numbers[slot] = frozen.state.size();
      frozen.state.push_back(snapshot_.slots[slot]);
    }

    for (archive::Submodule& submodule : frozen.modules) {
      for (Attribute attribute : std::exchange(submodule.attributes, {})) {
        const size_t old = attribute.value;
        if (old < original_slots_ && slot_numbers.contains(old) && !slots[old].constant) {
          attribute.value = slot_numbers[old];
        } else if (preserved_[old] || !is_only_weights(attribute)) {
          if (!preserved_[old] && (old < original_slots_ || attribute.name == "training"))
            attribute.role = Attribute::Role::Folded;
          attribute.value = frozen.state.size();
          frozen.state.push_back(state_[old]);
        } else {
          continue;
        }
        submodule.attributes.push_back(std::move(attribute));
      }
    }
    ir::verify(module);
    frozen.program = std::make_shared<runtime::Program>(module.clone());
    frozen.program->overrides().copy_from(model_.program->overrides());
    return frozen;
  }

  const Model& model_;
  Options options_;
  size_t original_slots_;
  /// These two are indexed as the model's state is.
  std::vector<bool> preserved_;
  std::vector<Value> state_;
  Snapshot snapshot_;
};

Model snapshot_of(const Model& model, std::span<const std::string> preserved, Options options) {
  const c10::InferenceMode ordinary_tensors(false);
  const c10::NoGradGuard no_grad;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  return Freezer(model, preserved, options).run();
}

}  // namespace

Model freeze_as_it_is(const Model& model) {
  return snapshot_of(model, {}, {.keeps_graph = differentiates_by_parameters(model.program->source())});
}

Model freeze_to_quantize(const Model& model) {
  require_eval_mode(model, "quantize");
  return snapshot_of(model, {}, {.is_for_quantizing = true});
}

Model freeze(const Model& model, std::span<const std::string> preserved) {
  require_eval_mode(model, "freeze");
  Model frozen = snapshot_of(model, preserved, {});
  archive::adopt_weights(frozen);
  return frozen;
}

}  // namespace rushlight::freezing
