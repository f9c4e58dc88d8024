#include "api/build.h"

#include <ATen/ops/view_as_real.h>

#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>

#include <deque>

#include "archive/files.h"
#include "aten/generators.h"
#include "freezing/freeze.h"
#include "jit/compiler.h"
#include "jit/environment.h"
#include "jit/generator.h"
#include "lowering/rules/complex.h"
#include "passes/pipeline.h"

namespace rushlight::api {
namespace {

using ir::Kind;
using runtime::Value;

/// Otherwise nothing need require grad, and no history is followed.
bool takes_derivatives(const ir::Module& module) {
  bool found = false;
  for (const ir::Function& function : module.functions) {
    ir::walk(*function.body, [&](const ir::Node& node) {
      const ir::Literal* name = node.find("name");
      const std::string_view text = name != nullptr ? std::string_view(name->text) : node.kind();
      const ir::Node* first = node.inputs.empty() ? nullptr : node.inputs[0]->node;
      const bool is_vmap =
          first != nullptr && first->op == ir::Op::Constant && first->get("value").text == "vmap";
      found |= (text.starts_with("autograd.") && text != "autograd.records") ||
               (text == "func.enter" && !is_vmap) || text == "grad" || text == "aten::backward";
    });
  }
  return found;
}

/// Describes a model's values to the planner, and keeps their memory alive for it.
class Describer {
 public:
  Describer(const ir::Module& module, std::span<const Value> state) : keeps_grad_(takes_derivatives(module)) {
    model.module = &module;
    // A library is as a thread that has changed no mode, but for the default dtype.
    model.modes =
        runtime::jit::Environment{.excluded = c10::autocast_dispatch_keyset,
                                  .default_dtype = runtime::jit::Environment::current().default_dtype,
                                  .grad_enabled = true,
                                  .attention_kernels = lowering::Modes().attention_kernels}
            .modes(c10::kCPU, /*is_current=*/true);
    for (int slot = 0; slot < std::ssize(module.slots); ++slot) {
      aot::Pieces& pieces = module.slots[slot].constant ? model.constants : model.state;
      pieces.roots[slot] = add(pieces, state[slot], aot::name_of_slot(module, slot));
    }
    for (const auto& [place, tensor] : state_tensors_) {
      for (const auto& [other, its] : state_tensors_)
        model.state.all[place].is_shared |= place != other && overlap(tensor, its);
    }
  }

  aot::Model model;

 private:
  static std::string_view memory_of(const at::Tensor& tensor) {
    if (tensor.numel() == 0) return {};
    int64_t count = 1;
    for (int64_t d = 0; d < tensor.dim(); ++d) count += (tensor.size(d) - 1) * tensor.stride(d);
    return {static_cast<const char*>(tensor.const_data_ptr()), count * tensor.itemsize()};
  }

  static bool overlap(const at::Tensor& a, const at::Tensor& b) {
    const std::string_view first = memory_of(a);
    const std::string_view second = memory_of(b);
    return a.is_alias_of(b) && first.data() < second.data() + second.size() &&
           second.data() < first.data() + first.size();
  }

  void describe_tensor(aot::Pieces& pieces, int place, const at::Tensor& given) {
    aot::Piece& piece = pieces.all[place];
    lowering::TensorForm& form = piece.form.tensor;
    const std::optional<primitives::Element> element =
        runtime::jit::element_of(c10::toRealValueType(given.scalar_type()));
    if (!element || given.layout() != c10::kStrided || given.is_meta() || given.is_nested() ||
        given.dim() + (given.is_complex() ? 1 : 0) > 8) {
      form.obstacle = element ? "a tensor is not a plain dense one" : "its dtype has no machine code";
      return;
    }
    at::Tensor tensor = given.detach().cpu().resolve_neg();
    if (tensor.is_complex()) {
      tensor = at::view_as_real(tensor.resolve_conj());
      piece.form.text = lowering::kComplexPairs;
    }
    if (&pieces == &model.state) {
      state_tensors_.emplace_back(place, given);
      tensor = tensor.contiguous();
    } else {
      form.strides = tensor.strides().vec();
    }
    form.element = *element;
    form.requires_grad = keeps_grad_ && given.requires_grad();
    for (const int64_t size : tensor.sizes()) form.sizes.push_back({size, false});
    piece.weight = static_cast<int>(model.weights.size());
    model.weights.push_back({piece.name, memory_of(kept_.emplace_back(tensor))});
  }

