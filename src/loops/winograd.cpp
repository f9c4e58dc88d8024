// A 3x3 convolution as F(4x4, 3x3). Along each axis, six inputs and three taps are taken as polynomials,
// evaluated at six points, multiplied there, and interpolated to four outputs.

#include <cmath>

#include "loops/decoder.h"
#include "loops/products.h"
#include "loops/tiles.h"

namespace rushlight::loops {
namespace {

using schedule::Winograd;
using schedule::variables::kLane;
using schedule::variables::kPanel;
using Ids = std::vector<Id>;

constexpr int kInputs = Winograd::kInputs;
constexpr int kOutputs = Winograd::kOutputs;
constexpr int kTaps = 3;

/// The points are 0, +-a, +-b and infinity. These round several times less than the usual 1 and 2.
constexpr double kA = 0.625;
constexpr double kB = 1.5;
constexpr double kAA = kA * kA;
constexpr double kBB = kB * kB;

/// A patch's pixels share its rounding errors, so one that is this much fainter than another has lost too
/// many digits.
constexpr double kMostContrast = 512;

/// The three transforms along one axis.
class Transforms {
 public:
  explicit Transforms(Writer& writer) : writer_(writer) {}

  Ids of_inputs(const Ids& d) {
    const auto ends = [&](int i) { return add(add(d[i + 4], -(kAA + kBB), d[i + 2]), kAA * kBB, d[i]); };
    Ids values = {ends(0)};
    for (const auto& [point, other] : {std::pair(kA, kBB), std::pair(kB, kAA)}) {
      const Id even = add(d[4], -other, d[2]);
      const Id odd = add(d[3], -other, d[1]);
      values.insert(values.end(), {add(even, point, odd), add(even, -point, odd)});
    }
    values.push_back(ends(1));
    return values;
  }

  Ids of_taps(const Ids& g) {
    Ids values = {g[0]};
    for (const double point : {kA, kB}) {
      const Id even = add(g[0], point * point, g[2]);
      values.insert(values.end(), {add(even, point, g[1]), add(even, -point, g[1])});
    }
    values.push_back(g[2]);
    return values;
  }

  /// Lagrange's denominators are taken in here, where they are nearly free.
  Ids of_products(const Ids& m) {
    constexpr double kAtA = 1 / (2 * kAA * (kAA - kBB));
    constexpr double kAtB = 1 / (2 * kBB * (kBB - kAA));
    const Id even_a = writer_.apply(Prim::Add, {m[1], m[2]});
    const Id odd_a = writer_.apply(Prim::Sub, {m[1], m[2]});
    const Id even_b = writer_.apply(Prim::Add, {m[3], m[4]});
    const Id odd_b = writer_.apply(Prim::Sub, {m[3], m[4]});
    return {add(add(times(1 / (kAA * kBB), m[0]), kAtA, even_a), kAtB, even_b),
            add(times(kAtA * kA, odd_a), kAtB * kB, odd_b),
            add(times(kAtA * kAA, even_a), kAtB * kBB, even_b),
            add(add(m[5], kAtA * kAA * kA, odd_a), kAtB * kBB * kB, odd_b)};
  }

  Id number(double value) {
    return writer_.constant(Element::Float32, primitives::to_word(static_cast<float>(value)));
  }
  /// x + factor * y
  Id add(Id x, double factor, Id y) { return writer_.apply(Prim::MulAdd, {y, number(factor), x}); }

 private:
  Id times(double factor, Id x) { return writer_.apply(Prim::Mul, {x, number(factor)}); }

  Writer& writer_;
};

class WinogradWriter {
 public:
  WinogradWriter(Elements& elements, const Winograd& plan)
      : elements_(elements),
        writer_(elements.writer),
        plan_(plan),
        transforms_(writer_),
        lanes_(elements.schedule.machine.lanes_for(Element::Float32)),
        across_(writer_.divide_up(plan.width.extent, kOutputs)),
        down_(writer_.divide_up(plan.height.extent, kOutputs)),
        patches_(schedule::count_of(plan.batch).exact * down_ * across_),
        blocks_(writer_.divide_up(patches_, plan.block_patches)),
        strips_(schedule::divide_up(plan.columns.hint, plan.tile_columns)),
        tile_panels_(std::max(1, plan.tile_columns / plan.panel)),
        chunks_(plan.channels.hint / plan.chunk) {}

