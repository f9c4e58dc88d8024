#include "frontend/state/budget.h"

#include <utility>

namespace rushlight::frontend {
namespace {

/// A node costs this many steps, with all that the passes and the run time do to it.
constexpr int64_t kStepsOfNode = 8;
/// A pass costs something by itself, so that very short ones cannot go on for ever.
constexpr int64_t kNodesOfPass = 1000;

}  // namespace

void Budget::begin_pass() {
  earlier_steps += std::exchange(steps, 0);

  earlier_nodes += std::exchange(nodes, 0) + kNodesOfPass;
}

int64_t Budget::spent() const { return steps + kStepsOfNode * nodes; }

int64_t Budget::spent_earlier() const { return earlier_steps + kStepsOfNode * earlier_nodes; }

}  // namespace rushlight::frontend
