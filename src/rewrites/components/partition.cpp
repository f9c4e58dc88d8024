#include "rewrites/components/partition.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace rushlight::primitives::components {
namespace {

using Indices = std::vector<int64_t>;

/// One after the other.
std::vector<Part> runs_in(const Indices& indices) {
  std::vector<Part> runs;
  for (int64_t index : indices) {
    if (!runs.empty() && runs.back().count == 1) runs.back().step = index - runs.back().first;
    if (!runs.empty() && index == runs.back().first + runs.back().step * runs.back().count) {
      ++runs.back().count;
    } else {
      runs.push_back({index});
    }
  }
  return runs;
}

/// The runs, or else fewer parts that take turns.
std::vector<Part> parts_of(const Indices& indices) {
  std::vector<Part> runs = runs_in(indices);
  const int64_t count = std::ssize(indices);
  for (int64_t period = 2; period < std::ssize(runs); ++period) {
    const int64_t step = indices[period] - indices[0];
    int64_t i = period;
    while (i < count && indices[i] - indices[i - period] == step) ++i;
    if (i < count) continue;
    runs.clear();
    for (int64_t k = 0; k < period; ++k)
      runs.push_back({indices[k], step, (count - k + period - 1) / period});
  }
  return runs;
}

}  // namespace

bool Partition::refine(std::span<const uint64_t> keys) {
  std::map<std::pair<int, uint64_t>, int> sets;
  for (size_t i = 0; i < labels_.size(); ++i)
    labels_[i] = sets.try_emplace({labels_[i], keys[i]}, static_cast<int>(sets.size())).first->second;
  return std::exchange(count_, static_cast<int>(sets.size())) != static_cast<int>(sets.size());
}

bool Partition::separate_all() {
  std::iota(labels_.begin(), labels_.end(), 0);
  return std::exchange(count_, static_cast<int>(size())) != size();
}

bool Partition::straighten() {
  if (count_ == 1) return false;
  std::vector<Indices> sets(count_);
  for (int64_t i = 0; i < size(); ++i) sets[labels_[i]].push_back(i);
  parts_.clear();
  for (const Indices& set : sets) {
    for (const Part& part : parts_of(set)) {
      if (part.count >= kShortestPart) parts_.push_back(part);
      for (int64_t i = 0; part.count < kShortestPart && i < part.count; ++i)
        parts_.push_back({part.first + i * part.step});
    }
  }
  std::ranges::sort(parts_, {}, &Part::first);
  for (int label = 0; const Part& part : parts_) {
    for (int64_t i = 0; i < part.count; ++i) labels_[part.first + i * part.step] = label;
    ++label;
  }
  return std::exchange(count_, static_cast<int>(parts_.size())) != std::ssize(parts_);
}

}  // namespace rushlight::primitives::components