  void run() {
    writer_.store(plan_.flag, 0, writer_.integer(0));
    if (plan_.shares_filters) {
      share_filters();
    } else {
      share_patches();
    }
    writer_.leave_unless(writer_.apply(Prim::Eq, {writer_.load(plan_.flag, 0), writer_.integer(0)}),
                         {kernel::Status::Imprecise});
  }

 private:
  struct Patch {
    Bindings image;
    Polynomial top;
    Polynomial left;
  };

  /// Of transforming one element, in the units of primitives.def.
  static constexpr int64_t kTransformCost = 8 * Winograd::kPlanes;
  int64_t cost_of_strip() const {
    return Winograd::kPlanes * plan_.block_patches * plan_.channels.hint * plan_.tile_columns;
  }

  void share_filters() {
    writer_.share_out(strips_ * chunks_, kTransformCost * plan_.chunk * plan_.tile_columns,
                      [&](Polynomial item) {
                        const Polynomial set = item;
                        const Polynomial chunk = writer_.take(item, chunks_);
                        transform_filters(item, chunk, set);
                      });
    writer_.share_out(blocks_, cost_of_strip() * strips_, [&](const Polynomial& block) {
      writer_.count({0, plan_.block_patches},
                    [&](const Polynomial& slot) { transform_patch(block, slot, 0); });
      writer_.count({0, strips_}, [&](const Polynomial& strip) {
        writer_.count({0, chunks_},
                      [&](const Polynomial& chunk) { multiply(chunk, chunk, strip * chunks_ + chunk); });
        finish(block, strip);
      });
    });
  }

  void share_patches() {
    writer_.share_out(blocks_ * plan_.block_patches, kTransformCost * plan_.channels.hint,
                      [&](Polynomial item) {
                        const Polynomial slot = writer_.take(item, plan_.block_patches);
                        transform_patch(item, slot, item * chunks_);
                      });
    writer_.share_out(blocks_ * strips_, cost_of_strip(), [&](Polynomial item) {
      const Polynomial strip = writer_.take(item, strips_);
      writer_.count({0, chunks_}, [&](const Polynomial& chunk) {
        transform_filters(strip, chunk, 0);
        Polynomial next = strip * chunks_ + chunk + 1;
        const Polynomial next_chunk = writer_.take(next, chunks_);
        multiply(chunk, item * chunks_ + chunk, 0,
                 filters_at(next * tile_panels_, next_chunk * plan_.chunk, 0).apply(plan_.filters.offset));
      });
      finish(item, strip);
    });
  }

  static Polynomial in_plane(const Winograd::Planes& planes, const Polynomial& set, const Polynomial& plane) {
    return (set * Winograd::kPlanes + plane) * planes.stride;
  }

  Patch patch_at(Polynomial number) {
    const Polynomial left = writer_.take(number, across_) * kOutputs;
    const Polynomial top = writer_.take(number, down_) * kOutputs;
    return {take_digits(writer_, number, plan_.batch), top, left};
  }

  static bool is_whole(const schedule::Dimension& side) {
    return side.extent.constant().value_or(1) % kOutputs == 0;
  }
  /// A patch that hangs over the edge repeats the last pixel, which only its missing outputs depend on.
  Polynomial inside(const Polynomial& place, const schedule::Dimension& side) {
    return is_whole(side) ? place : writer_.minimum(place, side.extent + (kTaps - 2));
  }
  void for_lanes(const Polynomial& count, const std::function<void()>& fill) {
    writer_.loop(kLane, {0, count}, lanes_, lanes_, fill);
  }

