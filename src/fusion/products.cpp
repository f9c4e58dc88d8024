#include "fusion/products.h"

#include <bit>

namespace rushlight::fusion {
namespace {

constexpr int kRow = -1;
constexpr int kColumn = -2;
constexpr int kTerm = -3;
constexpr int kTask = -4;
constexpr int kFirstBatch = -11;

/// A task takes this many tiles down one panel, which stays in the cache meanwhile.
constexpr int64_t kTilesInTask = 8;
/// Packing costs about as much as multiplying by a few rows.
constexpr int64_t kFewestRowsToPack = 12;
constexpr int64_t kLargestGatheredMatrix = 64;
/// The rows of a panel of a larger one lie so far apart that they push each other out of the cache.
constexpr int64_t kLargestUnpackedMatrix = 1 << 16;
constexpr int64_t kShortestDotProduct = 8;

const Polynomial& size_from_end(const Node& node, int place) {
  return node.shape[node.rank() - place]->polynomial;
}
int64_t hint_from_end(const Node& node, int place) { return bound_of(node.shape[node.rank() - place])->hint; }

Index at(Index batch, const Polynomial& row, const Polynomial& column) {
  batch.push_back(row);
  batch.push_back(column);
  return batch;
}

/// The length of the fewest, most even pieces of at most `most` that cover `count`.
int even_piece(int64_t count, int64_t most) {
  const int64_t pieces = (count + most - 1) / most;
  return static_cast<int>((count + pieces - 1) / pieces);
}

}  // namespace

std::optional<Products::Matrix> Products::locate(const Node& operand) {
  Index batch;
  for (int d = 0; d + 2 < operand.rank(); ++d) {
    batch.push_back(operand.shape[d]->equals(1) ? 0 : Polynomial::variable(kFirstBatch - d));
  }
  const Index index = at(batch, Polynomial::variable(kRow), Polynomial::variable(kColumn));
  const std::vector<Access> accesses = elements_.survey(operand, index, false).accesses;
  if (accesses.size() != 1) return std::nullopt;
  const Polynomial& offset = accesses[0].offset;
  return Matrix{accesses[0].buffer,        offset.without(kRow).without(kColumn),
                size_from_end(operand, 2), size_from_end(operand, 1),
                offset.coefficient(kRow),  offset.coefficient(kColumn)};
}

void Products::emit(const Node& product) {
  elements_.memory.tick();
  const int64_t rows = hint_from_end(product, 2);
  const int64_t columns = hint_from_end(product, 1);
  const int64_t terms = hint_from_end(*product.operands[0], 1);
  const int width = writer_.lanes_for(product.element);
  const bool many_registers = writer_.program().target.vector_registers() >= 32;

  // Enough independent sums to fill the multipliers, and as many as fit in the registers.
  const int vectors = rows == 1 || (rows == 2 && many_registers) ? 8 : many_registers ? 4 : 2;
  Tile tile;
  tile.columns = static_cast<int>(
      std::min<uint64_t>(static_cast<uint64_t>(vectors) * width, std::bit_ceil<uint64_t>(columns)));
  tile.rows = even_piece(rows, tile.columns <= width ? 8 : 6);

  const std::optional<Matrix> left = locate(*product.operands[0]);
  const std::optional<Matrix> right = locate(*product.operands[1]);
  const bool can_dot =
      left && right && left->column_stride == 1 && right->row_stride == 1 && terms >= kShortestDotProduct;
  std::optional<int> packed;
  if (right && !(can_dot && columns < 4)) packed = pack(product, *right, tile.columns);
  if (can_dot && !packed && (columns == 1 || right->column_stride != 1)) {
    emit_dot_products(product);
  } else {
    emit_outer_products(product, tile, packed);
  }
  elements_.memory.tick();
}

/// The buffer of the right operand in panels, if it is worth packing.
std::optional<int> Products::pack(const Node& product, Matrix matrix, int panel) {
  matrix.panel = panel;
  const auto invariant = [&](const Polynomial& value) { return elements_.is_invariant(value); };
  const bool batched = std::ranges::any_of(
      matrix.offset.terms(), [](const auto& term) { return !term.first.empty() && term.first[0] < 0; });
  if (batched || panel == 1 || !invariant(matrix.rows) || !invariant(matrix.columns)) return std::nullopt;

  const Node& source = elements_.node(elements_.stages.reads_through(*product.operands[1]).begin()->first);
  const bool is_input = source.prim == Prim::Input && invariant(matrix.offset) &&
                        invariant(matrix.row_stride) && invariant(matrix.column_stride);
  const Polynomial description[] = {matrix.offset, matrix.rows, matrix.columns, matrix.row_stride,
                                    matrix.column_stride};
  const bool frozen =
      is_input && source.frozen &&
      std::ranges::all_of(description, [](const Polynomial& value) { return value.constant().has_value(); });
  if (const auto found = packed_inputs_.find(matrix); found != packed_inputs_.end()) return found->second;

  const int64_t rows = elements_.hint(matrix.rows);
  const int64_t columns = elements_.hint(matrix.columns);
  if (frozen) {
    const int word = plan_.word_count++;
    const Packing packing = {
        info(product.element).bytes,          rows, columns, elements_.hint(matrix.row_stride),
        elements_.hint(matrix.column_stride), panel};
    plan_.frozen_packs.push_back({source.index, elements_.hint(matrix.offset), packing, word});
    Id address = 0;
    writer_.in_prologue([&] { address = writer_.emit({.opcode = Opcode::Argument, .word = word}); });
    return packed_inputs_[matrix] = elements_.memory.add_external(product.element, address);
  }
  const bool reused = count_hint(product.shape) / columns >= kFewestRowsToPack ||
                      (is_input && elements_.stages.loop_depth(product) > 0);
  const bool serves_as_it_is =
      matrix.column_stride == 1 &&
      (rows * columns <= kLargestUnpackedMatrix || hint_from_end(product, 2) < 4 * kFewestRowsToPack);
  if (serves_as_it_is || rows * columns <= kLargestGatheredMatrix || !reused) return std::nullopt;

  const Polynomial padded =
      matrix.columns.constant() ? Polynomial((columns + panel - 1) / panel * panel) : matrix.columns + panel;
  const int packed =
      elements_.memory.add_temporary(product.element, matrix.rows * padded, rows * elements_.hint(padded));
  if (is_input && elements_.stages.loop_depth(product) > 0) {
    elements_.memory.touch_from_start(packed);
    prologue_packs_.emplace_back(matrix, packed);
    return packed_inputs_[matrix] = packed;
  }
  elements_.memory.touch(matrix.buffer);
  elements_.memory.touch(packed);
  emit_pack(matrix, packed);
  return packed;
}

void Products::pack_inputs() {
  for (const auto& [matrix, packed] : prologue_packs_) emit_pack(matrix, packed);
}

void Products::emit_pack(const Matrix& matrix, int packed) {
  std::vector<Id> arguments = {writer_.address(matrix.buffer, matrix.offset), writer_.address(packed, 0)};
  const Polynomial bytes = info(writer_.program().buffers[packed].element).bytes;
  for (const Polynomial& member : {bytes, matrix.rows, matrix.columns, matrix.row_stride,
                                   matrix.column_stride, Polynomial(matrix.panel)}) {
    arguments.push_back(writer_.first_lane(member));
  }
  writer_.call(Service::Pack, arguments);
}

/// A tile that hangs over the last row repeats that row, which needs no code for the edge.
void Products::for_each_tile(const Node& product, Tile tile, const TileBody& fill) {
  const Polynomial& rows = size_from_end(product, 2);
  const Polynomial& columns = size_from_end(product, 1);
  const int64_t strip = tile.rows * kTilesInTask;
  const Polynomial strips = writer_.divide_up(rows, strip);
  const Polynomial panels = writer_.divide_up(columns, tile.columns);
  Polynomial tasks = strips * panels;
  for (int d = 0; d + 2 < product.rank(); ++d) tasks = tasks * product.shape[d]->polynomial;
  // With few rows, the time goes in reading the right operand.
  const Polynomial cost =
      (writer_.minimum(rows, strip) + 3) * size_from_end(*product.operands[0], 1) * tile.columns;

  writer_.parallel(tasks, cost, [&](const Writer::Range& range) {
    writer_.loop(kTask, range, 1, 1, [&] {
      Polynomial rest = Polynomial::variable(kTask);
      const auto take = [&](const Polynomial& count) {
        return writer_.combine(Prim::Rem, std::exchange(rest, writer_.combine(Prim::Div, rest, count)),
                               count);
      };
      const Polynomial first_row = take(strips) * strip;
      const Polynomial panel = take(panels);
      Index batch(product.rank() - 2);
      for (size_t d = batch.size(); d-- > 0;) batch[d] = take(product.shape[d]->polynomial);
      const bool whole_panels = columns.constant().value_or(1) % tile.columns == 0;
      const Polynomial end =
          whole_panels ? (panel + 1) * tile.columns : writer_.minimum((panel + 1) * tile.columns, columns);
      writer_.loop(kRow, {first_row, writer_.minimum(first_row + strip, rows)}, 1, tile.rows, [&] {
        Index tile_rows;
        for (int r = 0; r < tile.rows; ++r) {
          const Polynomial row = Polynomial::variable(kRow) + r;
          tile_rows.push_back(
              r == 0 || rows.constant().value_or(1) % tile.rows == 0 ? row : writer_.minimum(row, rows - 1));
        }
        fill(batch, tile_rows, {panel * tile.columns, end}, panel);
      });
    });
  });
}

/// Vectors run along the columns. Each term multiplies one of them by a scalar from each row.
void Products::emit_outer_products(const Node& product, Tile tile, std::optional<int> packed) {
  const Layout& layout = elements_.layout_of(product);
  const Polynomial& terms = size_from_end(*product.operands[0], 1);
  const Polynomial term = Polynomial::variable(kTerm);
  const bool whole_panels = size_from_end(product, 1).constant().value_or(1) % tile.columns == 0;
  for_each_tile(
      product, tile,
      [&](const Index& batch, const Index& rows, const Writer::Range& columns, const Polynomial& panel) {
        const Polynomial lane = Polynomial::variable(kColumn);
        const Polynomial column = columns.begin + lane;
        writer_.loop(
            kColumn, {0, whole_panels ? Polynomial(tile.columns) : columns.end - columns.begin}, tile.columns,
            tile.columns, [&] {
              std::vector<Id> sums;
              for (int r = 0; r < tile.rows; ++r)
                sums.push_back(writer_.declare(writer_.constant(product.element, 0), tile.columns));
              writer_.loop(kTerm, {0, terms}, 1, 1, [&] {
                const Id right = packed
                                     ? elements_.load(*packed, (panel * terms + term) * tile.columns + lane)
                                     : elements_.get(*product.operands[1], at(batch, term, column));
                for (int r = 0; r < tile.rows; ++r) {
                  const Id left = elements_.get(*product.operands[0], at(batch, rows[r], term));
                  writer_.assign(sums[r], writer_.apply(Prim::MulAdd, {left, right, writer_.read(sums[r])}));
                }
                elements_.forget();
              });
              for (int r = 0; r < tile.rows; ++r)
                elements_.store(layout.buffer, layout.offset_of(at(batch, rows[r], column)),
                                writer_.read(sums[r]));
            });
      });
}

/// Vectors run along the terms, which suits a Linear's weight as it is stored.
void Products::emit_dot_products(const Node& product) {
  const Layout& layout = elements_.layout_of(product);
  const int most_sums = writer_.program().target.vector_registers() / 2;
  Tile tile{.rows =
                even_piece(hint_from_end(product, 2), hint_from_end(product, 1) == 1 ? 8 : most_sums / 4)};
  tile.columns = even_piece(hint_from_end(product, 1), tile.rows == 1 ? 8 : 4);
  const Polynomial& count = size_from_end(product, 1);
  const Polynomial term = Polynomial::variable(kTerm);
  const int lanes = writer_.lanes_for(product.element);
  for_each_tile(product, tile,
                [&](const Index& batch, const Index& rows, const Writer::Range& range, const Polynomial&) {
                  std::vector<std::pair<Index, Id>> sums;
                  for (int c = 0; c < tile.columns; ++c) {
                    const Polynomial column = count.constant().value_or(1) % tile.columns == 0
                                                  ? range.begin + c
                                                  : writer_.minimum(range.begin + c, count - 1);
                    for (const Polynomial& row : rows)
                      sums.emplace_back(Index{row, column},
                                        writer_.declare(writer_.constant(product.element, 0), lanes));
                  }
                  writer_.loop(kTerm, {0, size_from_end(*product.operands[0], 1)}, lanes, lanes, [&] {
                    for (const auto& [place, sum] : sums) {
                      const Id left = elements_.get(*product.operands[0], at(batch, place[0], term));
                      const Id right = elements_.get(*product.operands[1], at(batch, term, place[1]));
                      writer_.assign(sum, writer_.apply(Prim::MulAdd, {left, right, writer_.read(sum)}));
                    }
                    elements_.forget();
                  });
                  for (const auto& [place, sum] : sums) {
                    elements_.store(layout.buffer, layout.offset_of(at(batch, place[0], place[1])),
                                    writer_.across(Prim::Add, writer_.read(sum)));
                  }
                });
}

}  // namespace rushlight::fusion
