#include "jit/variants.h"

#include "jit/kernel_cache.h"

namespace rushlight::runtime::jit {

void start_compiling(Tier::State& tier, Variant& variant) {
  variant.job = std::make_shared<Job>();
  variant.job->program = variant.region.program;
  variant.job->word_count = variant.region.word_count;
  variant.job->target = tier.settings.target;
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
  for (const fusion::FrozenPack& wanted : variant.job->frozen_packs) {
    const Input& input = *std::ranges::find(variant.region.inputs, wanted.input_word, &Input::word);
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
  const Region& region = variant.region;
  words.resize_for_overwrite(region.word_count);
  return gather(region.inputs, frame, found, words.data()) &&
         (region.program == nullptr || guards_hold(*region.program, {words.data(), words.size()}));
}

}  // namespace rushlight::runtime::jit
