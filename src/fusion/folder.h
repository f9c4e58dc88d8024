#pragma once

#include "fusion/nest.h"

namespace rushlight::fusion {

/// Emits the loops of reductions that go over the same dimensions.
class Folder {
 public:
  using Take = std::function<void(Id)>;
  /// Emits one turn, and gives `take` the element of each reduction, in order.
  using Turn = std::function<void(const Take& take)>;

  /// With several `lanes`, vectors run along the dimensions. `cost` is that of a turn.
  Folder(Elements& elements, std::vector<const Node*> reductions, Dimensions dimensions, int lanes,
         int64_t cost, Turn turn);

  std::vector<Id> fold();
  /// The same, on any threads. The blocks do not depend on the number of threads, so nor do the results.
  std::vector<Id> fold_in_blocks();

 private:
  using Ids = std::vector<Id>;

  Ids fold_range(const Writer::Range& range);
  void descend(size_t level, const Writer::Range& range, const Ids& running);
  void loop(size_t level, const Writer::Range& range, const Ids& running);
  Ids declare(bool wide, int lanes);
  Element element_of(const Node& reduction, bool wide) const;
  Element element_of(Id value) const { return writer_.program().instructions[value].element; }
  Ids narrowed(Ids results);

  Elements& elements_;
  Writer& writer_;
  const std::vector<const Node*> reductions_;
  const Dimensions dimensions_;
  const int64_t cost_;
  const Turn turn_;
  int lanes_ = 1;
  size_t vector_level_ = 0;
  /// Whether sums of float32 are long enough to be kept in float64.
  bool widens_ = false;
};

}  // namespace rushlight::fusion