  /// The last block repeats the last patch.
  void transform_patch(const Polynomial& block, const Polynomial& slot, const Polynomial& first_set) {
    const Patch patch = patch_at(writer_.minimum(block * plan_.block_patches + slot, patches_ - 1));
    std::vector<Bindings> rows;
    for (int i = 0; i < kInputs; ++i)
      rows.push_back(patch.image.with(plan_.height.variable, inside(patch.top + i, plan_.height)));
    const auto halfway = [&](const Polynomial& i, const Polynomial& j) {
      return (i * kInputs + j) * plan_.chunk + lane_;
    };
    writer_.count({0, chunks_}, [&](const Polynomial& chunk) {
      writer_.count({0, kInputs}, [&](const Polynomial& j) {
        const Bindings column{{{plan_.width.variable, inside(patch.left + j, plan_.width)},
                               {plan_.channels.variable, chunk * plan_.chunk + lane_}}};
        for_lanes(plan_.chunk, [&] {
          Ids values;
          for (const Bindings& row : rows)
            values.push_back(writer_.load(plan_.image.buffer, column.apply(row.apply(plan_.image.offset))));
          for (int i = 0; Id value : transforms_.of_inputs(values))
            writer_.store(plan_.halfway, halfway(i++, j), value);
        });
      });
      writer_.count({0, kInputs}, [&](const Polynomial& i) {
        for_lanes(plan_.chunk, [&] {
          Ids values;
          for (int j = 0; j < kInputs; ++j) values.push_back(writer_.load(plan_.halfway, halfway(i, j)));
          for (int j = 0; Id value : transforms_.of_inputs(values)) {
            writer_.store(plan_.patch_planes.buffer,
                          in_plane(plan_.patch_planes, first_set + chunk, i * kInputs + j++) +
                              slot * plan_.chunk + lane_,
                          value);
          }
        });
      });
    });
  }

  /// A piece has the columns of a tile or of a panel, whichever are fewer.
  int piece_columns() const { return plan_.tile_columns / tile_panels_; }
  Bindings filters_at(Polynomial piece, const Polynomial& channel, const Polynomial& lane) {
    const Polynomial first = writer_.take(piece, plan_.panel / piece_columns()) * piece_columns();
    return {{{kPanel, piece}, {kLane, first + lane}, {plan_.channels.variable, channel}}};
  }
  Polynomial at_tap(const Polynomial& filters, const Polynomial& i, const Polynomial& j) const {
    return filters.with(plan_.taps[0], i).with(plan_.taps[1], j);
  }

  /// A tile that hangs over the last panel repeats it.
  void transform_filters(const Polynomial& strip, const Polynomial& chunk, const Polynomial& set) {
    const int64_t pieces = schedule::divide_up(plan_.columns.hint, piece_columns());
    writer_.count({0, tile_panels_}, [&](const Polynomial& p) {
      const Polynomial piece = strip * tile_panels_ + p;
      transform_piece(pieces % tile_panels_ == 0 ? piece : writer_.minimum(piece, pieces - 1), chunk,
                      in_plane(plan_.filter_planes, set, 0) + p * piece_columns());
    });
  }

  void transform_piece(const Polynomial& piece, const Polynomial& chunk, const Polynomial& start) {
    writer_.count({0, plan_.chunk}, [&](const Polynomial& channel) {
      const Bindings filters = filters_at(piece, chunk * plan_.chunk + channel, lane_);
      for_lanes(piece_columns(), [&] {
        Decoder decoder(writer_);
        std::vector<Ids> columns;
        for (int j = 0; j < kTaps; ++j) {
          Ids taps;
          for (int i = 0; i < kTaps; ++i) {
            const Bindings tap = filters.with(plan_.taps[0], i).with(plan_.taps[1], j);
            taps.push_back(plan_.decoding.steps.empty() ? decoder.load(tap.apply(plan_.filters))
                                                        : decoder.decode(tap.apply(plan_.decoding)));
          }
          columns.push_back(transforms_.of_taps(taps));
        }
        for (int i = 0; i < kInputs; ++i) {
          for (int j = 0; Id value : transforms_.of_taps({columns[0][i], columns[1][i], columns[2][i]})) {
            writer_.store(plan_.filter_planes.buffer,
                          start + in_plane(plan_.filter_planes, 0, i * kInputs + j++) +
                              channel * plan_.tile_columns + lane_,
                          value);
          }
        }
      });
    });
  }

