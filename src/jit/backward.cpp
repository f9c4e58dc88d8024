#include "jit/backward.h"

#include <c10/core/DefaultDtype.h>
#include <c10/core/DeviceGuard.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>

#include "aten/default_device.h"
#include "aten/derivatives/autograd_node.h"
#include "interpreter/interpreter.h"
#include "jit/kept_input.h"
#include "jit/launch.h"
#include "jit/spare_core.h"

namespace rushlight::runtime::jit {
namespace {

namespace autograd = torch::autograd;
using at::Tensor;
using lowering::Outputs;
using lowering::Region;
using Tensors = std::vector<Tensor>;
using Phase = Variant::Phase;

/// The cotangents and the saved products.
size_t given_count(const Region& forward) {
  return forward.outputs.recorded.size() + forward.outputs.saved.size();
}

/// The interpreter's registers and slots as a region found them, with room after the registers for what a
/// backward pass is given, and then for its gradients.
class Restored {
 public:
  Restored(Executable& executable, const Code& code, const Variant& variant, std::vector<Value> inputs)
      : registers_(code.register_count + given_count(variant.region) + inputs.size()),
        state_(executable.module->slots.size()),
        frame_{.code = code, .registers = registers_.data(), .state = state_, .executable = &executable} {
    // A sequence is made anew, since its items may have been replaced meanwhile. They come after it.
    std::vector<std::vector<Value>> items(inputs.size());
    for (size_t place = inputs.size(); place-- > 0;) {
      const Input& input = variant.inputs[place];
      Value& value = inputs[place];
      std::ranges::reverse(items[place]);
      if (input.kind == Kind::List && input.length >= 0)
        value = Value::of_list(items[place], value.as_sequence().type);
      if (input.kind == Kind::Tuple && input.length >= 0)
        value = Value::of_tuple(items[place], value.as_sequence().type);
      if (input.kind == Kind::Dict && input.length >= 0) {
        value = Value::of_dict(c10::make_intrusive<Dict>());
        for (int i = 0; i < input.length; ++i)
          value.as_dict().set(input.exact.as_sequence().items[i], items[place][i]);
      }
      if (input.parent >= 0) {
        items[input.parent].push_back(value);
      } else {
        (input.in_register >= 0 ? registers_[input.in_register] : state_[input.source.index]) = value;
      }
    }
    inputs_ = std::move(inputs);
  }

  Frame& frame() { return frame_; }
  const std::vector<Value>& inputs() const { return inputs_; }
  std::span<Value> spare() { return std::span(registers_).subspan(frame_.code.register_count); }

 private:
  std::vector<Value> registers_;
  std::vector<Value> state_;
  std::vector<Value> inputs_;
  Frame frame_;
};

/// Finds what stands for each recipe among the values that the interpreter has made in its place.
void match_recipes(const Outputs& outputs, int recipe, const Value& value, std::vector<Value>& found) {
  found[recipe] = value;
  const std::vector<int>& items = outputs.recipes[recipe].items;
  if (value.is(Kind::Dict) && !items.empty()) {
    for (size_t i = 1; const auto& entry : value.as_dict().items())
      match_recipes(outputs, items[std::exchange(i, i + 2)], entry.second, found);
    return;
  }
  for (size_t i = 0; i < items.size(); ++i)
    match_recipes(outputs, items[i], value.as_sequence().items[i], found);
}

/// Hands a gradient on, from a tensor that stands for an input to the place that the input had in the graph.
struct StandInBackward : autograd::Node {
  std::string name() const override { return "FusedRegionInputBackward"; }
  Tensors apply(Tensors&& gradients) override { return std::move(gradients); }
};

/// Keeps a gradient from going into a node. `autograd::grad` has taken it by then.
struct DropGradient : autograd::FunctionPreHook {
  explicit DropGradient(size_t place) : place(place) {}
  Tensors operator()(const Tensors& given) override {
    Tensors gradients = given;
    gradients[place] = Tensor();
    return gradients;
  }
  size_t place;
};

/// The default dtype of the forward pass, to the end of a scope.
class DefaultDtype {
 public:
  explicit DefaultDtype(c10::ScalarType dtype) : changes_(before_ != dtype) {
    if (changes_) c10::set_default_dtype(c10::scalarTypeToTypeMeta(dtype));
  }
  DefaultDtype(const DefaultDtype&) = delete;
  DefaultDtype& operator=(const DefaultDtype&) = delete;
  ~DefaultDtype() {
    if (changes_) c10::set_default_dtype(before_);
  }

