#include "rewrites/pipeline.h"

#include "rewrites/components/split.h"
#include "rewrites/delay_after_totals.h"
#include "rewrites/ignore_ties.h"
#include "rewrites/narrow_receivers.h"
#include "rewrites/run_in_slabs.h"
#include "rewrites/sweeps/move_products.h"
#include "rewrites/sweeps/sweep_rows.h"

namespace rushlight::primitives {

std::set<int> optimize(Program& program, const Circumstances& circumstances) {
  narrow_receivers(program);
  move_products_to_nodes(program);
  std::set<int> assumed = split_into_components(program, circumstances);
  // After that, since it works on pieces that have their rows first.
  sweep_rows(program);
  run_in_slabs(program);
  // After those, whose stretches its branches would cut.
  ignore_ties(program);
  delay_after_totals(program);
  return assumed;
}

}  // namespace rushlight::primitives
