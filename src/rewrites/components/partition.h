#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace rushlight::primitives::components {

/// The indices `first`, `first + step` and so on.
struct Part {
  int64_t first = 0;
  int64_t step = 1;
  int64_t count = 1;
  bool operator==(const Part&) const = default;
};

/// Divides the indices of one dimension into sets.
class Partition {
 public:
  /// A part with fewer indices would leave most lanes of a vector idle.
  static constexpr int64_t kShortestPart = 8;

  explicit Partition(int64_t size) : labels_(size), parts_{{0, 1, size}} {}

  int count() const { return count_; }
  int64_t size() const { return std::ssize(labels_); }
  /// The set that has an index.
  int label(int64_t index) const { return labels_[index]; }
  /// Only right after `straighten`.
  const std::vector<Part>& parts() const { return parts_; }

  // Each says whether it has changed anything.
  /// Parts the indices whose keys differ.
  bool refine(std::span<const uint64_t> keys);
  bool separate_all();
  /// Cuts the sets into few Parts, each of which is long or has one index.
  bool straighten();

 private:
  std::vector<int> labels_;
  int count_ = 1;
  std::vector<Part> parts_;
};

}  // namespace rushlight::primitives::components
