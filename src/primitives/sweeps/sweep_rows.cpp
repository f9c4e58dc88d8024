#include "primitives/sweeps/sweep_rows.h"

#include "primitives/sweeps/write.h"

namespace rushlight::primitives {
namespace sweeps {
namespace {

constexpr int kMostTries = 6;

bool has_work(const Node* node) { return node->prim == Prim::Contract || node->prim == Prim::Scatter; }

/// Gives the position after the stretch.
size_t sweep_stretch(Program& program, Body& body, size_t first) {
  const auto end = [&] {
    return std::find_if(body.nodes.begin() + static_cast<ptrdiff_t>(first), body.nodes.end(), ends_stretch);
  };
  std::set<Place> tried;
  const Rows rows(program);
  for (int tries = 0; tries < kMostTries; ++tries) {
    const Nodes nodes(body.nodes.begin() + static_cast<ptrdiff_t>(first), end());
    if (std::ranges::none_of(nodes, has_work)) break;
    Stretch stretch(program, body, nodes);
    const std::optional<Axis> axis = best_axis(stretch, rows, tried);
    if (!axis) break;
    tried.insert(axis->places.begin(), axis->places.end());
    const Roles roles(stretch, rows, *axis);
    const std::vector<Pass> passes = plan_passes(roles);
    if (std::ranges::any_of(passes, &Pass::pays)) write_passes(stretch, roles, passes);
  }
  return end() - body.nodes.begin();
}

void sweep_body(Program& program, Body& body) {
  for (size_t position = 0; position < body.nodes.size(); ++position) {
    position = sweep_stretch(program, body, position);
    if (Body* inner = position < body.nodes.size() ? body_of(*body.nodes[position]) : nullptr)
      sweep_body(program, *inner);
  }
}

}  // namespace
}  // namespace sweeps

void sweep_rows(Program& program) {
  if (getenv("NOSWEEP")) return;  // TEMP
  const size_t count = program.nodes.size();
  sweeps::sweep_body(program, program.main);
  if (program.nodes.size() != count) remove_dead_code(program);
}

}  // namespace rushlight::primitives
