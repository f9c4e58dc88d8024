#pragma once

#include <optional>

#include "rewrites/components/partition.h"

namespace rushlight::primitives::components {

/// The dimensions of all tensors, by number. Those that go together index by index are cut alike, and cuts
/// carry over between those of which one is an affine function of the others.
class Dimensions {
 public:
  struct Facts {
    /// 0 if it varies.
    int64_t size = 0;
    /// It is never cut.
    bool is_whole = false;
    /// It runs over edges, atoms or the like.
    bool is_rows = false;
    /// It runs over the rows that a gather gives, and those that a scatter adds up.
    bool is_gathered = false;
    bool is_scattered = false;
    /// A dense matrix product runs along it, so it is never cut into many short parts.
    bool is_channels = false;
    /// Empty until it is cut.
    std::optional<Partition> partition;

    bool is_edges() const { return is_gathered && is_scattered; }
  };
  /// `target` is `offset` plus the sum of each of the `sources` times its step.
  struct Link {
    int target = 0;
    int64_t offset = 0;
    std::vector<int> sources;
    std::vector<int64_t> steps;
    /// Else it only passes on cuts that its dimensions have for other reasons.
    bool makes_cuts = false;
  };

  int add(int64_t size);
  Facts& operator[](int dimension) { return facts_[leader_of(dimension)]; }
  int leader_of(int dimension);
  /// Only before the first cut.
  void unite(int a, int b);
  /// Says whether that is news.
  bool separate(int dimension);
  /// Carries the cuts over the links until all agree, and are made of Parts.
  void spread_cuts();

  std::vector<Link> links;

 private:
  bool refine(int dimension, std::span<const uint64_t> keys);
  bool follow(const Link& link);
  bool straighten(Facts& facts);

  std::vector<int> leaders_;
  std::vector<Facts> facts_;
  /// For each link, how many parts its dimensions had when it was last followed.
  std::vector<int64_t> followed_;
};

}  // namespace rushlight::primitives::components
