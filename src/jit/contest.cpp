#include "jit/contest.h"

#include <algorithm>
#include <chrono>

#include "jit/compiler.h"

namespace rushlight::runtime::jit {
namespace {

using Side = Contest::Side;

/// The first of these finds the caches cold.
constexpr int kFirstRuns = 3;
constexpr size_t kPairs = 5;
/// The kernel for fixed sizes stays once it has been as fast in so many pairs.
constexpr int kPairsToStay = 2;
/// In nanoseconds. A lesser difference is within the noise of a clock and a call.
constexpr int64_t kLeastGap = 5000;

bool is_slower(int64_t fixed, int64_t general) { return fixed > general + std::max(general / 10, kLeastGap); }

int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

struct Pretence {
  std::atomic<bool> is_on = false;
  std::mutex mutex;
  std::vector<int64_t> times[2];
};

/// Never destroyed, since a thread may run kernels while the process ends.
Pretence& pretence() {
  static Pretence& kept = *new Pretence;
  return kept;
}

}  // namespace

void Contest::open(Variant* general, int64_t nanoseconds) {
  general_ = general;
  baseline_ = nanoseconds;
  is_open_ = true;
}

Side Contest::next() const {
  const std::scoped_lock lock(mutex_);
  return first_runs_ == kFirstRuns && times_[0].size() == times_[1].size() ? Side::General : Side::Fixed;
}

bool Contest::record(Side side, int64_t nanoseconds) {
  const std::scoped_lock lock(mutex_);
  if (!is_open() || nanoseconds == 0) return false;
  if (first_runs_ < kFirstRuns) {
    ++first_runs_;
    if (!is_slower(nanoseconds, baseline_)) close();
    return false;
  }
  auto& [general, fixed] = times_;
  // Two threads may have taken the same turn.
  if ((side == Side::General) != (general.size() == fixed.size())) return false;
  (side == Side::General ? general : fixed).push_back(nanoseconds);
  int kept_up = 0;
  for (size_t pair = 0; pair < fixed.size(); ++pair) kept_up += is_slower(fixed[pair], general[pair]) ? 0 : 1;
  if (kept_up < kPairsToStay && fixed.size() < kPairs) return false;
  close();
  if (kept_up == kPairsToStay || !is_slower(std::ranges::min(fixed), std::ranges::min(general))) return false;
  slowdown_ = static_cast<double>(std::ranges::min(fixed)) / static_cast<double>(std::ranges::min(general));
  return true;
}

double Contest::slowdown() const {
  const std::scoped_lock lock(mutex_);
  return slowdown_;
}

Stopwatch::Stopwatch(Side side) : side_(side), was_compiling_(is_compiling()), start_(now()) {}

int64_t Stopwatch::nanoseconds() const {
  if (Pretence& given = pretence(); given.is_on) {
    const std::scoped_lock lock(given.mutex);
    std::vector<int64_t>& times = given.times[static_cast<int>(side_)];
    if (!times.empty()) return *std::rotate(times.begin(), times.begin() + 1, times.end());
  }
  return was_compiling_ || is_compiling() ? 0 : std::max<int64_t>(now() - start_, 1);
}

void pretend_kernel_times(std::vector<int64_t> general, std::vector<int64_t> fixed) {
  Pretence& given = pretence();
  const std::scoped_lock lock(given.mutex);
  given.is_on = !general.empty() || !fixed.empty();
  given.times[0] = std::move(general);
  given.times[1] = std::move(fixed);
}

}  // namespace rushlight::runtime::jit
