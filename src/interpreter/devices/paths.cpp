#include "interpreter/devices/paths.h"

#include <algorithm>

namespace rushlight::runtime::placement {
namespace {

/// Alternating leaves most loops at once, but two tests can keep step with each other for ever.
constexpr size_t kMostAlternations = 8;

}  // namespace

bool Paths::next() {
  taken_.clear();
  history_.clear();
  if (detour_) {
    route_ = *std::move(detour_);
    detour_.reset();
    return true;
  }
  std::erase_if(untried_, [&](const Untried& one) { return tried_.contains(one.outcome); });
  if (untried_.empty()) return false;
  // An arm that no run has entered comes before a new way into one that some run has.
  auto chosen = std::ranges::find_if(untried_, [&](const Untried& one) {
    return !covered_.contains({std::get<0>(one.outcome), std::get<2>(one.outcome)});
  });
  if (chosen == untried_.end()) chosen = untried_.begin();
  route_ = std::move(chosen->route);
  untried_.erase(chosen);
  return true;
}

bool Paths::decide(const ir::Node& test, uint64_t situation) {
  if (taken_.size() == route_.size()) route_.push_back(choose(test, situation));
  const bool outcome = route_[taken_.size()];
  taken_.emplace_back(&test, situation, outcome);
  tried_.emplace(&test, situation, outcome);
  covered_.emplace(&test, outcome);
  history_[&test].push_back(outcome);
  return outcome;
}

void Paths::finish(bool failed) {
  if (!failed) return survived_.insert(taken_.begin(), taken_.end());
  for (; !taken_.empty(); taken_.pop_back()) {
    const auto [test, situation, outcome] = *fatal_.insert(taken_.back()).first;
    if (fatal_.contains({test, situation, !outcome})) continue;
    if (survived_.contains({test, situation, !outcome})) return;
    route_.resize(taken_.size());
    route_.back() = !outcome;
    detour_ = route_;
    return;
  }
}

bool Paths::choose(const ir::Node& test, uint64_t situation) {
  const bool avoids_true = fatal_.contains({&test, situation, true});
  if (avoids_true != fatal_.contains({&test, situation, false})) return !avoids_true;
  if (!tried_.contains({&test, situation, true})) {
    untried_.push_back({{&test, situation, false}, route_});
    untried_.back().route.push_back(false);
    return true;
  }
  const std::vector<bool>& earlier = history_[&test];
  if (!tried_.contains({&test, situation, false}) || earlier.empty()) return false;
  return earlier.size() < kMostAlternations ? !earlier.back() : std::bernoulli_distribution()(random_);
}

}  // namespace rushlight::runtime::placement
