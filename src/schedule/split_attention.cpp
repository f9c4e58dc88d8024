#include "schedule/split_attention.h"

#include <bit>

#include "schedule/contraction.h"

namespace rushlight::schedule {
namespace {

using Reading = SplitAttention::Reading;

/// The keys and values of a piece then stay in the second cache, for its later tiles.
constexpr int64_t kPieceKeys = 256;
/// With so many heads of keys, short ones need not be split for the sake of threads.
constexpr int64_t kManyHeads = 16;
constexpr int64_t kCacheLine = 64;

/// Vectors go where the elements are neighbours.
Reading reading_of(const Values& values, const Operand& operand, const Dimension& terms,
                   const Dimension& results, Element element, int tile_rows) {
  const auto is_dense = [&](const Dimension& loop) {
    return values.hint(operand.offset.coefficient(loop.variable)) == 1;
  };
  const int lanes = values.machine.lanes_for(element);
  if (is_dense(terms) && !is_dense(results)) return {operand, /*is_along_terms=*/true, lanes};
  // A quarter of the registers are left for the factors.
  const auto most = static_cast<uint64_t>(std::max(values.machine.vector_registers * 3 / 4 / tile_rows, 1));
  const auto needed = static_cast<uint64_t>(divide_up(results.hint, lanes));
  const uint64_t vectors = std::min({std::bit_floor(most), std::bit_ceil(needed), uint64_t{8}});
  return {operand, /*is_along_terms=*/false, static_cast<int>(vectors) * lanes};
}

}  // namespace

bool has_few_rows(const Node& attend) {
  const primitives::Shape& shape = attend.operands[0]->shape;
  return primitives::payload::Attention::has_few_rows(shape.end()[-2], shape.back()) &&
         !attend.as<primitives::payload::Attention>().causal;
}

const Node* narrow_source_of(const Node& factor) {
  const auto viewed = [](const Node* node) {
    while (node->prim == Prim::View) node = node->operands[0];
    return node;
  };
  const Node* widened = viewed(&factor);
  if (widened->prim != Prim::Cast) return nullptr;
  const Node* source = viewed(widened->operands[0]);
  return is_float(source->element) && info(source->element).bytes == 2 && !source->is_single() ? source
                                                                                               : nullptr;
}

SplitAttention plan_split_attention(Values& values, const Node& attend) {
  const Element element = attend.element;
  const primitives::Shape& shape = attend.operands[0]->shape;
  const int rank = attend.rank();
  SplitAttention plan{.node = &attend,
                      .index = variable_index(shape, variables::kSpace),
                      .keys = dimension_of(shape, rank - 1, variables::kSpace),
                      .columns = dimension_of(attend.shape, rank - 1, variables::kSpace - 2),
                      .piece_keys = kPieceKeys};
  Index index = plan.index;
  index[rank - 2] = index[rank - 1];
  index[rank - 1] = plan.columns.extent == 1 ? 0 : Polynomial::variable(plan.columns.variable);
  const Operand mixed = values.locate(*attend.operands[1], index);
  index[rank - 2] = plan.index[rank - 2];
  const Layout& layout = values.layout_of(attend);
  plan.store = {layout.buffer, layout.offset_of(index)};

  Operand keys;
  if (const Chain* chain = values.stages.chain_of(attend)) {
    const auto& [space, free, maps] = chain->product->as<primitives::payload::Contraction>();
    const auto factor = [&](size_t side) {
      return values.locate(*chain->product->operands[side],
                           map_index(maps[side], variable_index(space, variables::kSpace)));
    };
    plan.scores = {.queries = factor(0), .depth = dimension_of(space, free, variables::kSpace)};
    keys = factor(1);
  }
  for (int d = 0; d < rank - 1; ++d) {
    if (shape[d]->equals(1)) continue;
    const Dimension loop = dimension_of(shape, d, variables::kSpace);
    const bool is_shared = !mixed.offset.mentions(loop.variable) && !keys.offset.mentions(loop.variable);
    (is_shared ? plan.rows : plan.batch).push_back(loop);
  }

  plan.tile_rows =
      static_cast<int>(even_piece(count_of(plan.rows).hint, values.machine.vector_registers / 4));
  plan.values = reading_of(values, mixed, plan.keys, plan.columns, element, plan.tile_rows);
  if (plan.scores)
    plan.scores->keys = reading_of(values, keys, plan.scores->depth, plan.keys, element, plan.tile_rows);
  const int64_t heads = count_of(plan.batch).hint;
  plan.piece_multiple = heads >= kManyHeads ? 1 : heads > 1 ? 2 : 4;

  MemoryPlan& memory = values.memory;
  plan.weights = memory.add_private(element, plan.tile_rows * plan.piece_keys);
  const int64_t line = kCacheLine / info(element).bytes;
  plan.part_stride = divide_up(plan.columns.hint + 2, line) * line;
  // A polynomial cannot divide, so this is more than the pieces need.
  const Polynomial count = count_bound(plan.batch) * count_bound(plan.rows) *
                           (plan.keys.bound + plan.piece_multiple * plan.piece_keys) *
                           divide_up(plan.part_stride, plan.piece_keys);
  plan.parts = memory.add_temporary(element, count, values.hint(count));
  memory.touch(plan.parts);
  return plan;
}

}  // namespace rushlight::schedule
