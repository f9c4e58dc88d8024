#include "schedule/products.h"

#include <bit>

namespace rushlight::schedule {
namespace {

using variables::kColumn;
using variables::kRow;

constexpr int64_t kTilesInTask = 8;
/// Packing costs about as much as multiplying by a few rows.
constexpr int64_t kFewestRowsToPack = 12;
constexpr int64_t kLargestGatheredMatrix = 64;
constexpr int64_t kShortestDotProduct = 8;
/// Fewer columns than this would leave a vector of them mostly idle.
constexpr int64_t kFewestColumnsInLanes = 4;
/// So many independent sums keep the multipliers busy.
constexpr int kSums = 8;
/// With several vectors in each row of a tile, so many rows leave registers for the operands.
constexpr int kRowsOfWideTile = 6;
constexpr int kColumnsOfDotTile = 4;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
int64_t hint_of(Node* size) { return std::max<int64_t>(bound_of(size)->hint, 1); }

/// The length of the fewest, most even pieces of at most `most` that cover `count`.
int even_piece(int64_t count, int64_t most) {
  return static_cast<int>(divide_up(count, divide_up(count, most)));
}

}  // namespace

std::optional<Matrix> Products::locate(const Node& operand) {
  Index batch;
  for (int d = 0; d + 2 < operand.rank(); ++d) {
    batch.push_back(operand.shape[d]->equals(1) ? 0 : Polynomial::variable(variables::kBatch - d));
  }
  const Index index = matrix_index(batch, Polynomial::variable(kRow), Polynomial::variable(kColumn));
  const std::vector<Access> accesses = values_.survey(operand, index, false).accesses;
  if (accesses.size() != 1) return std::nullopt;
  const Polynomial& offset = accesses[0].offset;
  return Matrix{accesses[0].buffer,           offset.without(kRow).without(kColumn),
                rows_of(operand)->polynomial, columns_of(operand)->polynomial,
                offset.coefficient(kRow),     offset.coefficient(kColumn)};
}

void Products::plan(const Node& node) {
  values_.memory.tick();
  const int64_t rows = hint_of(rows_of(node));
  const int64_t columns = hint_of(columns_of(node));
  const int64_t terms = hint_of(columns_of(*node.operands[0]));
  const int width = values_.machine.lanes_for(node.element);
  const int registers = values_.machine.vector_registers;

  // Enough independent sums to fill the multipliers, and as many as fit in the registers.
  const bool is_flat = rows * 2 * kSums <= registers;
  const int vectors = is_flat ? kSums : registers / kSums;
  Product product{&node};
  product.tile_columns = static_cast<int>(
      std::min<uint64_t>(static_cast<uint64_t>(vectors) * width, std::bit_ceil<uint64_t>(columns)));
  product.tile_rows = even_piece(rows, product.tile_columns <= width ? kSums : kRowsOfWideTile);

  const std::optional<Matrix> left = locate(*node.operands[0]);
  const std::optional<Matrix> right = locate(*node.operands[1]);
  const bool can_dot =
      left && right && left->column_stride == 1 && right->row_stride == 1 && terms >= kShortestDotProduct;
  if (right && !(can_dot && columns < kFewestColumnsInLanes))
    product.packed = pack(node, *right, product.tile_columns);
  if (can_dot && !product.packed && (columns == 1 || right->column_stride != 1)) {
    const int most_sums = registers / 2;
    product.lanes = Product::Lanes::AlongTerms;
    product.tile_rows = even_piece(rows, columns == 1 ? kSums : most_sums / kColumnsOfDotTile);
    product.tile_columns = even_piece(columns, product.tile_rows == 1 ? kSums : kColumnsOfDotTile);
  }
  product.task_rows = product.tile_rows * kTilesInTask;
  product.is_threaded = is_worth_threads(product);

  values_.touch(node);
  values_.touch(*node.operands[0]);
  if (product.packed) {
    values_.memory.touch(*product.packed);
  } else {
    values_.touch(*node.operands[1]);
  }
  steps_.push_back({product});
  values_.memory.tick();
}

bool Products::is_worth_threads(const Product& product) const {
  const Node& node = *product.node;
  if (!std::ranges::all_of(node.shape, &Node::is_constant)) return true;
  const int64_t rows = rows_of(node)->hint;
  const int64_t tasks = divide_up(rows, product.task_rows) *
                        divide_up(columns_of(node)->hint, product.tile_columns) *
                        primitives::count_hint({node.shape.begin(), node.shape.end() - 2});
  return tasks > 1 && values_.may_thread(cost_of_task(product, std::min(rows, product.task_rows)) * tasks);
}

/// The buffer of the right operand in panels, if it is worth packing.
std::optional<int> Products::pack(const Node& product, const Matrix& matrix, int panel) {
  const auto invariant = [&](const Polynomial& value) { return values_.is_invariant(value); };
  // The only loop variables left in the offset are those of the batch.
  const bool batched = std::ranges::any_of(
      matrix.offset.terms(), [](const auto& term) { return !term.first.empty() && term.first[0] < 0; });
  if (batched || panel == 1 || !invariant(matrix.rows) || !invariant(matrix.columns)) return std::nullopt;

  const Node& source = values_.node(values_.stages.reads_through(*product.operands[1]).begin()->first);
  const bool is_input = source.prim == Prim::Input && invariant(matrix.offset) &&
                        invariant(matrix.row_stride) && invariant(matrix.column_stride);
  const Polynomial description[] = {matrix.offset, matrix.rows, matrix.columns, matrix.row_stride,
                                    matrix.column_stride};
  const bool frozen =
      is_input && source.as<primitives::payload::Input>().frozen &&
      std::ranges::all_of(description, [](const Polynomial& value) { return value.constant().has_value(); });
  if (const auto found = packed_inputs_.find({matrix, panel}); found != packed_inputs_.end())
    return found->second;

  const int64_t rows = values_.hint(matrix.rows);
  const int64_t columns = values_.hint(matrix.columns);
  if (frozen) {
    const int word = schedule_.word_count++;
    const kernel::Packing packing = {
        info(product.element).bytes,        rows, columns, values_.hint(matrix.row_stride),
        values_.hint(matrix.column_stride), panel};
    schedule_.frozen_packs.push_back(
        {source.as<primitives::payload::Input>().word, values_.hint(matrix.offset), packing, word});
    return packed_inputs_[{matrix, panel}] = values_.memory.add(
               {.element = product.element, .place = Buffer::Place::Argument, .word = word});
  }
  const bool reused = count_hint(product.shape) / std::max<int64_t>(columns, 1) >= kFewestRowsToPack ||
                      (is_input && values_.stages.loop_depth(product) > 0);
  // The rows of a panel of a larger matrix lie so far apart that they push each other out of the cache.
  const int64_t largest_unpacked = values_.machine.second_cache_bytes / info(Element::Float32).bytes;
  const bool serves_as_it_is =
      matrix.column_stride == 1 &&
      (rows * columns <= largest_unpacked || hint_of(rows_of(product)) < 4 * kFewestRowsToPack);
  if (serves_as_it_is || rows * columns <= kLargestGatheredMatrix || !reused) return std::nullopt;

  const Polynomial padded =
      matrix.columns.constant() ? Polynomial(divide_up(columns, panel) * panel) : matrix.columns + panel;
  const int packed =
      values_.memory.add_temporary(product.element, matrix.rows * padded, rows * values_.hint(padded));
  if (is_input && values_.stages.loop_depth(product) > 0) {
    values_.memory.touch_from_start(packed);
    first_packs_.push_back({matrix, panel, packed});
    return packed_inputs_[{matrix, panel}] = packed;
  }
  values_.memory.touch(matrix.buffer);
  values_.memory.touch(packed);
  steps_.push_back({Pack{matrix, panel, packed}});
  return packed;
}

}  // namespace rushlight::schedule