  /// Meanwhile it fetches the filters that come `next`, a quarter of a tap for each plane.
  void multiply(const Polynomial& chunk, const Polynomial& patch_set, const Polynomial& filter_set,
                const std::optional<Polynomial>& next = std::nullopt) {
    constexpr int kPlanesForTap = Winograd::kPlanes / (kTaps * kTaps);
    const EvenTiles tiles(plan_.block_patches, plan_.tile_rows);
    const Polynomial channel = Polynomial::variable(plan_.channels.variable);
    writer_.count({0, Winograd::kPlanes}, [&](const Polynomial& plane) {
      Tile tile{.terms = {{plan_.channels.variable, {0, plan_.chunk}}},
                .unroll = unroll_for(elements_.schedule.machine, plan_.chunk)};
      if (next) {
        Polynomial tap = plane;
        const Polynomial part =
            writer_.take(tap, kPlanesForTap) * (plan_.chunk * plan_.panel / kPlanesForTap);
        tile.stream = {plan_.filters.buffer,
                       writer_.declare(writer_.first_lane(at_tap(*next, 0, tap) + part)),
                       schedule::divide_up(int64_t{plan_.panel} * tile.unroll, kPlanesForTap * tiles.count),
                       tile_panels_, plan_.filters.offset.coefficient(kPanel).constant().value()};
      }
      const Operand filters = {plan_.filter_planes.buffer, in_plane(plan_.filter_planes, filter_set, plane) +
                                                               channel * plan_.tile_columns + lane_};
      writer_.count({0, tiles.count}, [&](const Polynomial& number) {
        tiles.write(writer_, number, [&](const Polynomial& first, int height) {
          tile.factors.clear();
          for (int r = 0; r < height; ++r) {
            const Polynomial row = in_plane(plan_.patch_planes, patch_set, plane) + (first + r) * plan_.chunk;
            tile.factors.emplace_back(Operand{plan_.patch_planes.buffer, row + channel}, filters);
          }
          writer_.loop(kLane, {0, plan_.tile_columns}, plan_.tile_columns, plan_.tile_columns,
                       [&] { keep(write_tile(writer_, tile), plane, first, chunk); });
        });
      });
    });
  }

  Polynomial place_of_sum(const Polynomial& plane, const Polynomial& slot) const {
    return in_plane(plan_.sum_planes, 0, plane) + slot * plan_.tile_columns + lane_;
  }

  void keep(const Ids& sums, const Polynomial& plane, const Polynomial& first, const Polynomial& chunk) {
    const int buffer = plan_.sum_planes.buffer;
    writer_.when_less(0, chunk, [&] {
      for (int r = 0; Id sum : sums)
        writer_.accumulate(sum, Prim::Add, writer_.load(buffer, place_of_sum(plane, first + r++)));
    });
    for (int r = 0; Id sum : sums) writer_.store(buffer, place_of_sum(plane, first + r++), writer_.read(sum));
  }

  void finish(const Polynomial& block, const Polynomial& strip) {
    // It stays 0 unless a sum is not finite.
    const Id witness = writer_.declare(transforms_.number(0), lanes_);
    const Polynomial first = block * plan_.block_patches;
    writer_.count({0, writer_.minimum(patches_ - first, plan_.block_patches)}, [&](const Polynomial& slot) {
      finish_patch(patch_at(first + slot), slot, strip, witness);
    });
    const Id total = writer_.across(Prim::Add, writer_.read(witness));
    fail_if(writer_.apply(Prim::Ne, {total, total}));
  }

  void fail_if(Id condition) {
    writer_.nest({.opcode = Opcode::When, .operands = {condition}},
                 [&](Id) { writer_.store(plan_.flag, 0, writer_.integer(1)); });
  }

