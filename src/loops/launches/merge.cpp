#include "loops/launches/merge.h"

#include "loops/launches/barriers.h"
#include "loops/launches/cells.h"
#include "loops/launches/join.h"
#include "loops/remove_unused.h"

namespace rushlight::loops {

void merge_launches(Program& program, const std::set<int>& asserted_sites) {
  join_launches(program, asserted_sites);
  // Or the copies of what only the host's checks need would count as uses.
  remove_unused(program.kernel);
  pass_through_cells(program.kernel, asserted_sites);
  // Last, since cells are memory too.
  place_barriers(program);
}

}  // namespace rushlight::loops
