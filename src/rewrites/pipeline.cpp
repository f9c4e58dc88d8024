#include "rewrites/pipeline.h"

#include "rewrites/components/split.h"
#include "rewrites/delay_after_totals.h"
#include "rewrites/expand_small_products.h"
#include "rewrites/ignore_ties.h"
#include "rewrites/narrow_receivers.h"
#include "rewrites/postpone_totals.h"
#include "rewrites/run_in_slabs.h"
#include "rewrites/sweeps/move_products.h"
#include "rewrites/sweeps/sweep_rows.h"

namespace rushlight::primitives {

std::set<int> optimize(Program& program, const Circumstances& circumstances) {
  // The other passes are for vectors, caches and a few threads.
  if (circumstances.is_for_gpu) {
    expand_small_products(program);
    delay_after_totals(program);
    postpone_totals(program);
    return {};
  }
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
