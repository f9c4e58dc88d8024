#pragma once

#include <bit>
#include <memory>
#include <mutex>

#include "interpreter/overrides.h"
#include "quantizing/weights.h"

// What a program's layers are given when it runs on the user's inputs.

namespace rushlight::quantizing {

/// The arguments of `rushlight::round_to_steps`.
struct Steps {
  double step = 1;
  int64_t low = 0;
  int64_t high = 0;
  /// The norm of the change to the numbers that were seen, over theirs.
  double error = 0;

  int bits() const { return std::bit_width(static_cast<uint64_t>(high - low)); }
};

/// The activations that came to one site.
class Statistics {
 public:
  /// Their dimension `axis` is the one that is summed. `has_range` asks for `best_steps` too.
  Statistics(int64_t axis, bool has_range) : axis_(axis), has_range_(has_range) {}

  /// What the layer is to be given in their place.
  at::Tensor pass(const at::Tensor& activations);
  /// From now on nothing is counted, and what passes is rounded to these.
  void try_steps(std::optional<Steps> steps) {
    is_counting_ = false;
    tried_ = steps;
  }

  bool is_finite() const { return is_finite_; }
  /// For each term. Undefined if nothing came.
  at::Tensor mean_squares() const;
  at::Tensor means() const { return sums_.div(rows_).to(at::kFloat); }
  bool is_all_zeros() const { return squares_.max().item<double>() == 0; }
  bool has_negatives() const;
  /// The range of so many bits that changes them least. More than 8 leave room above all that came.
  Steps best_steps(int bits) const;

 private:
  void add(const at::Tensor& activations);

  int64_t axis_;
  bool has_range_;
  std::mutex mutex_;
  bool is_finite_ = true;
  bool is_counting_ = true;
  std::optional<Steps> tried_;
  at::Tensor sums_;
  at::Tensor squares_;
  int64_t rows_ = 0;
  /// By the first 16 bits of a float32, so that one pass does for any range.
  std::vector<int64_t> counts_;
};

using Observations = std::map<const Site*, std::shared_ptr<Statistics>>;

/// A copy of the module that passes the activations of each site of `weights` through an opaque node. Their
/// implementations go in `overrides`, and fill `observations`.
std::unique_ptr<ir::Module> observe(ir::Module& module, const std::vector<Weight>& weights,
                                    runtime::Overrides& overrides, Observations& observations);

}  // namespace rushlight::quantizing
