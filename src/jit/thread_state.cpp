#include "jit/thread_state.h"

#include <ATen/Context.h>
#include <torch/csrc/autograd/anomaly_mode.h>

#include <algorithm>
#include <atomic>

#include "aten/default_device.h"
#include "lowering/rules/decompose.h"

namespace rushlight::runtime::jit {
namespace {

using primitives::Operand;
using primitives::require;

std::atomic<bool> kernels_replaced = false;

/// Whether each output is on a storage that the region made for it alone.
bool are_new(const primitives::Tracer& tracer, const Operand& inputs, const Operand& outputs) {
  if (!inputs.is_sequence() || !outputs.is_sequence()) return false;
  std::vector<int> seen;
  for (const Operand& input : inputs.items) {
    if (input.tensor) seen.push_back(input.tensor->storage);
  }
  for (const Operand& output : outputs.items) {
    if (output.opaque != nullptr) return false;
    if (!output.tensor) continue;
    const primitives::Storage& storage = tracer.storages[output.tensor->storage];
    if (storage.input >= 0 || storage.is_merged || storage.is_variable ||
        std::ranges::count(seen, output.tensor->storage) > 0)
      return false;
    seen.push_back(output.tensor->storage);
  }
  return true;
}

}  // namespace

ThreadState ThreadState::current() {
  const at::Context& flags = at::globalContext();
  const bool has_default = default_device_depth() > 0;
  return {.has_default_device = has_default,
          .defaults_to_cpu = !has_default || default_device().value_or(c10::kCPU).is_cpu(),
          .fills_empty = flags.deterministicAlgorithms() && flags.deterministicFillUninitializedMemory(),
          .fuses_attention = flags.userEnabledFlashSDP(),
          .detects_anomalies = torch::autograd::AnomalyMode::is_enabled(),
          .has_replaced_kernels = kernels_replaced.load(std::memory_order_relaxed)};
}

void ThreadState::require_usual(const primitives::Spelling& call) const {
  require(!has_replaced_kernels, "one of torch's own kernels has been replaced from Python");
  require(fuses_attention || call.name != "scaled_dot_product_attention", "fused attention is switched off");
  require(!fills_empty || call.name.find("empty") == std::string_view::npos,
          "deterministic algorithms fill empty tensors");
  if (defaults_to_cpu || !follows_default_device("aten::" + std::string(call.name))) return;
  const auto device = std::ranges::find(call.keywords, "device");
  require(device != call.keywords.end() &&
              call.arguments[call.arguments.size() - (call.keywords.end() - device)].kind != ir::Kind::None,
          "the default device is not the CPU");
}

std::optional<Operand> ThreadState::lower_builtin(primitives::Tracer& tracer, std::string_view name,
                                                  std::span<const Operand> inputs) const {
  if (name == "library.enter" || name == "library.exit") {
    require(!has_default_device, "a custom operator is called under a default device");
    return Operand();
  }
  if (name == "library.require_new" && inputs.size() == 3) {
    require(are_new(tracer, inputs[1], inputs[2]), "a custom operator may return one of its inputs");
    return Operand();
  }
  if (name == "library.is_on_meta") return Operand::of(tracer.builder.boolean(false));
  if (name == "library.is_batched") {
    require(tracer.state.levels.empty(), "a custom operator has a vmap rule of its own");
    return Operand::of(tracer.builder.boolean(false));
  }
  return std::nullopt;
}

void set_kernels_replaced(bool replaced) { kernels_replaced = replaced; }

}  // namespace rushlight::runtime::jit
