#pragma once

#include <array>
#include <deque>

#include "jit/compiler.h"
#include "jit/inputs.h"
#include "jit/settings.h"
#include "jit/tier.h"
#include "lowering/region.h"

// What a tier knows of the regions that it has found.

namespace rushlight::runtime::jit {

/// A count that threads may share. It may miss a little, and takes no lock.
class Tally {
 public:
  int64_t get() const { return count_.load(std::memory_order_relaxed); }
  int64_t set(int64_t count) {
    count_.store(count, std::memory_order_relaxed);
    return count;
  }
  int64_t add() { return set(get() + 1); }

 private:
  std::atomic<int64_t> count_ = 0;
};

/// A region for one sort of call.
struct Variant {
  enum class Phase : uint8_t {
    Compiling,
    Ready,
    /// The calls that it matches are interpreted.
    Declined,
    /// It matches no call any more.
    Retired,
  };

  /// For a region that has just been lowered from this frame.
  Variant(lowering::Region lowered, const Environment& environment, const Frame& frame);

  const lowering::Region region;
  const Environment environment;
  const std::vector<Input> inputs;
  /// Where each of the region's results goes.
  std::vector<int> result_registers;
  /// By recipe. None for one that makes no constant.
  std::vector<Value> constants;

  bool is_specialised = false;
  std::shared_ptr<Job> job;
  std::atomic<Phase> phase = Phase::Declined;
  int stop_pc = 0;
  /// The registers whose last use is in the region.
  std::vector<Operand> releases;
  bool writes_inputs = false;
  /// Frozen weights, each with the word that takes its address.
  std::vector<std::pair<int, std::shared_ptr<void>>> packs;

  /// The backward passes that have been asked for. Guarded by `lock_tiers`.
  std::vector<std::unique_ptr<Variant>> backwards;

  Tally runs;
  Tally failures;
  /// The code of the last.
  Tally last_failure;
  /// How often some sizes have been seen, by their hash.
  struct Sighting {
    Tally hash;
    Tally count;
  };
  std::array<Sighting, 16> sightings;
};

/// A node at which a region may begin.
struct Head {
  static constexpr int kMostGeneral = 8;
  static constexpr int kMostSpecialised = 4;
  static constexpr int kMostDeclined = 8;

  const ir::Function* function = nullptr;
  const ir::Node* node = nullptr;
  bool may_lower = true;
  std::atomic<bool> reached = false;
  /// Some call has matched no variant when there could be no more.
  std::atomic<bool> overflowed = false;
  std::atomic<int> specialised = 0;
  bool takes_control = true;

  /// Filled in order, and never changed once counted.
  std::vector<std::unique_ptr<Variant>> variants;
  std::atomic<int> count = 0;
};

struct Tier::State {
  const ir::Module& module;
  const Settings settings;
  /// Why nothing is compiled, or nothing.
  std::string disabled;
  std::deque<Head> heads;
  /// Guarded by `lock_tiers`.
  std::map<const ir::Function*, lowering::Survey> surveys;
  /// So that variants share their packed weights. The key's address is kept alive by those that do.
  std::map<std::pair<const void*, kernel::Packing>, std::weak_ptr<void>> packs;
};

using Words = c10::SmallVector<Word, 96>;

/// The caller holds `lock_tiers`.
void start_compiling(Tier::State& tier, Variant& variant);
/// Makes it ready to run, or declines it, once its job is done.
void activate(Tier::State& tier, Variant& variant);
/// Whether it is for the values in this frame, which are then in `found` and `words`.
bool matches(const Variant& variant, const Frame& frame, Found& found, Words& words);

}  // namespace rushlight::runtime::jit
