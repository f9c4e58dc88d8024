#include "jit/variants.h"

#include "codegen/cpu/host_machine.h"
#include "ir/places.h"
#include "jit/kernel_cache.h"

namespace rushlight::runtime::jit {

Variant::Variant(lowering::Region lowered, const Environment& environment, const FrameSignature& signature)
    : region(std::move(lowered)),
      environment(environment),
      where(signature.device()),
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

bool Variant::suits_current_device() const {
  const c10::Device unnamed(where.device.type());
  if (where.is_current && !region.needs_current_device && environment.default_device != unnamed) return true;
  return (gpu::current_device(unnamed.type()) == where.device) == where.is_current;
}

std::shared_ptr<Job> new_job(const Tier::State& tier, c10::Device device) {
  auto job = std::make_shared<Job>();
  if (!device.is_cpu()) {
    job->gpu = {.device = device,
                .platform = &gpu::Platform::of(device.type()),
                .may_replay = tier.settings.allows_cuda_graphs};
  }
  job->packed_copies = tier.packed_copies;
  job->machine = codegen::host_machine_with(tier.settings.vectors);
  job->machine.allows_winograd = tier.settings.allows_winograd && !tier.shuns_winograd;
  job->cache = cache_directory();
  return job;
}

void assign_job(Variant& variant, std::shared_ptr<Job> job) {
  job->program = variant.region.program;
  for (const Input& input : variant.inputs) {
    if (input.frozen && !job->gpu) job->frozen_inputs.push_back(input.frozen_memory());
  }
  if (job->gpu) {
    const lowering::Region& region = variant.region;
    for (const int site : region.asserted_sites) {
      const ir::Node& node = *region.sites[site - 1];
      job->gpu->assertions[site] =
          node.location != nullptr ? ir::describe_place(*node.location) : node.kind();
    }
    job->gpu->may_replay &= variant.is_specialised || region.symbolic_words.empty();
    job->gpu->compares = variant.is_backward;
    job->gpu->writes_inputs = std::ranges::any_of(variant.inputs, &Input::written);
  }
  variant.job = std::move(job);
  variant.phase = Variant::Phase::Compiling;
}

void start_compiling(Tier::State& tier, Variant& variant) {
  assign_job(variant, new_job(tier, variant.where.device));
  if (tier.settings.mode == Mode::Always) {
    compile_now(*variant.job);
  } else {
    compile_later(variant.job);
  }
}

void activate(Variant& variant) {
  Variant::Phase expected = Variant::Phase::Compiling;
  const bool is_built = variant.job->kernel != nullptr || variant.job->gpu_kernel != nullptr;
  variant.phase.compare_exchange_strong(expected,
                                        is_built ? Variant::Phase::Ready : Variant::Phase::Declined);
}

void publish(Head& head, std::unique_ptr<Variant> variant) {
  if (variant->is_specialised) {
    ++head.specialised;
    // A call does not wait for a GPU, so its time would say nothing.
    if (!variant->is_on_gpu()) variant->contest.open(head.rival.first, head.rival.second);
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
