#include "aot/planning/phases.h"

#include <algorithm>

namespace rushlight::aot {
namespace {

/// A few phases with constant sizes, as for two sample rates, are faster than one with symbols.
constexpr int kMostOfOneStructure = 4;

}  // namespace

Pieces Phases::widened(const Pieces& state) const {
  const auto found = std::ranges::find_if(general_, [&](const Pieces& one) { return covers(one, state); });
  return found != general_.end() ? *found : state;
}

std::pair<int, Pieces> Phases::place(const Pieces& state) {
  const auto known = std::ranges::find_if(phases_, [&](const Pieces& one) { return covers(one, state); });
  if (known != phases_.end()) return {static_cast<int>(known - phases_.begin()), *known};
  const Pieces form = widened(state);
  Pieces all = form;
  int alike = 0;
  for (const Pieces& phase : phases_) {
    if (!have_one_structure(phase, form)) continue;
    if (covers(form, phase)) widen(form);
    all = joined(all, phase);
    ++alike;
  }
  if (alike >= kMostOfOneStructure) widen(all);
  return {count(), form};
}

void Phases::widen(Pieces general) {
  std::erase_if(general_, [&](const Pieces& one) { return covers(general, one); });
  general_.insert(general_.begin(), std::move(general));
  throw StartAgain();
}

void Phases::let_grow(const std::string& list) {
  growing_.insert(list);
  throw StartAgain();
}

}  // namespace rushlight::aot
