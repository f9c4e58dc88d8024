#include "rewrites/sweeps/blocks.h"

namespace rushlight::primitives::sweeps {
namespace {

/// A graph's sizes change from call to call, so the first says little of those to come.
constexpr int64_t kUsualEdges = 4096;
constexpr int64_t kUsualNodes = 256;

/// In bytes: what a block's temporaries should take, and the most that they may.
constexpr int64_t kBlockBytes = 64 << 10;
constexpr int64_t kMostBlockBytes = 4 << 20;
/// Temporaries that come to less stay in the caches as they are.
constexpr int64_t kLeastSavedBytes = 2 << 20;
/// Each block reads all the weights. Apart from graphs, layers with more are better done one by one.
constexpr int64_t kMostWeightBytes = 512 << 10;
constexpr int64_t kMostWeightBytesOfGraph = 8 << 20;
/// In multiply-adds: the least that repays sorting, and what a block should do for each byte of weights.
constexpr int64_t kLeastSortedWork = 1 << 19;
constexpr int64_t kWorkForWeightByte = 10;
/// A row that does this much for each is as good as a whole batch.
constexpr int64_t kWorkOfLoneRow = 64;
/// A tile of a product has up to so many rows.
constexpr int64_t kTallestTile = 12;
/// The larger ones are whole tiles and whole vectors on any machine.
constexpr int64_t kBlocks[] = {1, 2, 3, 4, 6, 12, 24, 48, 96, 192};
constexpr int64_t kFewestBlocks = 8;
/// A task clears a copy of each total, and that is summed afterwards. It should do so many times as much
/// besides.
constexpr int64_t kWorkForTotalElement = 1024;

struct Measure {
  /// These are for one row.
  int64_t cost = 0;
  int64_t temporary_bytes = 0;
  int64_t stored_bytes = 0;
  int64_t weight_bytes = 0;
  int64_t total_elements = 0;
  int products = 0;
  /// The rows that a block needs, for most of its products to fill their tiles.
  int64_t rows_for_tiles = 1;
};

const Node* without_views(const Node* node) { return node->prim == Prim::View ? node->operands[0] : node; }

/// How many rows of a product, as its tiles count them, go with one row of the pass.
int64_t tile_rows_in(const Node& product, int64_t rows) {
  const auto& [space, free, maps] = product.as<payload::Contraction>();
  int64_t count = 1;
  for (int k = 0; k < free; ++k) count *= uses_dimension(maps[1], k) ? 1 : bound_of(space[k])->hint;
  return std::max<int64_t>(count / std::max<int64_t>(rows, 1), 1);
}

Measure measure(const Roles& roles, const Pass& pass) {
  Measure measure;
  std::unordered_set<const Node*> temporaries;
  std::unordered_set<const Node*> weights;
  std::unordered_set<const Node*> used;
  int64_t weighted_rows = 0;
  for (const Node* node : pass.computed) {
    const Member& member = roles.of(node);
    measure.cost += roles.cost_of(*node);
    used.insert(node->operands.begin(), node->operands.end());
    if (member.role == Role::Total) measure.total_elements += member.width;
    if (member.role == Role::Row && (info(node->prim).family == Family::Whole || node->prim == Prim::Reshape))
      temporaries.insert(node);
    if (node->prim != Prim::Contract) continue;
    ++measure.products;
    for (size_t i = 0; i < node->operands.size(); ++i) {
      if (member.along[i] == kNoAxis) weights.insert(node->operands[i]);
      if (roles.of(without_views(node->operands[i])).role == Role::Row)
        temporaries.insert(without_views(node->operands[i]));
    }
    const int64_t wanted = member.role == Role::Total ? 2 * kTallestTile
                           : member.along[0] != kNoAxis && member.along[1] != kNoAxis
                               ? 1
                               : kTallestTile / tile_rows_in(*node, bound_of(roles.axis.size)->hint);
    weighted_rows += wanted * roles.cost_of(*node);
  }
  measure.cost = std::max<int64_t>(measure.cost, 1);
  measure.rows_for_tiles = weighted_rows / measure.cost;
  const auto row_bytes = [&](const Node* node) { return roles.of(node).width * info(node->element).bytes; };
  for (const Node* node : pass.results) {
    if (roles.of(node).role != Role::Row) continue;
    measure.stored_bytes += row_bytes(node);
    if (!used.contains(node)) temporaries.erase(node);
  }
  for (const Node* node : temporaries) measure.temporary_bytes += row_bytes(node);
  for (const Node* node : weights)
    measure.weight_bytes += count_hint(node->shape) * info(node->element).bytes;
  return measure;
}

int64_t choose_block(const Measure& measure, int64_t rows) {
  const int64_t least =
      std::max(measure.rows_for_tiles, kWorkForWeightByte * measure.weight_bytes / measure.cost);
  int64_t block = 1;
  for (const int64_t larger : kBlocks) {
    // Narrow values have the rows in their vectors.
    const bool fits = larger * measure.temporary_bytes <= kBlockBytes * (larger <= 48 ? 8 : 1);
    if ((fits || block < least) && larger * kFewestBlocks <= rows) block = larger;
  }
  return block;
}

}  // namespace

void size_blocks(const Roles& roles, std::vector<Pass>& passes) {
  const Axis& axis = roles.axis;
  const bool is_graph =
      axis.is_target || std::ranges::any_of(passes, [](const Pass& pass) { return pass.key >= 0; });
  int64_t rows = bound_of(axis.size)->hint;
  if (is_graph && !axis.size->is_constant()) rows = std::max(rows, axis.is_sent ? kUsualEdges : kUsualNodes);

  int64_t cost = 0;
  for (Pass& pass : passes) {
    const Measure own = measure(roles, pass);
    cost += own.cost;
    pass.block = choose_block(own, rows);
    pass.shortest_task = std::max(pass.block, kWorkForTotalElement * own.total_elements / own.cost);
    const bool repays_weights = own.weight_bytes <= (is_graph ? kMostWeightBytesOfGraph : kMostWeightBytes) ||
                                (pass.block == 1 && own.cost >= kWorkOfLoneRow * own.weight_bytes);
    const bool fits = repays_weights &&
                      (pass.block == 1 || pass.block * own.temporary_bytes <= kMostBlockBytes) &&
                      pass.block >= own.rows_for_tiles;
    const bool saves = own.temporary_bytes * rows >= kLeastSavedBytes &&
                       own.temporary_bytes >= own.stored_bytes && own.products > 1;
    pass.pays = fits && (saves || (is_graph && axis.is_sent && (pass.key >= 0 || own.temporary_bytes > 0)));
  }
  if (is_graph && axis.is_sent && cost * rows < kLeastSortedWork) {
    for (Pass& pass : passes) pass.pays = false;
  }
}

}  // namespace rushlight::primitives::sweeps