 private:
  caffe2::TypeMeta before_ = c10::get_default_dtype();
  bool changes_;
};

class RegionBackward : public autograd::Node {
 public:
  std::string name() const override { return "FusedRegionBackward"; }

  Tensors apply(Tensors&& cotangents) override {  // NOLINT(*-rvalue-reference-param-not-moved)
    const std::scoped_lock lock(mutex_);
    TORCH_CHECK(!released_, autograd::ERR_BACKWARD_TWICE);
    SpareCore spare_core;
    bool is_needed = false;
    bool is_plain =
        !c10::GradMode::is_enabled() && Environment::current().obstacle(forward->where.device) == nullptr;
    for (size_t i = 0; i < cotangents.size(); ++i) {
      is_needed |= cotangents[i].defined();
      is_plain &= !cotangents[i].defined() || !region().history.freed[part->outputs[i]];
    }
    if (!is_needed) return Tensors(num_outputs());
    std::vector<Value> values;
    std::vector<size_t> changed;
    for (const KeptInput& input : inputs) {
      if (input.has_changed()) changed.push_back(values.size());
      TORCH_CHECK(
          !region().history.is_replayed ||
              region().history.keepings[values.size()] != History::Keeping::Watched || !input.has_changed(),
          "one of the variables needed for gradient computation has been modified by an inplace operation");
      values.push_back(input.value());
    }
    std::optional<Tensors> gradients =
        is_plain && changed.empty() ? run_kernel(values, cotangents) : std::nullopt;
    if (gradients) return *std::move(gradients);
    // To repeat a change that there was not does no harm.
    for (size_t place = 0; place < inputs.size(); ++place) {
      if (inputs[place].is_unchecked() && std::ranges::count(changed, place) == 0) changed.push_back(place);
    }
    return interpret(std::move(values), changed, cotangents);
  }

  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    inputs.clear();
    saved.clear();
    released_ = true;
  }

  /// It keeps the rest alive.
  std::shared_ptr<Executable> executable;
  Tier::State* tier = nullptr;
  const Head* head = nullptr;
  Variant* forward = nullptr;
  const Code* code = nullptr;
  const History::Part* part = nullptr;
  /// For each of the region's inputs.
  std::vector<KeptInput> inputs;
  std::vector<Value> saved;
  /// If the history is replayed: the version counter of each recorded output, and what it was.
  std::vector<std::pair<c10::VariableVersion, int64_t>> output_versions;

 private:
  const Region& region() const { return forward->region; }

  /// Null when there can be no more.
  Variant* variant_for(const Frame& frame, Found& found, Words& words) {
    const auto lock = lock_tiers();
    for (const std::unique_ptr<Variant>& variant : forward->backwards) {
      if (matches(*variant, frame, found, words)) return variant.get();
    }
    if (forward->backwards.size() == Head::kMostGeneral) return nullptr;
    for (const auto& variant : forward->backwards) note_changes(variant->inputs, frame, tier->slot_changes);
    const FrameSignature signature(frame, forward->environment, forward->where,
                                   {forward->resized_slots, tier->slot_changes.rewritten});
    Region backward = lower_backward(
        {tier->module, tier->survey_of(*head->function), *head->node, signature, region().history.fixes_sizes,
         region().history.takes_control, region().history.foresees},
        region());
    Variant& variant = *forward->backwards.emplace_back(
        std::make_unique<Variant>(std::move(backward), forward->environment, signature));
    variant.is_backward = true;
    if (!variant.region.declined) start_compiling(*tier, variant);
    return matches(variant, frame, found, words) ? &variant : nullptr;
  }

