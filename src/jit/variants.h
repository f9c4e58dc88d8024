#pragma once

#include <array>
#include <deque>

#include "jit/compiler.h"
#include "jit/contest.h"
#include "jit/inputs.h"
#include "jit/settings.h"
#include "jit/tier.h"
#include "lowering/counts.h"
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

  /// For a region that has been lowered for this signature.
  Variant(lowering::Region lowered, const Environment& environment, const FrameSignature& signature);

  bool is_on_gpu() const { return !where.device.is_cpu(); }
  /// Whether it is for a thread in this state.
  bool suits(const Environment& now) const {
    return environment == now && (!is_on_gpu() || suits_current_device());
  }
  bool suits_current_device() const;

  const lowering::Region region;
  const Environment environment;
  const RegionDevice where;
  const std::vector<Input> inputs;
  /// The slots whose sizes it does not count on. Its backward passes must be lowered likewise.
  const std::set<int> resized_slots;
  /// Where each of the region's results goes.
  std::vector<int> result_registers;
  /// By recipe. None for one that makes no constant.
  std::vector<Value> constants;

  bool is_specialised = false;
  bool is_backward = false;
  std::shared_ptr<Job> job;
  std::atomic<Phase> phase = Phase::Declined;
  int stop_pc = 0;
  /// The registers whose last use is in the region.
  std::vector<Operand> releases;
  bool writes_inputs = false;
  bool draws = false;

  /// The backward passes that have been asked for. Guarded by `lock_tiers`.
  std::vector<std::unique_ptr<Variant>> backwards;

  /// Those of its last run, which the next is likely to have too.
  std::array<Tally, lowering::Counts::kMost> counts;
  Tally runs;
  /// The grains of work that its last run had for threads, and the times that it entered their pool.
  Tally shared_work;
  Tally pool_entries;
  Tally releases_of_weights;
  /// What the runs so far say of one of the region's appends.
  struct Growth {
    Tally last_length;
    /// Whether the last room that it began has been appended to.
    Tally has_paid;
    /// The runs since then, and how many are to pass before the next.
    Tally waited;
    Tally wait;
  };
  std::vector<Growth> growths;
  Tally appends_in_place;
  Tally copied_appends;
  Tally failures;
  /// The code of the last.
  Tally last_failure;
  /// How often some sizes have been seen, by their hash.
  struct Sighting {
    Tally hash;
    Tally count;
    /// In nanoseconds, or 0.
    Tally best_time;
  };
  std::array<Sighting, 16> sightings;
  /// Of a kernel for fixed sizes.
  Contest contest;
};

/// A variant that is being lowered in the background.
struct Pending {
  FrameSignature signature;
  bool is_specialised = false;
  std::shared_ptr<Job> job;
  /// Set by the time that the job is lowered, unless that has failed.
  std::unique_ptr<Variant> variant;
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
  bool takes_counts = true;
  /// It begins a long method, whose lowering would hold a call up unless it is left to the background.
  bool is_long = false;
  bool lowers_later = false;
  /// Guarded by `lock_tiers`. The flag says without the lock whether there is one.
  std::unique_ptr<Pending> pending;
  std::atomic<bool> is_pending = false;
  /// The general kernel that the next one for fixed sizes comes from, and its best time for those. Guarded
  /// too.
  std::pair<Variant*, int64_t> rival;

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
  /// Its data have proved too uneven for that method.
  std::atomic<bool> shuns_winograd = false;
  /// Guarded by `lock_tiers`.
  SlotChanges slot_changes = SlotChanges::expected_in(module);
  std::map<const ir::Function*, lowering::Survey> surveys;
  lowering::Survey& survey_of(const ir::Function& function) {
    return surveys.try_emplace(&function, function).first->second;
  }
  std::shared_ptr<PackedCopies> packed_copies = std::make_shared<PackedCopies>();
};

using Words = c10::SmallVector<Word, 96>;

std::shared_ptr<Job> new_job(const Tier::State& tier, c10::Device device);
/// Makes it the variant's, and gives it the variant's program and weights.
void assign_job(Variant& variant, std::shared_ptr<Job> job);
/// The caller holds `lock_tiers`.
void start_compiling(Tier::State& tier, Variant& variant);
/// Makes it ready to run, or declines it, once its job is done.
void activate(Variant& variant);
/// The caller holds `lock_tiers`.
void publish(Head& head, std::unique_ptr<Variant> variant);
/// Publishes the head's pending variant, if that has been lowered. The caller holds `lock_tiers`.
void adopt_pending(Head& head);
/// Puts the counts that are `known` in their words, and after them those of the variant's last run.
void guess_counts(const Variant& variant, std::span<const int64_t> known, Words& words);
/// Whether it is for the values in this frame, which are then in `found` and `words`.
bool matches(const Variant& variant, const Frame& frame, Found& found, Words& words,
             std::span<const int64_t> counts = {});

}  // namespace rushlight::runtime::jit
