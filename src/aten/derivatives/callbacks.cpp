// Compiled functions that autograd's engine calls: the backward of a custom Function, and tensor hooks.

#define AT_PER_OPERATOR_HEADERS
#include <ATen/functorch/DynamicLayer.h>
#include <ATen/functorch/TensorWrapper.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <atomic>

#include "aten/derivatives/autograd_node.h"
#include "aten/levels.h"
#include "aten/tensor_arguments.h"

namespace rushlight::runtime {
namespace {

namespace autograd = torch::autograd;
namespace functorch = at::functorch;
using at::Tensor;

using Backward = std::function<Tensors(const Tensors& saved, const Tensors& gradients, const Value& needed)>;

/// One call of a custom Function, whose forward has run. What is no tensor is undefined.
struct Application {
  Tensors inputs;
  Tensors outputs;
  Tensors saved;
  /// For each output: 0 if it is not differentiable, 2 if it is an input that was changed, and else 1.
  std::vector<int64_t> roles;
  bool materializes = true;
  Backward backward;
  /// Nothing else holds the outputs. To detach them would cut the graphs of the levels beneath.
  bool has_new_outputs = false;
};

bool needs_gradient(const Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); }

template <class Change>
Tensors each_defined(Tensors tensors, const Change& change) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].defined()) tensors[i] = change(tensors[i], i);
  }
  return tensors;
}

struct CustomBackward : autograd::Node {
  std::string name() const override { return "CompiledFunctionBackward"; }

  Tensors apply(Tensors&& gradients) override {  // NOLINT(*-rvalue-reference-param-not-moved)
    const std::scoped_lock lock(mutex_);
    Tensors unpacked;
    for (const autograd::SavedVariable& variable : saved) unpacked.push_back(variable.unpack(getptr()));
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!gradients[i].defined() && blanks[i]) gradients[i] = at::zeros(blanks[i]->first, blanks[i]->second);
    }
    std::vector<Value> needed;
    for (const autograd::Edge& edge : next_edges()) needed.push_back(Value::of_bool(edge.is_valid()));
    Tensors results = backward(unpacked, gradients, Value::of_tuple(std::move(needed)));
    while (results.size() > num_outputs() && !results.back().defined()) results.pop_back();
    TORCH_CHECK(results.size() == num_outputs(),
                "a backward returned an incorrect number of gradients (expected ", num_outputs(), ", got ",
                results.size(), ")");
    return results;
  }

  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    for (autograd::SavedVariable& variable : saved) variable.reset_data();
  }

  Backward backward;
  std::vector<autograd::SavedVariable> saved;
  /// How to make the zeros that stand for each missing gradient.
  std::vector<std::optional<std::pair<std::vector<int64_t>, at::TensorOptions>>> blanks;
};

/// Makes the node for the innermost level alone.
Tensors record(const Application& call) {
  if (!c10::GradMode::is_enabled() || std::ranges::none_of(call.inputs, needs_gradient)) return call.outputs;
  const auto node = make_autograd_node<CustomBackward>();
  node->backward = call.backward;
  node->set_next_edges(autograd::collect_next_edges(call.inputs));
  Tensors results = call.outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    Tensor& result = results[i];
    auto& blank = node->blanks.emplace_back();
    if (result.defined() && call.materializes) blank.emplace(result.sizes().vec(), result.options());
    if (!result.defined() || call.roles[i] == 0 || !autograd::isDifferentiableType(result.scalar_type())) {
      node->add_input_metadata(autograd::Node::undefined_input());
      if (needs_gradient(result)) result = result.detach();
    } else if (call.roles[i] == 2) {
      TORCH_CHECK(!result.is_leaf() || !result.requires_grad(),
                  "a leaf Variable that requires grad has been used in an in-place operation.");
      autograd::impl::rebase_history(result, {node, node->add_input_metadata(result)});
    } else {
      if (!call.has_new_outputs) result = result.detach();
      autograd::set_history(result, node);
    }
  }
  for (const Tensor& tensor : call.saved) {
    const auto is_it = [&](const Tensor& other) { return other.is_same(tensor); };
    const size_t place = std::ranges::find_if(call.outputs, is_it) - call.outputs.begin();
    const bool is_output = tensor.defined() && place < results.size() && results[place].grad_fn() == node;
    node->saved.emplace_back(is_output ? results[place] : tensor, is_output);
  }
  return results;
}

/// Takes the innermost of functorch's layers away to the end of the scope.
class Beneath {
 public:
  Beneath() : layer_(functorch::popDynamicLayer()) {}
  Beneath(const Beneath&) = delete;
  Beneath& operator=(const Beneath&) = delete;
  ~Beneath() { functorch::pushDynamicLayer(std::move(layer_)); }

 private:
  functorch::DynamicLayer layer_;
};

Tensors attach(const Application& call);

Tensors attach_under_batch(const Application& call, int64_t size) {
  const auto whole = [](const Tensor& each, size_t) {
    return physical(each).second ? remove_batch(each) : each;
  };
  const auto which_are_batched = [](const Tensors& tensors) {
    std::vector<bool> batched;
    for (const Tensor& each : tensors) batched.push_back(each.defined() && physical(each).second);
    return batched;
  };
  Application lower = call;
  lower.inputs = each_defined(call.inputs, whole);
  lower.outputs = each_defined(call.outputs, [](const Tensor& each, size_t) { return remove_batch(each); });
  lower.saved = each_defined(call.saved, whole);
  lower.backward = [size, backward = call.backward, inputs = which_are_batched(call.inputs),
                    kept = which_are_batched(call.saved)](const Tensors& saved, const Tensors& gradients,
                                                          const Value& needed) {
    const LevelScope level(Transform::Vmap, size);
    const Tensors results = backward(
        each_defined(saved, [&](const Tensor& all, size_t i) { return kept[i] ? add_batch(all) : all; }),
        each_defined(gradients, [](const Tensor& all, size_t) { return add_batch(all); }), needed);
    return each_defined(results, [&](const Tensor& each, size_t i) {
      return i < inputs.size() && inputs[i] ? remove_batch(each) : remove_batch(each).sum(0);
    });
  };
  const Tensors results = (Beneath(), attach(lower));
  return each_defined(results, [](const Tensor& all, size_t) { return add_batch(all); });
}

