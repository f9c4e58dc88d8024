#include "jit/variants.h"

#include "codegen/cpu/host_machine.h"
#include "jit/kernel_cache.h"

namespace rushlight::runtime::jit {

Variant::Variant(lowering::Region lowered, const Environment& environment, const FrameSignature& signature)
    : region(std::move(lowered)),
      environment(environment),
      inputs(signature.inputs_like(region.inputs)),
      resized_slots(signature.changes().resized),
      stop_pc(signature.code().pc_of(*region.stop)),
      growths(region.outputs.appends.size()) {
  for (size_t i = 0; i < region.counts.size(); ++i) counts[i].set(region.counts[i]);
  for (const ir::Value* value : region.live_values)
    result_registers.push_back(signature.code().operand_of(*value));
  const auto is_cotangent = [](const Input& input) {
    return input.source.from == lowering::Source::From::Cotangent;
  };
  const int first_gradient =
      signature.code().register_count + static_cast<int>(std::ranges::count_if(inputs, is_cotangent));
  for (int place : region.gradient_inputs) result_registers.push_back(first_gradient + place);
  for (const lowering::Recipe& recipe : region.outputs.recipes) {
    const bool is_constant = recipe.make == lowering::Recipe::Make::Constant;
    constants.push_back(is_constant ? Value::of_literal({.kind = recipe.kind, .text = recipe.text})
                                    : Value());
  }
}

std::shared_ptr<Job> new_job(const Tier::State& tier) {
  auto job = std::make_shared<Job>();
  job->packed_copies = tier.packed_copies;
  job->machine = codegen::host_machine_with(tier.settings.vectors);
  job->machine.allows_winograd = tier.settings.allows_winograd && !tier.shuns_winograd;
  job->cache = cache_directory();
  return job;
}

void assign_job(Variant& variant, std::shared_ptr<Job> job) {
  job->program = variant.region.program;
  for (const Input& input : variant.inputs) {
    if (input.frozen) job->frozen_inputs.push_back(input.frozen_memory());
  }
  variant.job = std::move(job);
  variant.phase = Variant::Phase::Compiling;
}

void start_compiling(Tier::State& tier, Variant& variant) {
  assign_job(variant, new_job(tier));
  if (tier.settings.mode == Mode::Always) {
    compile_now(*variant.job);
  } else {
    compile_later(variant.job);
  }
}

void activate(Variant& variant) {
  Variant::Phase expected = Variant::Phase::Compiling;
  variant.phase.compare_exchange_strong(
      expected, variant.job->kernel != nullptr ? Variant::Phase::Ready : Variant::Phase::Declined);
}

void publish(Head& head, std::unique_ptr<Variant> variant) {
  if (variant->is_specialised) {
    ++head.specialised;
    variant->contest.open(head.rival.first, head.rival.second);
  }
  // Sized once, before any reader can see an element.
  if (head.variants.empty())
    head.variants.resize(Head::kMostGeneral + Head::kMostSpecialised + Head::kMostDeclined);
  const int count = head.count;
  head.variants[count] = std::move(variant);
  head.count.store(count + 1, std::memory_order_release);
}

void adopt_pending(Head& head) {
  if (head.pending == nullptr || !(head.pending->job->is_lowered || head.pending->job->done)) return;
  if (head.pending->variant != nullptr) {
    publish(head, std::move(head.pending->variant));
  } else {
    // Lowering has thrown. A call will try for itself.
    head.lowers_later = false;
  }
  head.pending = nullptr;
  head.is_pending = false;
}

void guess_counts(const Variant& variant, std::span<const int64_t> known, Words& words) {
  for (size_t i = 0; const int word : variant.region.count_words) {
    words[word] = words[word + 1] = i < known.size() ? known[i] : variant.counts[i].get();
    ++i;
  }
}

bool matches(const Variant& variant, const Frame& frame, Found& found, Words& words,
             std::span<const int64_t> counts) {
  const lowering::Region& region = variant.region;
  words.resize_for_overwrite(region.word_count);
  guess_counts(variant, counts, words);
  return gather(variant.inputs, frame, found, words.data()) &&
         (region.program == nullptr || guards_hold(*region.program, {words.data(), words.size()}));
}

}  // namespace rushlight::runtime::jit
