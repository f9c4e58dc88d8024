#pragma once

#include "schedule/factors.h"

namespace rushlight::schedule {

/// Sets `factors.words` if both sides are narrow enough for dot products of words. `other` is then the narrow
/// value, and a long term may have been split. The codes are frozen, and the sums have type `element`.
void find_words(Factors& factors, const Dimensions& free, Element element, const Machine& machine);

/// So many terms of the weight are in one word, not counting nibbles.
constexpr int terms_in_word(primitives::DotForm form) {
  return form == primitives::DotForm::BFloat16Pairs ? 2 : 4;
}

}  // namespace rushlight::schedule