/// Each level of differentiation has a graph of its own, and each gets a node.
Tensors attach(const Application& call) {
  if (std::ranges::any_of(call.inputs, [](const Tensor& input) { return autograd::isFwGradDefined(input); }))
    throw Refusal("a custom autograd.Function is differentiated in forward mode; use reverse mode");
  const std::optional<functorch::DynamicLayer> layer = functorch::maybeCurrentDynamicLayer();
  if (!layer) return record(call);
  if (layer->key() == functorch::TransformType::Vmap)
    return attach_under_batch(call, layer->batchSize().expect_int());
  const auto unwrap = [&](const Tensor& tensor, size_t) {
    const functorch::TensorWrapper* wrapper = functorch::maybeGetTensorWrapper(tensor);
    return wrapper != nullptr && wrapper->level() == layer->layerId() ? wrapper->value() : tensor;
  };
  Application lower = call;
  for (Tensors* tensors : {&lower.inputs, &lower.outputs, &lower.saved})
    *tensors = each_defined(*tensors, unwrap);
  const bool records_outside =
      layer->key() != functorch::TransformType::Grad ||
      std::get<functorch::GradInterpreterMeta>(layer->interpreter().meta()).prevGradMode_;
  const Tensors results =
      (Beneath(), c10::AutoGradMode(c10::GradMode::is_enabled() && records_outside), attach(lower));
  Application upper = call;
  upper.has_new_outputs = true;
  upper.outputs = each_defined(results, [&](const Tensor& result, size_t i) {
    return call.roles[i] == 2 ? call.outputs[i] : functorch::makeTensorWrapper(result, layer->layerId());
  });
  upper.saved = each_defined(call.saved, [&](const Tensor& tensor, size_t) {
    const auto same =
        std::ranges::find_if(call.outputs, [&](const Tensor& other) { return other.is_same(tensor); });
    return same == call.outputs.end() ? tensor : upper.outputs[same - call.outputs.begin()];
  });
  return record(upper);
}

Value run_attach(const Args& in) {
  function_in(in[5]);
  const auto backward = [function = in[5]](const Tensors& saved, const Tensors& gradients,
                                           const Value& needed) {
    const Value arguments[] = {tuple_of(saved), tuple_of(gradients), needed};
    return tensors_in(function.as_function().call(arguments));
  };
  const Application call{tensors_in(in[0]), tensors_in(in[1]), tensors_in(in[2]),
                         to_ints(in[3]),    truth(in[4]),      backward};
  if (call.roles.size() != call.outputs.size()) raise("TypeError", "each output needs a role");
  return tuple_of(attach(call));
}

/// Whether a call on these tensors may have to be recorded.
/// Calling it removes the hook.
struct Remover final : Function {
  Value call(std::span<const Value> /*arguments*/) override {
    removed = true;
    return {};
  }
  std::atomic<bool> removed = false;
};

struct Hook final : autograd::FunctionPreHook {
  Tensors operator()(const Tensors& gradients) override {
    Tensors changed = gradients;
    if (remover->removed || !gradients[place].defined()) return changed;
    const Value gradient = Value::of_tensor(gradients[place]);
    const Value result = function.as_function().call({&gradient, 1});
    if (result.is(Kind::None)) return changed;
    changed[place] = tensor_in(result);
    TORCH_CHECK(changed[place].sizes() == gradients[place].sizes() &&
                    changed[place].options().type_equal(gradients[place].options()),
                "a hook has changed the size or the type of its value");
    return changed;
  }

  Value function;
  size_t place = 0;
  c10::intrusive_ptr<Remover> remover = c10::make_intrusive<Remover>();
};

Value register_hook(const Args& in) {
  const Tensor& tensor = tensor_in(in[0]);
  function_in(in[1]);
  if (!tensor.requires_grad())
    raise("RuntimeError", "cannot register a hook on a tensor that doesn't require gradient");
  auto hook = std::make_unique<Hook>();
  hook->function = in[1];
  Value remover = Value::of_function(hook->remover);
  if (tensor.is_leaf()) {
    // `add_hook` takes only a first one.
    autograd::impl::hooks(tensor).push_back(std::move(hook));
  } else {
    hook->place = tensor.output_nr();
    tensor.grad_fn()->add_tensor_pre_hook(std::move(hook));
  }
  return remover;
}

}  // namespace

Value autograd_records(const Args& in) {
  const auto matters = [](const Tensor& tensor) {
    return (c10::GradMode::is_enabled() && needs_gradient(tensor)) || autograd::isFwGradDefined(tensor);
  };
  return Value::of_bool(functorch::maybeCurrentDynamicLayer() ||
                        std::ranges::any_of(tensors_in(in[0]), matters));
}

std::vector<Routine> callback_builtins() {
  return {
      {"autograd.records", 1, 1, Kind::Bool, autograd_records, ir::kReads},
      {"autograd.attach", 6, 6, Kind::Tuple, run_attach, ir::kAll, "", holds_optional_tensors},
      {"autograd.register_hook", 2, 2, Kind::Function, register_hook, ir::kAll},
  };
}

}  // namespace rushlight::runtime
