#pragma once

#include "schedule/values.h"

namespace rushlight::schedule {

/// Chooses the tiles of matrix products, and which right operands are packed and when.
class Products {
 public:
  /// It adds to `steps`, and to the schedule's frozen packs and words.
  Products(Values& values, Schedule& schedule, std::vector<Step>& steps)
      : values_(values), schedule_(schedule), steps_(steps) {}

  void plan(const Node& product);
  /// For the inputs that a loop multiplies by. They come before all other steps.
  const std::vector<Pack>& first_packs() const { return first_packs_; }

 private:
  std::optional<Matrix> locate(const Node& operand);
  std::optional<int> pack(const Node& product, const Matrix& matrix, int panel);
  bool is_worth_threads(const Product& product) const;

  Values& values_;
  Schedule& schedule_;
  std::vector<Step>& steps_;
  /// The buffers that hold packed inputs, by matrix and panel.
  std::map<std::pair<Matrix, int>, int> packed_inputs_;
  std::vector<Pack> first_packs_;
};

}  // namespace rushlight::schedule