  void finish_patch(const Patch& patch, const Polynomial& slot, const Polynomial& strip, Id witness) {
    const auto halfway = [&](const Polynomial& i, const Polynomial& j) {
      return (i * kInputs + j) * plan_.tile_columns + lane_;
    };
    writer_.count({0, kInputs}, [&](const Polynomial& j) {
      for_lanes(plan_.tile_columns, [&] {
        Ids values;
        for (int i = 0; i < kInputs; ++i)
          values.push_back(writer_.load(plan_.sum_planes.buffer, place_of_sum(j + i * kInputs, slot)));
        for (int i = 0; Id value : transforms_.of_products(values))
          writer_.store(plan_.halfway, halfway(i++, j), value);
      });
    });
    const Polynomial first_column = strip * plan_.tile_columns;
    const Polynomial width = plan_.columns.hint % plan_.tile_columns == 0
                                 ? plan_.tile_columns
                                 : writer_.minimum(plan_.columns.extent - first_column, plan_.tile_columns);
    const Polynomial rows =
        is_whole(plan_.height) ? kOutputs : writer_.minimum(plan_.height.extent - patch.top, kOutputs);
    const auto for_pixels = [&](const std::function<void(int)>& fill) {
      for (int j = 0; j < kOutputs; ++j) {
        const Polynomial x = patch.left + j;
        writer_.when_less(x, j == 0 || is_whole(plan_.width) ? x + 1 : plan_.width.extent, [&] { fill(j); });
      }
    };
    const Id brightest = writer_.declare(transforms_.number(0));
    const Id faintest = writer_.declare(transforms_.number(INFINITY));
    writer_.count({0, rows}, [&](const Polynomial& i) {
      const Bindings row = patch.image.with(plan_.height.variable, patch.top + i)
                               .with(plan_.columns.variable, first_column + lane_);
      Ids sizes;
      for (int j = 0; j < kOutputs; ++j) sizes.push_back(writer_.declare(transforms_.number(0), lanes_));
      for_lanes(width, [&] {
        Ids values;
        for (int j = 0; j < kInputs; ++j) values.push_back(writer_.load(plan_.halfway, halfway(i, j)));
        const Ids sums = transforms_.of_products(values);
        // Between them, the first and the last take in all six values.
        writer_.assign(witness, transforms_.add(writer_.read(witness), 0,
                                                writer_.apply(Prim::Add, {sums.front(), sums.back()})));
        for (int j = 0; j < kOutputs; ++j)
          writer_.accumulate(sizes[j], Prim::Add, writer_.apply(Prim::Abs, {sums[j]}));
        for_pixels([&](int j) {
          write_epilogue(elements_, plan_.epilogue, row.with(plan_.width.variable, patch.left + j), sums[j]);
        });
      });
      // An outlier shows in any filters, so the first strip looks for all.
      writer_.when_less(strip, 1, [&] {
        for_pixels([&](int j) {
          const Id size = writer_.across(Prim::Add, writer_.read(sizes[j]));
          keep_if_less(brightest, writer_.read(brightest), size, size);
          keep_if_less(faintest, size, writer_.read(faintest), size);
        });
      });
    });
    fail_if(writer_.apply(
        Prim::Lt, {writer_.apply(Prim::Mul, {writer_.read(faintest), transforms_.number(kMostContrast)}),
                   writer_.read(brightest)}));
  }

  /// Cheaper than Max or Min, which would look for NaNs.
  void keep_if_less(Id variable, Id a, Id b, Id value) {
    writer_.assign(variable, writer_.apply(Prim::Where,
                                           {writer_.apply(Prim::Lt, {a, b}), value, writer_.read(variable)}));
  }

  Elements& elements_;
  Writer& writer_;
  const Winograd& plan_;
  Transforms transforms_;
  const int lanes_;
  /// Counts of patches.
  const Polynomial across_;
  const Polynomial down_;
  const Polynomial patches_;
  const Polynomial blocks_;
  const int64_t strips_;
  const int tile_panels_;
  const int64_t chunks_;
  const Polynomial lane_ = Polynomial::variable(kLane);
};

}  // namespace

void write_step(Elements& elements, const schedule::Winograd& winograd) {
  WinogradWriter(elements, winograd).run();
}

}  // namespace rushlight::loops