  std::optional<Tensors> run_kernel(const std::vector<Value>& values, const Tensors& cotangents) {
    Restored restored(*executable, *code, *forward, values);
    for (size_t i = 0; i < cotangents.size(); ++i)
      restored.spare()[part->outputs[i]] = Value::of_tensor(cotangents[i]);
    std::ranges::copy(saved, restored.spare().subspan(region().outputs.recorded.size()).begin());
    Found found;
    Words words;
    Variant* variant = variant_for(restored.frame(), found, words);
    if (variant == nullptr) return std::nullopt;
    if (variant->phase == Phase::Compiling && variant->job->done) activate(*variant);
    if (variant->phase != Phase::Ready) return std::nullopt;
    words.resize(variant->job->word_count);
    if (launch(*variant, found, words.data(), restored.frame()).status != kernel::Status::Done)
      return std::nullopt;
    variant->runs.add();
    std::vector<std::pair<Tensor, Tensor>> unchecked;
    for (const KeptInput& input : inputs) {
      if (input.is_unchecked()) unchecked.push_back(input.now_and_before());
    }
    if (!unchecked.empty()) variant->job->gpu_kernel->assert_equal(unchecked);
    Tensors gradients;
    for (int place : part->inputs) {
      const Value& gradient = restored.spare()[given_count(region()) + place];
      gradients.push_back(gradient.is(Kind::Tensor) ? gradient.as_tensor() : Tensor());
    }
    return gradients;
  }

  /// Runs the region's operators on the inputs as they were, and then changes those that have `changed`
  /// since. Autograd so finds what it would have found in eager, and raises where it would have.
  Tensors interpret(std::vector<Value> values, const std::vector<size_t>& changed,
                    const Tensors& cotangents) {
    const bool keeps_graph = c10::GradMode::is_enabled();
    const c10::AutoGradMode recording(true);
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    for (size_t place = 0; place < values.size(); ++place) {
      if (region().history.keepings[place] != History::Keeping::AsItIs)
        values[place] = Value::of_tensor(inputs[place].stand_in(std::ranges::count(changed, place) > 0));
    }
    // Each input gets a name of its own, so that the gradients are partial ones even if it depends on
    // another.
    Tensors variables;
    for (int place : part->inputs) {
      const auto link = make_autograd_node<StandInBackward>();
      link->add_next_edge(next_edge(variables.size()));
      autograd::set_history(variables.emplace_back(values[place].as_tensor().tensor_data()), link);
      values[place] = Value::of_tensor(variables.back());
    }
    Restored restored(*executable, *code, *forward, values);
    Frame& frame = restored.frame();
    {
      const DefaultDtype dtype(forward->environment.default_dtype);
      const c10::AutoGradMode as_it_was(forward->environment.grad_enabled);
      // The region's factories must make their tensors where they did.
      const RegionDevice& where = forward->where;
      const c10::OptionalDeviceGuard current(
          forward->is_on_gpu() && where.is_current ? std::optional(where.device) : std::nullopt);
      const auto restore =
          c10::make_scope_exit([depth = default_device_depth()] { unwind_default_devices(depth); });
      if (forward->environment.has_default_device) push_default_device(forward->environment.default_device);
      interpret_part(frame, code->pc_of(*head->node), forward->stop_pc);
    }
    for (const size_t place : changed) inputs[place].repeat_change(values[place].as_tensor());

    const Outputs& outputs = region().outputs;
    std::vector<Value> made(outputs.recipes.size());
    for (size_t i = 0; i < outputs.results.size(); ++i)
      match_recipes(outputs, outputs.results[i], frame.registers[forward->result_registers[i]], made);
    for (const auto& [index, recipe] : outputs.slots)
      match_recipes(outputs, recipe, frame.state[index], made);
    for (const auto& [dict, entries] : outputs.dicts)
      match_recipes(outputs, entries, restored.inputs()[outputs.recipes[dict].index], made);
    if (region().history.is_replayed) return pull_to_earlier(made, variables, cotangents[0], keeps_graph);
    Tensors results;
    Tensors seeds;
    for (size_t i = 0; i < cotangents.size(); ++i) {
      const Tensor& result = made[outputs.recorded[part->outputs[i]]].as_tensor();
      if (!cotangents[i].defined() || !result.requires_grad()) continue;
      results.push_back(result);
      seeds.push_back(cotangents[i]);
    }
    if (results.empty() || variables.empty()) return Tensors(variables.size());
    return autograd::grad(results, variables, seeds, keeps_graph, keeps_graph, true);
  }

