#include "loops/products.h"

#include <utility>

namespace rushlight::loops {
namespace {

using schedule::columns_of;
using schedule::matrix_index;
using schedule::variables::kColumn;
using schedule::variables::kRow;
using schedule::variables::kTask;
using schedule::variables::kTerm;

bool is_multiple(const Polynomial& size, int of) { return size.constant().value_or(1) % of == 0; }

class ProductWriter {
 public:
  ProductWriter(Elements& elements, const schedule::Product& plan)
      : elements_(elements),
        writer_(elements.writer),
        plan_(plan),
        node_(*plan.node),
        left_(*node_.operands[0]),
        right_(*node_.operands[1]),
        rows_(schedule::rows_of(node_)->polynomial),
        columns_(columns_of(node_)->polynomial),
        terms_(columns_of(left_)->polynomial) {}

  /// A tile that hangs over the last row repeats that row, which needs no code for the edge.
  void run() {
    const Polynomial strips = writer_.divide_up(rows_, plan_.task_rows);
    const Polynomial panels = writer_.divide_up(columns_, plan_.tile_columns);
    Polynomial tasks = strips * panels;
    for (int d = 0; d + 2 < node_.rank(); ++d) tasks = tasks * node_.shape[d]->polynomial;
    const auto cost = plan_.is_threaded
                          ? std::optional(cost_of_task(plan_, writer_.minimum(rows_, plan_.task_rows)))
                          : std::nullopt;
    writer_.parallel(tasks, cost, [&](const Writer::Range& range) {
      writer_.loop(kTask, range, 1, 1, [&] { write_task(strips, panels); });
    });
  }

 private:
  struct Tile {
    Index batch;
    Index rows;
    Polynomial panel;
    Writer::Range columns;
  };

  void write_task(const Polynomial& strips, const Polynomial& panels) {
    Polynomial rest = Polynomial::variable(kTask);
    const auto take = [&](const Polynomial& count) {
      return writer_.combine(Prim::Rem, std::exchange(rest, writer_.combine(Prim::Div, rest, count)), count);
    };
    const Polynomial first_row = take(strips) * plan_.task_rows;
    Tile tile{.batch = Index(node_.rank() - 2), .panel = take(panels)};
    for (size_t d = tile.batch.size(); d-- > 0;) tile.batch[d] = take(node_.shape[d]->polynomial);
    const Polynomial end = (tile.panel + 1) * plan_.tile_columns;
    tile.columns = {tile.panel * plan_.tile_columns,
                    is_multiple(columns_, plan_.tile_columns) ? end : writer_.minimum(end, columns_)};
    writer_.loop(
        kRow, {first_row, writer_.minimum(first_row + plan_.task_rows, rows_)}, 1, plan_.tile_rows, [&] {
          for (int r = 0; r < plan_.tile_rows; ++r) {
            const Polynomial row = Polynomial::variable(kRow) + r;
            tile.rows.push_back(
                r == 0 || is_multiple(rows_, plan_.tile_rows) ? row : writer_.minimum(row, rows_ - 1));
          }
          plan_.lanes == schedule::Product::Lanes::AlongColumns ? write_outer_products(tile)
                                                                : write_dot_products(tile);
        });
  }

  Id new_sum(int lanes) { return writer_.declare(writer_.constant(node_.element, 0), lanes); }
  void add_term(Id sum, Id left, Id right) {
    writer_.assign(sum, writer_.apply(Prim::MulAdd, {left, right, writer_.read(sum)}));
  }
  void store(const Index& index, Id value) {
    const schedule::Layout& layout = elements_.layout_of(node_);
    writer_.store(layout.buffer, layout.offset_of(index), value);
  }

  void write_outer_products(const Tile& tile) {
    const int lanes = plan_.tile_columns;
    const Polynomial lane = Polynomial::variable(kColumn);
    const Polynomial column = tile.columns.begin + lane;
    const Polynomial width =
        is_multiple(columns_, lanes) ? Polynomial(lanes) : tile.columns.end - tile.columns.begin;
    writer_.loop(kColumn, {0, width}, lanes, lanes, [&] {
      std::vector<Id> sums;
      for (int r = 0; r < plan_.tile_rows; ++r) sums.push_back(new_sum(lanes));
      writer_.loop(kTerm, {0, terms_}, 1, 1, [&] {
        const Id right = plan_.packed
                             ? writer_.load(*plan_.packed, (tile.panel * terms_ + term_) * lanes + lane)
                             : elements_.get(right_, matrix_index(tile.batch, term_, column));
        for (int r = 0; r < plan_.tile_rows; ++r)
          add_term(sums[r], elements_.get(left_, matrix_index(tile.batch, tile.rows[r], term_)), right);
        elements_.forget();
      });
      for (int r = 0; r < plan_.tile_rows; ++r)
        store(matrix_index(tile.batch, tile.rows[r], column), writer_.read(sums[r]));
    });
  }

  void write_dot_products(const Tile& tile) {
    struct Sum {
      Polynomial row;
      Polynomial column;
      Id variable;
    };
    const int lanes = elements_.schedule.machine.lanes_for(node_.element);
    std::vector<Sum> sums;
    for (int c = 0; c < plan_.tile_columns; ++c) {
      const Polynomial column = is_multiple(columns_, plan_.tile_columns)
                                    ? tile.columns.begin + c
                                    : writer_.minimum(tile.columns.begin + c, columns_ - 1);
      for (const Polynomial& row : tile.rows) sums.push_back({row, column, new_sum(lanes)});
    }
    writer_.loop(kTerm, {0, terms_}, lanes, lanes, [&] {
      for (const Sum& sum : sums) {
        const Id left = elements_.get(left_, matrix_index(tile.batch, sum.row, term_));
        add_term(sum.variable, left, elements_.get(right_, matrix_index(tile.batch, term_, sum.column)));
      }
      elements_.forget();
    });
    for (const Sum& sum : sums)
      store(matrix_index(tile.batch, sum.row, sum.column),
            writer_.across(Prim::Add, writer_.read(sum.variable)));
  }

  Elements& elements_;
  Writer& writer_;
  const schedule::Product& plan_;
  const Node& node_;
  const Node& left_;
  const Node& right_;
  const Polynomial& rows_;
  const Polynomial& columns_;
  const Polynomial& terms_;
  const Polynomial term_ = Polynomial::variable(kTerm);
};

}  // namespace

void write_step(Elements& elements, const schedule::Pack& pack) {
  Writer& writer = elements.writer;
  const schedule::Matrix& matrix = pack.matrix;
  std::vector<Id> arguments = {writer.address(matrix.buffer, matrix.offset), writer.address(pack.buffer, 0)};
  const Polynomial bytes = info(elements.schedule.buffers[pack.buffer].element).bytes;
  for (const Polynomial& member :
       {bytes, matrix.rows, matrix.columns, matrix.row_stride, matrix.column_stride, Polynomial(pack.panel)})
    arguments.push_back(writer.first_lane(member));
  writer.emit(
      {.opcode = Opcode::Call, .word = static_cast<Word>(kernel::Service::Pack), .operands = arguments});
}

void write_step(Elements& elements, const schedule::Product& product) {
  ProductWriter(elements, product).run();
}

}  // namespace rushlight::loops
