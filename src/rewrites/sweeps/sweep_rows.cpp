#include "rewrites/sweeps/sweep_rows.h"

#include "rewrites/sweeps/split_sums.h"
#include "rewrites/sweeps/write.h"

namespace rushlight::primitives {

void sweep_rows(Program& program) {
  using namespace sweeps;
  constexpr int kMostTries = 6;
  const Rows rows(program);
  std::set<Place> tried;
  int tries = 0;
  for_each_stretch(program, [&](Stretch& stretch) {
    const std::optional<Axis> axis = ++tries <= kMostTries ? best_axis(stretch, rows, tried) : std::nullopt;
    if (!axis) {
      tried.clear();
      tries = 0;
      return false;
    }
    const Roles roles(stretch, rows, *axis);
    if (axis->is_sent && tries == 1 && split_sums(stretch, roles)) return true;
    tried.insert(axis->places.begin(), axis->places.end());
    const std::vector<Pass> passes = plan_passes(roles);
    if (std::ranges::any_of(passes, &Pass::pays)) write_passes(stretch, roles, passes);
    return true;
  });
}

}  // namespace rushlight::primitives
