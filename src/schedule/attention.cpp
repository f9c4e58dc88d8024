#include "schedule/attention.h"

#include <bit>

#include "schedule/lanes.h"

namespace rushlight::schedule {
namespace {

/// A block's scores then stay in the first cache.
constexpr int64_t kBlockRows = 24;
constexpr int64_t kBlockKeys = 256;

/// A block is whole tiles.
int tile_rows_for(const Machine& machine, Element element, int panel) {
  int rows = rows_for(machine, element, panel);
  while (kBlockRows % rows != 0) --rows;
  return rows;
}

}  // namespace

Attention plan_attention(Values& values, Packs& packs, const Node& attend) {
  const Machine& machine = values.machine;
  const Element element = attend.element;
  const primitives::Shape& shape = attend.operands[0]->shape;
  const int rank = attend.rank();
  Attention plan{.node = &attend,
                 .index = variable_index(shape, variables::kSpace),
                 .rows = dimension_of(shape, rank - 2, variables::kSpace),
                 .keys = dimension_of(shape, rank - 1, variables::kSpace),
                 .columns = dimension_of(attend.shape, rank - 1, variables::kSpace - 2),
                 .block_rows = kBlockRows,
                 .block_keys = kBlockKeys};
  for (int d = 0; d < rank - 2; ++d) {
    if (!shape[d]->equals(1)) plan.batch.push_back(dimension_of(shape, d, variables::kSpace));
  }
  if (const Chain* chain = values.stages.chain_of(attend)) {
    const Contraction product(values, *chain);
    const int panel = panel_for(machine, element, plan.keys.hint);
    plan.scores = {product.sides[0].at,
                   packs.pack(product.sides[1], plan.batch, plan.keys, product.terms, panel, attend),
                   product.terms[0], panel, tile_rows_for(machine, element, panel)};
  }

  Index index = plan.index;
  index[rank - 2] = index[rank - 1];
  index[rank - 1] = plan.columns.extent == 1 ? 0 : Polynomial::variable(plan.columns.variable);
  plan.panel = panel_for(machine, element, plan.columns.hint);
  plan.tile_rows = tile_rows_for(machine, element, plan.panel);
  plan.values = packs.pack(side_of(values, *attend.operands[1], index), plan.batch, plan.columns, {plan.keys},
                           plan.panel, attend);
  index[rank - 2] = plan.index[rank - 2];
  const Layout& layout = values.layout_of(attend);
  plan.store = {layout.buffer, layout.offset_of(index)};

  const int lanes = machine.lanes_for(element);
  plan.weight_lanes =
      std::clamp<int>(static_cast<int>(std::bit_floor<uint64_t>(plan.keys.hint / 2)), lanes, kChains * lanes);
  // There is room past each row for a whole vector of padding.
  plan.weight_stride = plan.block_keys + 2 * lanes;
  MemoryPlan& memory = values.memory;
  plan.weights = memory.add_private(element, plan.block_rows * plan.weight_stride);
  plan.sums =
      memory.add_private(element, plan.block_rows * divide_up(plan.columns.hint, plan.panel) * plan.panel);
  plan.statistics = memory.add_private(element, 3 * plan.block_rows);
  return plan;
}

}  // namespace rushlight::schedule
