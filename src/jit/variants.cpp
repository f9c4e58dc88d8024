#include "jit/variants.h"

#include "jit/kernel_cache.h"
#include "jit/launch.h"

namespace rushlight::runtime::jit {

Variant::Variant(lowering::Region lowered, const Environment& environment, const Frame& frame)
    : region(std::move(lowered)),
      environment(environment),
      inputs(inputs_like(region.inputs, frame)),
      stop_pc(frame.code.pc_of(*region.stop)) {
  for (const ir::Value* value : region.live_values) result_registers.push_back(frame.code.operand_of(*value));
  const auto is_cotangent = [](const Input& input) {
    return input.source.from == lowering::Source::From::Cotangent;
  };
  const int first_gradient =
      frame.code.register_count + static_cast<int>(std::ranges::count_if(inputs, is_cotangent));
  for (int place : region.gradient_inputs) result_registers.push_back(first_gradient + place);
  for (const lowering::Recipe& recipe : region.outputs.recipes) {
    const bool is_constant = recipe.make == lowering::Recipe::Make::Constant;
    constants.push_back(is_constant ? Value::of_literal({.kind = recipe.kind, .text = recipe.text})
                                    : Value());
  }
}

void start_compiling(Tier::State& tier, Variant& variant) {
  variant.job = std::make_shared<Job>();
  variant.job->program = variant.region.program;
  variant.job->machine = codegen::machine_with(tier.settings.vectors);
  variant.job->cache = cache_directory();
  variant.phase = Variant::Phase::Compiling;
  if (tier.settings.mode == Mode::Always) {
    compile_now(*variant.job);
  } else {
    compile_later(variant.job);
  }
}

void activate(Tier::State& tier, Variant& variant) {
  const auto lock = lock_tiers();
  if (variant.phase != Variant::Phase::Compiling) return;
  variant.packs.clear();
  for (const schedule::FrozenPack& wanted : variant.job->frozen_packs) {
    const Input& input = *std::ranges::find(variant.inputs, wanted.input_word, &Input::word);
    const void* source =
        static_cast<const char*>(input.frozen_data) + wanted.offset * wanted.packing.element_bytes;
    std::weak_ptr<void>& shared = tier.packs[{source, wanted.packing}];
    std::shared_ptr<void> packed = shared.lock();
    if (packed == nullptr) shared = packed = pack_matrix(source, wanted.packing);
    variant.packs.emplace_back(wanted.word, std::move(packed));
  }
  variant.phase = variant.job->kernel != nullptr ? Variant::Phase::Ready : Variant::Phase::Declined;
}

bool matches(const Variant& variant, const Frame& frame, Found& found, Words& words) {
  const lowering::Region& region = variant.region;
  words.resize_for_overwrite(region.word_count);
  return gather(variant.inputs, frame, found, words.data()) &&
         (region.program == nullptr || guards_hold(*region.program, {words.data(), words.size()}));
}

}  // namespace rushlight::runtime::jit