  int add(aot::Pieces& pieces, const Value& value, const std::string& name) {
    const int place = static_cast<int>(pieces.all.size());
    const bool is_handle = value.is(Kind::Object) && value.as_object().type->form >= ir::Class::Form::Handle;
    if (value.is(ir::kMutable) && !is_handle) {
      const auto [known, is_new] = places_.try_emplace({&pieces, value.identity()}, place);
      if (!is_new) return known->second;
    }
    if (const at::Generator* generator = runtime::generator_in(value);
        generator != nullptr && generator->device().is_cpu() && !runtime::is_default_generator(*generator))
      return add(pieces, kept_values_.emplace_back(runtime::jit::tensor_for(*generator)), name);
    lowering::ValueForm form{.kind = value.kind(), .is_fixed = value.is(ir::kReal)};
    std::vector<Value> items;
    if (value.is(ir::kReal))
      form.number = value.is(Kind::Float) ? primitives::to_word(value.as_float()) : value.as_int();
    if (value.is(Kind::Str | Kind::Dtype | Kind::Device | Kind::Layout | Kind::MemoryFormat))
      form.text = to_literal(value).value_or(ir::Literal()).text;
    if (value.is(Kind::Tuple | Kind::List | Kind::Slice)) {
      items = value.as_sequence().items;
      form.type = value.as_sequence().type;
      form.max_length = value.as_sequence().max_length;
    } else if (value.is(Kind::Dict)) {
      form.type = value.as_dict().type;
      for (const auto& [key, item] : value.as_dict().items()) {
        const std::optional<ir::Literal> literal = to_literal(key);
        if (!literal)
          throw aot::Refusal("cannot build: '" + name + "' is a dict whose keys are not plain values");
        form.keys.push_back(*literal);
        items.push_back(item);
      }
    } else if (value.is(Kind::Object)) {
      form.type = value.as_object().type;
      for (const auto& [field, item] :
           is_handle ? decltype(runtime::Object::fields)() : value.as_object().fields) {
        form.keys.push_back(ir::Literal::of_str(field));
        items.push_back(item);
      }
    }
    pieces.all.push_back({name, std::move(form)});
    if (value.is(Kind::Tensor)) describe_tensor(pieces, place, value.as_tensor());
    for (size_t i = 0; i < items.size(); ++i) {
      const int item = add(pieces, items[i], name_of_item(pieces.all[place], i));
      pieces.all[place].items.push_back(item);
    }
    return place;
  }

  const bool keeps_grad_;
  std::vector<at::Tensor> kept_;
  std::deque<Value> kept_values_;
  std::vector<std::pair<int, at::Tensor>> state_tensors_;
  std::map<std::pair<const aot::Pieces*, const void*>, int> places_;
};

/// Calls that are written out run faster, but only those on a stack go to any depth.
aot::Plan best_plan(aot::Model model, const ir::Module* stacked, std::span<const aot::Wanted> methods,
                    std::optional<int64_t> capacity) {
  std::optional<aot::Plan> first;
  try {
    first = aot::plan_library(model, methods, capacity);
    if (stacked == nullptr || first->warnings.empty()) return *std::move(first);
  } catch (const aot::Refusal&) {
    if (stacked == nullptr) throw;
  }
  model.module = stacked;
  try {
    aot::Plan second = aot::plan_library(model, methods, capacity);
    return first && first->warnings.size() <= second.warnings.size() ? *std::move(first) : second;
  } catch (const aot::Refusal&) {
    if (!first) throw;
  }
  return *std::move(first);
}

}  // namespace

std::vector<std::string> build(const archive::Model& model, const std::filesystem::path& directory,
                               std::span<const aot::Wanted> methods, const aot::Options& options,
                               std::optional<int64_t> capacity) {
  if (const std::string& missing = runtime::jit::missing_compiler(); !missing.empty())
    throw std::runtime_error("cannot build a library: " + missing);
  const c10::InferenceMode ordinary_tensors(false);
  const c10::NoGradGuard no_grad;
  const archive::Model frozen = freezing::freeze_as_it_is(model);
  const std::unique_ptr<ir::Module> module = frozen.program->source().clone();
  passes::prepare_to_build(*module, /*stacks_calls=*/false);
  const Describer described(*module, frozen.state);
  const std::unique_ptr<ir::Module> stacked = frozen.program->source().clone();
  const bool recurses = module->functions.size() > module->methods.size() &&
                        passes::prepare_to_build(*stacked, /*stacks_calls=*/true);
  aot::Plan plan = best_plan(described.model, recurses ? stacked.get() : nullptr, methods, capacity);

  std::unique_lock lock = runtime::jit::lock_plugin();
  const std::vector<aot::File> files = aot::write_library(plan, options, runtime::jit::plugin());
  lock.unlock();
  std::filesystem::create_directories(directory);
  for (const aot::File& file : files)
    archive::replace_file(directory / file.name, [&](const auto& append) { append(file.bytes); });
  return plan.warnings;
}

}  // namespace rushlight::api
