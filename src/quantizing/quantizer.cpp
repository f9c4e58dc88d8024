#include "quantizing/quantizer.h"

#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <set>

#include "archive/tensors.h"
#include "freezing/freeze.h"
#include "ir/spelling.h"
#include "ir/verifier.h"
#include "passes/pipeline.h"
#include "quantizing/caches.h"
#include "quantizing/rewrite.h"

namespace rushlight::quantizing {
namespace {

using archive::Model;

/// By Precision.
constexpr std::array<std::string_view, 4> kPrecisionNames = {"bfloat16", "float16", "int8", "int4"};

/// The caller's modes have no say in the result.
struct PlainModes {
  c10::InferenceMode ordinary_tensors{false};
  c10::NoGradGuard no_grad;
  c10::impl::ExcludeDispatchKeyGuard no_autocast{c10::autocast_dispatch_keyset};
};

Precision precision_named(std::string_view name) {
  const auto* found = std::ranges::find(kPrecisionNames, name);
  if (found == kPrecisionNames.end()) {
    throw std::invalid_argument("the precision is 'bfloat16', 'float16', 'int8' or 'int4', not '" +
                                ir::printable(name) + "'");
  }
  return static_cast<Precision>(found - kPrecisionNames.begin());
}

void require_floats(const ir::Module& module) {
  freezing::for_each_node(module, [](const ir::Node& node) {
    if (node.kind() == "rushlight::dequantize")
      throw std::invalid_argument("the module is quantized already; quantize the one that it was made from");
  });
}

std::string layer_name(const Weight& weight) {
  constexpr std::string_view kSuffix = ".weight";
  return weight.name.substr(0, weight.name.size() - (weight.name.ends_with(kSuffix) ? kSuffix.size() : 0));
}

/// What `keep` names. A module may have several paths, and a weight several owners.
class Kept {
 public:
  Kept(const Model& model, std::span<const std::string> names, const std::vector<Weight>& weights) {
    std::set<size_t> modules;
    for (const std::string& name : names) {
      const auto is_named = [&](const Weight& one) { return one.name == name || layer_name(one) == name; };
      if (const std::optional<size_t> root = archive::find_module(model, 0, name)) {
        for (const auto& [prefix, index] : archive::module_prefixes(model, *root)) modules.insert(index);
      } else if (const archive::Attribute* attribute = archive::find_attribute(model, 0, name)) {
        tensors_.insert(model.state[attribute->value].identity());
      } else if (name != kCacheName && std::ranges::none_of(weights, is_named)) {
        throw std::invalid_argument("cannot keep '" + ir::printable(name) +
                                    "': the module has no such submodule or weight");
      }
      names_.insert(name);
    }
    for (const auto& [prefix, index] : archive::module_prefixes(model)) {
      if (!modules.contains(index)) continue;
      prefixes_.push_back(prefix);
      for (const archive::Attribute& attribute : model.modules[index].attributes)
        tensors_.insert(model.state[attribute.value].identity());
    }
    const std::vector<std::string> state_names = archive::state_names(model);
    for (size_t index = 0; index < model.state.size(); ++index) {
      if (model.state[index].is(ir::Kind::Tensor) && tensors_.contains(model.state[index].identity()))
        names_.insert(state_names[index]);
    }
  }

  bool has(const Weight& weight) const {
    if (names_.contains(weight.name) || names_.contains(layer_name(weight)) || covers(weight.name))
      return true;
    return std::ranges::any_of(weight.parts, [&](const Part& part) {
      return std::ranges::any_of(part.uses, [&](const Use& use) {
        return use.site->node->location && covers(use.site->node->location->module_path + ".");
      });
    });
  }

  bool has_cache(const ir::Node& node) const {
    return names_.contains(std::string(kCacheName)) ||
           (node.location && covers(node.location->module_path + "."));
  }

 private:
  bool covers(std::string_view path) const {
    return std::ranges::any_of(prefixes_,
                               [&](const std::string& prefix) { return path.starts_with(prefix); });
  }

