#pragma once

#include "quantizing/flow.h"

// The tensors to quantise. Slots that share elements, as tied weights and their folded views do, are parts of
// one.

namespace rushlight::quantizing {

/// A slot that holds all or some of a weight.
struct Part {
  size_t slot = 0;
  at::Tensor tensor;
  /// Whether it is a box of the weight with its dimensions in another order. Otherwise only its strides say
  /// what it is, and the rest is empty.
  bool is_box = false;
  /// The weight's dimension for each of its own, or -1 for one of size 1.
  std::vector<int> axes;
  /// For each of the weight's dimensions.
  std::vector<int64_t> starts;
  std::vector<int64_t> lengths;
  std::vector<Use> uses;
};

struct Weight {
  /// Its dotted name.
  std::string name;
  /// Its dimensions are in the order of their memory, and none has size 1.
  at::Tensor tensor;
  /// The first is the largest.
  std::vector<Part> parts;
  /// Its dimensions as integer codes have them, with the one that is summed last.
  std::vector<int64_t> order;
  /// How many of those, from the first, tell its channels apart.
  int channel_rank = 0;
  bool keeps_dtype = false;
  bool is_constant = true;

  /// Whether it comes to a site.
  bool is_read() const;
  bool has(Role role) const;
  /// The size of the dimension that is summed.
  int64_t terms() const { return tensor.size(order.back()); }
  /// Whether a use of one of its parts sums all of that dimension.
  bool sums_terms(const Part& part, const Use& use) const {
    return part.is_box && use.axis >= 0 && part.axes[use.axis] == order.back() &&
           part.lengths[order.back()] == terms();
  }
};

/// The dimensions of a tensor from the one with the longest stride to that with the shortest.
std::vector<int64_t> memory_order(const at::Tensor& tensor);

/// In the order in which the program uses them. Large tensors that come to no site follow, for the report.
std::vector<Weight> find_weights(const freezing::Snapshot& snapshot, const std::vector<Site>& sites);

}  // namespace rushlight::quantizing
