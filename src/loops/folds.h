#pragma once

#include "loops/elements.h"

namespace rushlight::loops {

using TakeElement = std::function<void(Id)>;
/// Writes one turn, and gives `take` the element of each reduction, in order.
using WriteTurn = std::function<void(const TakeElement& take)>;

/// Writes the loops of reductions that go over the same dimensions, and gives their results.
std::vector<Id> write_fold(Writer& writer, const schedule::Fold& fold,
                           std::span<const Node* const> reductions, const WriteTurn& turn);

}  // namespace rushlight::loops
