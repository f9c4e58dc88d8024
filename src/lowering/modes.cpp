#include "lowering/modes.h"

#include "lowering/autocast.h"
#include "lowering/rules/drawing.h"
#include "operators/table.h"

namespace rushlight::lowering {
namespace {

/// Whether each output is on a storage that the region made for it alone.
bool are_new(const Tracer& tracer, const Operand& inputs, const Operand& outputs) {
  if (!inputs.is_sequence() || !outputs.is_sequence()) return false;
  std::vector<int> seen;
  for (const Operand& input : inputs.items) {
    if (input.tensor) seen.push_back(input.tensor->storage);
  }
  for (const Operand& output : outputs.items) {
    if (output.opaque != nullptr) return false;
    if (!output.tensor) continue;
    const Storage& storage = tracer.storages[output.tensor->storage];
    if (storage.input >= 0 || storage.is_merged || storage.is_variable ||
        std::ranges::count(seen, output.tensor->storage) > 0)
      return false;
    seen.push_back(output.tensor->storage);
  }
  return true;
}

/// For the built-ins behind `sdpa_kernel`. Empty for any other.
std::optional<Operand> lower_attention_switch(const Modes& modes, Tracer& tracer, std::string_view name,
                                              std::span<const Operand> inputs) {
  if (name.find("_sdp_") == std::string_view::npos) return std::nullopt;
  uint8_t& kernels = tracer.state.switches.attention_kernels;
  for (unsigned bit = 1;
       const std::string kernel : {"math", "flash", "mem_efficient", "cudnn", "overrideable"}) {
    if (name == "torch._C._get_" + kernel + "_sdp_enabled")
      return Operand::of(tracer.builder.boolean((kernels & bit) != 0));
    if (name == "torch._C._set_sdp_use_" + kernel && inputs.size() == 1 && inputs[0].kind == ir::Kind::Bool) {
      const bool is_on = tracer.builder.decide(inputs[0].number);
      // Which calls the fused kernel takes is found by trying it.
      require(!is_on || (modes.attention_kernels & bit) != 0, "it switches on a kernel of attention");
      kernels = static_cast<uint8_t>(is_on ? kernels | bit : kernels & ~bit);
      return Operand();
    }
    bit *= 2;
  }
  return std::nullopt;
}

}  // namespace

void require_usual(const Modes& modes, const Spelling& call) {
  const operators::Row row = operators::row_of(call.name);
  require(!modes.has_replaced_kernels, "one of torch's own kernels has been replaced from Python");
  require(!modes.fills_empty || !row.has(operators::kUninitialized),
          "deterministic algorithms fill empty tensors");
  if (modes.defaults_to_device || row.placement != operators::Placement::Default) return;
  const auto device = std::ranges::find(call.keywords, "device");
  require(device != call.keywords.end() &&
              call.arguments[call.arguments.size() - (call.keywords.end() - device)].kind != ir::Kind::None,
          "the default device is another");
}

std::optional<Operand> lower_library_builtin(const Modes& modes, Tracer& tracer, std::string_view name,
                                             std::span<const Operand> inputs) {
  if (name == "library.enter" || name == "library.exit") {
    require(!modes.has_default_device, "a custom operator is called under a default device");
    return Operand();
  }
  if (name == "library.require_new" && inputs.size() == 3) {
    require(are_new(tracer, inputs[1], inputs[2]), "a custom operator may return one of its inputs");
    return Operand();
  }
  if (auto result = lower_attention_switch(modes, tracer, name, inputs)) return result;
  if (auto result = lower_autocast_builtin(tracer, name, inputs)) return result;
  if (auto result = lower_generator_builtin(tracer, name, inputs)) return result;
  if (name == "torch.get_default_dtype" && tracer.default_element)
    return Operand::of(Kind::Dtype, std::string(info(*tracer.default_element).name));
  if (name == "library.is_on_meta") return Operand::of(tracer.builder.boolean(false));
  if (name == "library.is_batched") {
    require(tracer.state.levels.empty(), "a custom operator has a vmap rule of its own");
    return Operand::of(tracer.builder.boolean(false));
  }
  return std::nullopt;
}

}  // namespace rushlight::lowering