  /// The gradient of an earlier output goes to that output's own node, and no further here. Only what is
  /// asked for is computed, since eager raises only at those freed nodes that it comes to.
  Tensors pull_to_earlier(const std::vector<Value>& made, Tensors variables, const Tensor& cotangent,
                          bool keeps_graph) {
    const auto output = [&](int place) { return made[region().outputs.recorded[place]].as_tensor(); };
    // Autograd then raises if it has saved an output that has been written since.
    for (int place = 0; const auto& [counter, version] : output_versions) {
      if (counter.current_version() != version) output(place).unsafeGetTensorImpl()->bump_version();
      ++place;
    }
    Tensors gradients(num_outputs());
    for (const int earlier : part->earlier) {
      const Tensor& tensor = variables.emplace_back(output(earlier));
      if (!tensor.is_leaf())
        tensor.grad_fn()->add_pre_hook(std::make_unique<DropGradient>(tensor.output_nr()));
    }
    std::vector<size_t> places;
    Tensors wanted;
    for (size_t place = 0; place < variables.size(); ++place) {
      if (!task_should_compute_output(place)) continue;
      places.push_back(place);
      wanted.push_back(variables[place]);
    }
    if (wanted.empty()) return gradients;
    const Tensors found =
        autograd::grad({output(part->outputs[0])}, wanted, {cotangent}, keeps_graph, keeps_graph, true);
    for (size_t i = 0; i < places.size(); ++i) {
      gradients[places[i]] = found[i];
      TORCH_CHECK(places[i] < part->inputs.size() || !keeps_graph || !gradients[places[i]].defined(),
                  "rushlight cannot create a graph between two results of a call that has freed its own; "
                  "pass create_graph=True to the derivative inside that call");
    }
    return gradients;
  }

  bool released_ = false;
};

/// Whether the run is the last that can reach the tensor's memory.
bool is_last_use(const Variant& variant, const Input& input, const Tensor& tensor) {
  return input.in_register >= 0 && tensor.use_count() == 1 && tensor.storage().use_count() == 1 &&
         std::ranges::count(variant.releases, input.in_register) > 0;
}

}  // namespace

void record_history(Tier::State& tier, const Head& head, Variant& variant, const Frame& frame,
                    const Found& found, std::span<const Value> made) {
  const Region& region = variant.region;
  std::vector<KeptInput> inputs;
  inputs.reserve(found.size());
  Copier copier;
  for (size_t place = 0; place < found.size(); ++place) {
    // A dict is made anew from its entries. It may come to hold the outputs, and so this history.
    const bool is_rebuilt = variant.inputs[place].kind == Kind::Dict && variant.inputs[place].length >= 0;
    const Value none;
    const Value& value = is_rebuilt ? none : *found[place];
    inputs.emplace_back(
        value, region.history.keepings[place],
        value.is(Kind::Tensor) && is_last_use(variant, variant.inputs[place], value.as_tensor()), copier);
  }
  copier.finish();
  for (const History::Part& part : region.history.parts) {
    const auto output = [&](int place) { return made[region.outputs.recorded[place]].as_tensor(); };
    if (part.is_leaf) {
      output(part.outputs[0]).set_requires_grad(true);
      continue;
    }
    const auto node = make_autograd_node<RegionBackward>();
    node->executable = frame.executable->shared_from_this();
    node->tier = &tier;
    node->head = &head;
    node->forward = &variant;
    node->code = &frame.code;
    node->part = &part;
    node->inputs = inputs;
    for (int place = 0; region.history.is_replayed && place < std::ssize(region.outputs.recorded); ++place)
      node->output_versions.emplace_back(autograd::impl::version_counter(output(place)),
                                         output(place)._version());
    for (int recipe : region.outputs.saved) node->saved.push_back(made[recipe]);
    for (int place : part.inputs)
      node->add_next_edge(autograd::impl::gradient_edge(found[place]->as_tensor()));
    for (int place : part.earlier) node->add_next_edge(autograd::impl::gradient_edge(output(place)));
    for (int place : part.outputs) autograd::set_history(output(place), node);
  }
}

}  // namespace rushlight::runtime::jit
