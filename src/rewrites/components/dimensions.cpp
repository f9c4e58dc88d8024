#include "rewrites/components/dimensions.h"

#include <algorithm>
#include <utility>

#include "rewrites/components/constants.h"

namespace rushlight::primitives::components {
namespace {

constexpr int64_t kLongestCut = 1 << 15;
constexpr int kMostParts = 256;

uint64_t mixed(uint64_t hash, int label) { return ((hash ^ (hash >> 29)) + label + 1) * 0x9e3779b97f4a7c15U; }

int label_in(const Dimensions::Facts& facts, int64_t index) {
  return facts.partition ? facts.partition->label(index) : 0;
}

int count_in(const Dimensions::Facts& facts) { return facts.partition ? facts.partition->count() : 1; }

}  // namespace

int Dimensions::add(int64_t size) {
  facts_.push_back({.size = size, .is_whole = size <= 1 || size > kLongestCut, .is_rows = size == 0});
  return leaders_.emplace_back(static_cast<int>(leaders_.size()));
}

int Dimensions::leader_of(int dimension) {
  while (leaders_[dimension] != dimension) dimension = leaders_[dimension] = leaders_[leaders_[dimension]];
  return dimension;
}

void Dimensions::unite(int a, int b) {
  Facts& kept = (*this)[a];
  const Facts& other = (*this)[b];
  kept.is_whole |= other.is_whole || kept.size != other.size;
  kept.is_rows |= other.is_rows;
  leaders_[leader_of(b)] = leader_of(a);
}

bool Dimensions::separate(int dimension) {
  Facts& facts = (*this)[dimension];
  if (facts.is_whole) return false;
  return (facts.partition ? *facts.partition : facts.partition.emplace(facts.size)).separate_all();
}

bool Dimensions::refine(int dimension, std::span<const uint64_t> keys) {
  Facts& facts = (*this)[dimension];
  if (facts.is_whole || std::ranges::count(keys, keys[0]) == std::ssize(keys)) return false;
  return (facts.partition ? *facts.partition : facts.partition.emplace(facts.size)).refine(keys);
}

bool Dimensions::follow(const Link& link) {
  const Facts& target = (*this)[link.target];
  std::vector<int64_t> sizes;
  for (int source : link.sources) sizes.push_back((*this)[source].size);
  const std::vector<int64_t> images = offsets_of(link.offset, sizes, link.steps);
  if (std::ranges::min(images) < 0 || std::ranges::max(images) >= target.size) return false;

  // Two indices of a source stay together if the target keeps their images together, whatever the others are.
  bool changed = false;
  std::vector<uint64_t> target_keys(target.size);
  for (int64_t image : images) target_keys[image] = 1;
  int64_t inner = std::ssize(images);
  for (size_t k = 0; k < sizes.size(); ++k) {
    inner /= sizes[k];
    std::vector<uint64_t> keys(sizes[k]);
    for (int64_t i = 0; i < std::ssize(images); ++i) {
      uint64_t& key = keys[i / inner % sizes[k]];
      key = mixed(key, label_in(target, images[i]));
    }
    changed |= refine(link.sources[k], keys);
    const Facts& source = (*this)[link.sources[k]];
    for (int64_t i = 0; i < std::ssize(images); ++i)
      target_keys[images[i]] = mixed(target_keys[images[i]], label_in(source, i / inner % sizes[k]));
  }
  return refine(link.target, target_keys) || changed;
}

bool Dimensions::straighten(Facts& facts) {
  if (!facts.partition) return false;
  const bool changed = facts.partition->straighten();
  const int64_t singles = std::ranges::count(facts.partition->parts(), 1, &Part::count);
  if (facts.partition->count() > kMostParts || (facts.is_channels && singles > Partition::kShortestPart)) {
    facts.partition.reset();
    facts.is_whole = true;
  }
  return changed;
}

void Dimensions::spread_cuts() {
  followed_.resize(links.size());
  for (bool changed = true; changed;) {
    changed = false;
    for (size_t i = 0; i < links.size(); ++i) {
      const Link& link = links[i];
      int64_t parts = count_in((*this)[link.target]);
      int64_t elements = 1;
      bool is_open = !(*this)[link.target].is_whole;
      for (int source : link.sources) {
        parts += count_in((*this)[source]) - 1;
        is_open &=
            !(*this)[source].is_rows && (elements *= (*this)[source].size) <= (*this)[link.target].size;
        if (!is_open) break;
      }
      if (is_open && (parts > 1 || link.makes_cuts) && std::exchange(followed_[i], parts) != parts)
        changed |= follow(link);
    }
    // Only now, since what one link leaves over may be what the others take.
    if (changed) continue;
    for (Facts& facts : facts_) changed |= straighten(facts);
  }
}

}  // namespace rushlight::primitives::components