  std::set<std::string> names_;
  std::vector<std::string> prefixes_;
  std::set<const void*> tensors_;
};

Layer describe(const Choice& choice) {
  const Weight& weight = *choice.weight;
  Layer layer{.name = layer_name(weight),
              .shape = weight.parts[0].tensor.sizes().vec(),
              .precision = std::string(c10::getDtypeNames(weight.tensor.scalar_type()).first),
              .bytes = weight.tensor.nbytes(),
              .reason = choice.reason};
  if (choice.encoding) {
    layer.precision = kPrecisionNames[static_cast<size_t>(choice.encoding->precision)];
    layer.block = choice.encoding->block;
    layer.bytes = choice.encoding->bytes();
    layer.error = choice.encoding->error;
  }
  for (const auto& [site, steps] : choice.steps) {
    layer.activation_bits = std::max(layer.activation_bits, steps.bits());
    layer.activation_error = std::max(layer.activation_error, steps.error);
  }
  return layer;
}

/// `frozen` with another program, whose first slots are those of its own. Slots that are not used go.
Model with_program(const Model& frozen, ir::Module& module, const std::vector<runtime::Value>& slots) {
  Model model = frozen;
  model.state.clear();
  const size_t old_slots = frozen.program->source().slots.size();
  std::map<size_t, size_t> numbers;
  for (const size_t slot : passes::drop_unused(module)) {
    if (slot < old_slots) numbers[slot] = model.state.size();
    model.state.push_back(slots[slot]);
  }
  for (archive::Submodule& submodule : model.modules) {
    for (archive::Attribute& attribute : submodule.attributes) {
      const auto [number, is_new] = numbers.try_emplace(attribute.value, model.state.size());
      if (is_new) model.state.push_back(frozen.state[attribute.value]);
      attribute.value = number->second;
    }
  }
  ir::verify(module);
  model.program = std::make_shared<runtime::Program>(module.clone());
  model.program->overrides().copy_from(frozen.program->overrides());
  return model;
}

Model with_own_state(Model model) {
  const std::vector<ir::Slot>& slots = model.program->source().slots;
  const auto is_constant = [&](size_t index) { return index < slots.size() && slots[index].constant; };
  std::vector<runtime::Value> changing = model.state;
  for (size_t index = 0; index < changing.size(); ++index) {
    if (is_constant(index)) changing[index] = {};
  }
  changing = archive::deep_copy(changing);
  for (size_t index = 0; index < changing.size(); ++index) {
    if (!is_constant(index)) model.state[index] = changing[index];
  }
  return model;
}

/// A file holds whole storages, so a bias that lay beside a weight would keep all of that.
void trim_storages(freezing::Snapshot& snapshot, const std::vector<Choice>& choices) {
  std::set<const void*> replaced;
  std::set<size_t> gone;
  for (const Choice& choice : choices) {
    for (const Part& part : choice.encoding ? choice.weight->parts : std::vector<Part>()) {
      replaced.insert(part.tensor.storage().unsafeGetStorageImpl());
      gone.insert(part.slot);
    }
  }
  for (size_t slot = 0; slot < snapshot.slots.size(); ++slot) {
    if (!snapshot.module->slots[slot].constant || gone.contains(slot)) continue;
    const at::Tensor tensor = snapshot.slots[slot].as_tensor();
    if (archive::is_plain(tensor) && replaced.contains(tensor.storage().unsafeGetStorageImpl()))
      snapshot.slots[slot] = runtime::Value::of_tensor(tensor.clone());
  }
}

}  // namespace

struct Quantizer::Work {
  Precision precision = Precision::Int8;
  Model frozen;
  freezing::Snapshot snapshot;
  std::vector<Site> sites;
  std::vector<Weight> weights;
  std::set<const Weight*> kept;
  bool rounds_caches = false;
  std::optional<Observations> observations;
  Model observed;
};

Quantizer::Quantizer(const Model& model, std::string_view precision, std::span<const std::string> keep)
    : work_(std::make_unique<Work>()) {
  const PlainModes modes;
  Work& work = *work_;
  work.precision = precision_named(precision);
  require_floats(model.program->source());
  work.frozen = freezing::freeze_to_quantize(model);
  const ir::Module& source = work.frozen.program->source();
  work.snapshot = {source.clone(),
                   {work.frozen.state.begin(), work.frozen.state.begin() + std::ssize(source.slots)}};
  load_where_used(work.snapshot);
  passes::tidy(*work.snapshot.module);
  work.sites = find_sites(*work.snapshot.module);
  work.weights = find_weights(work.snapshot, work.sites);
  const Kept kept(model, keep, work.weights);
  for (const Weight& weight : work.weights) {
    if (kept.has(weight)) work.kept.insert(&weight);
  }
  const bool takes_ints = work.precision == Precision::Int8 || work.precision == Precision::Int4;
  work.rounds_caches =
      takes_ints && work.kept.size() < work.weights.size() &&
      round_caches(*work.snapshot.module, [&](const ir::Node& node) { return kept.has_cache(node); }) > 0;
}

Quantizer::~Quantizer() = default;

Model Quantizer::observed() {
  const PlainModes modes;
  Work& work = *work_;
  runtime::Overrides overrides;
  overrides.copy_from(work.frozen.program->overrides());
  const std::unique_ptr<ir::Module> module =
      observe(*work.snapshot.module, work.weights, overrides, work.observations.emplace());
  work.observed = with_program(work.frozen, *module, work.snapshot.slots);
  work.observed.program->overrides().copy_from(overrides);
  return with_own_state(work.observed);
}

Quantized Quantizer::finish(const std::function<void(size_t, size_t)>& progress,
                            const std::function<double(Model)>& trial) {
  const PlainModes modes;
  Quantized result;
  {
    const std::unique_ptr<Work> work = std::move(work_);
    const std::vector<Choice> choices =
        plan(work->weights, {.precision = work->precision,
                             .observations = work->observations ? &*work->observations : nullptr,
                             .trial = [&] { return trial(with_own_state(work->observed)); },
                             .keeps = [&](const Weight& weight) { return work->kept.contains(&weight); },
                             .progress = [&](size_t done) { progress(done, work->weights.size()); }});
    std::ranges::transform(choices, std::back_inserter(result.layers), describe);
    if (work->rounds_caches)
      result.layers.push_back({.name = std::string(kCacheName), .precision = "float16"});
    trim_storages(work->snapshot, choices);
    rewrite(work->snapshot, choices);
    passes::tidy(*work->snapshot.module);
    result.model = with_program(work->frozen, *work->snapshot.module, work->snapshot.slots);
  }
  // Only now do the weights have their storages to themselves.
  archive::adopt_weights(result.model);
  return result;
}

}  // namespace rushlight::quantizing
