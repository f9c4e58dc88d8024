#pragma once

#include <map>
#include <variant>

#include "kernel/packing.h"
#include "primitives/program.h"
#include "schedule/indices.h"
#include "schedule/machine.h"

// How a primitive program is to be computed: what is stored and where, which loops are shared, and where
// tiles, vectors and threads go. It is only data. `loops` writes it out, and decides nothing.

namespace rushlight::schedule {

using primitives::Element;
using primitives::Prim;

// --- Memory.

/// Where a value lives.
enum class Home : uint8_t {
  /// Nowhere: each element is computed where it is used.
  Inline,
  /// It has one element, computed where the node stands.
  Register,
  /// In a buffer. Such a node is a *stage*, unless it is an input or a parameter.
  Memory,
};

struct Buffer {
  enum class Place : uint8_t {
    /// Its elements are only ever passed in registers.
    Nowhere,
    /// At the address in `word`: an input, or a FrozenPack.
    Argument,
    /// In the new tensor of the Output `node`.
    Output,
    /// Small and of fixed size, so that the code generator may turn it into registers.
    Stack,
    /// Each task has a copy of its own, on its stack.
    PerTask,
    /// Each thread has a copy of its own, at `offset` bytes in its workspace.
    Workspace,
    /// In a slot of the arena.
    Arena,
    /// A sweep's. Each thread has a copy of its own, in a slot of its workspace.
    Private,
    /// At `offset` elements in the buffer `host`.
    Inside,
  };

  Element element = Element::Float32;
  Place place = Place::Nowhere;
  /// Of a temporary. It is invariant.
  Polynomial count;
  int word = 0;
  const Node* node = nullptr;
  int host = -1;
  Polynomial offset;
};

/// Where the elements of a value are.
struct Layout {
  int buffer = -1;
  std::vector<Polynomial> strides;

  Polynomial offset_of(const Index& index) const;
};

/// A frozen input that the caller packs once, and passes in a word of its own.
struct FrozenPack {
  int input_word = 0;
  kernel::Packing packing;
  int word = 0;
};

// --- Loops.

struct Dimension {
  /// The polynomial variable of its index.
  int variable = 0;
  Polynomial extent;
  /// The extent in the call that was lowered.
  int64_t hint = 0;
  int lanes = 1;
  /// Of a contraction's: an invariant that the extent never exceeds.
  Polynomial bound;
};
using Dimensions = std::vector<Dimension>;

/// Threads share out items, of which each is `unit` turns of the outermost loop and has this cost.
struct Threads {
  int64_t unit = 1;
  Polynomial cost;
};

/// The threads of a GPU that a step runs on. Steps for one block can follow each other in one kernel.
enum class Reach : uint8_t { Block, Grid };

struct Loops {
  /// Outermost first. At most one has several lanes.
  Dimensions dimensions;
  /// The variables of those that have been merged into the next. They stay 0.
  std::vector<int> merged;
  std::optional<Threads> threads;

  // A GPU counts the turns of all the dimensions in one sequence, and deals them out to *teams*.
  /// So many neighbouring threads take each turn together: a power of two up to a warp, or a block. The
  /// turns of a Fold go to the threads of that team, one each.
  int team = 1;
  /// Each team has so many turns under way at once, so that their loads wait together.
  int turns_at_once = 1;
};

/// What a turn of a nest does for one stage.
struct Statement {
  /// Null for a copy.
  const Node* stage = nullptr;
  /// The element of `value` at `index` is taken. With `computing` that is the stage's own formula.
  const Node* value = nullptr;
  bool computing = false;
  Index index;
  /// For a copy of a value whose buffer has been written over: where the value is instead.
  std::optional<Layout> source;

  /// Where the element goes, or what it is folded into.
  int buffer = -1;
  Polynomial offset;
  /// False if only the later statements of its run read it, in a register.
  bool is_stored = true;
  bool is_folded = false;
};

/// The loops of a reduction or a scan.
struct Fold {
  /// A total is summed in blocks, which do not depend on the number of threads. So nor does the result.
  struct Blocks {
    int64_t most = 0;
    int64_t fewest_elements = 0;
    /// A block's turns of the outermost loop are a multiple of this.
    int64_t unit = 1;
    /// For each folded statement, the buffer with an element for each block.
    std::vector<int> partials;
    /// Of one turn. Empty for one thread.
    std::optional<int64_t> threaded_cost;
    /// On a GPU any fold may be in blocks, each for a team. This is the Reach of the work that joins them.
    Reach joining = Reach::Block;
  };

  Loops loops;
  /// If not 0, a sum of float32 takes this many turns of loop `stretched`, and is then added to a float64.
  int64_t stretch = 0;
  size_t stretched = 0;
  std::optional<Blocks> blocks;
};

/// Statements that share all their loops. With a fold, each turn of `loops` runs that.
struct Run {
  Loops loops;
  std::optional<Fold> fold;
  std::vector<Statement> statements;
  /// Indices that are loaded before the innermost loop, as its stores would keep them from being moved there.
  std::vector<std::pair<const Node*, Index>> held;
};

// --- Steps.

/// Each turn of `rows` goes through the runs in order. A nest of one run has no rows.
struct Nest {
  Loops rows;
  std::vector<Run> runs;
  Reach reach = Reach::Block;
};

/// Elements of a buffer, at an offset that has the variables of loops in it.
struct Operand {
  int buffer = -1;
  Polynomial offset;
};

/// Copies an operand of a product into panels of columns, padded with zeros. Its offsets have
/// variables::kPanel and variables::kLane in place of the variable of the columns.
struct Pack {
  /// Of an element.
  static constexpr int64_t kCost = 12;

  Operand from;
  Operand to;
  Dimensions outer;
  Dimension columns;
  Dimensions terms;
  int panel = 1;
  bool is_threaded = false;
};

/// The pointwise work that is done on each sum of a contraction before it is stored.
struct Epilogue {
  /// The value that is stored, which may be the contraction itself.
  const Node* stage = nullptr;
  Index index;
  Operand store;
  int64_t cost = 0;
};

/// Pointwise work on narrow elements, which gives a factor of a product in registers.
struct Decoding {
  struct Step {
    /// Pointwise work on earlier steps. With no `operands` it is a scalar in a register, an Iota whose value
    /// is the offset of `at`, or else loaded from there.
    const Node* node = nullptr;
    std::vector<int> operands;
    Operand at;
  };
  /// The last gives the factor.
  std::vector<Step> steps;
};

/// A product whose factors stay narrow, and are multiplied a word at a time. Its right operand is packed in
/// words, along the last of its terms.
struct Dots {
  primitives::DotForm form = primitives::DotForm::Pairs;
  /// Of the term that picks a nibble of each byte. It has no loop.
  std::optional<int> nibble_variable;
  /// The first so many of the terms count blocks. The sum of each block is multiplied by `scale`.
  size_t block_terms = 0;
  Decoding scale;
  /// Where an item first unpacks the words of its chunk, for all its tiles to share. The offset has the
  /// variables of the terms and of a lane, and the fields of a word are a panel apart.
  std::optional<Operand> unpacked;
  /// Whether each int16 on the left is taken as two signed bytes, whose products are summed apart.
  bool in_digits = false;
};

/// A contraction, as a matrix product (GEMM) in tiles that stay in registers. The columns are one free
/// dimension of the right operand's, and the rows are all those that it lacks.
struct Product {
  enum class Lanes : uint8_t {
    /// Each term multiplies a vector of columns by a scalar from each row. Where the left operand has the
    /// columns too, as in a depthwise convolution, that is a vector as well.
    AlongColumns,
    /// Dot products, which suit a Linear's weight as it is stored.
    AlongTerms,
  };

  const Node* node = nullptr;
  /// As in a Pack, their offsets have the variables of a panel and a lane.
  Operand left;
  Operand right;
  /// If it has steps, they give the right factor, and `right` is the largest of what they load.
  Decoding decoding;
  std::optional<Dots> dots;
  Epilogue epilogue;

  /// The other free dimensions: those that are gone through outside the rows, and inside each tile of them.
  Dimensions batch;
  Dimensions groups;
  Dimensions rows;
  Dimension columns;
  Dimensions terms;

  Lanes lanes = Lanes::AlongColumns;
  int panel = 1;
  int tile_rows = 1;
  int tile_panels = 1;
  /// The right operand is packed in panels as wide as so many of these, which its offset counts in.
  int panel_parts = 1;
  /// Whether a tile may run on from one line of the last of `rows` into the next.
  bool spans_lines = false;
  /// If not 0, the left operand is packed, with so many of the last of `rows` in a panel.
  int row_panel = 0;
  /// How many turns of the last of `terms` are written out.
  int unroll = 1;

  /// An item of work takes so many tiles down one panel, which stays in the cache meanwhile. With 0, it takes
  /// one tile through all the panels.
  int64_t block_tiles = 0;
  /// If not 0, the first of `terms` is summed in chunks of so many turns.
  int64_t chunk = 0;
  /// The buffer for an item's sums, where they are not done with in registers.
  std::optional<int> sums;
  /// If not 0, each panel of the right operand is read in order, and what lies so many elements ahead is
  /// fetched early.
  int64_t prefetch = 0;
  /// What the epilogue reads and writes for each column, where that is fetched ahead of the sums.
  std::vector<Operand> by_columns;
  /// Of an item. Empty for one thread.
  std::optional<Polynomial> threaded_cost;
};

/// A contraction that a GPU leaves to libtorch.
struct LibraryProduct {
  /// Two of `dimensions`, by their places there, that slide over one of a factor.
  struct Window {
    int factor = 0;
    int place = 0;
    int tap = 0;
    Polynomial stride;
    Polynomial dilation;
  };

  const Node* node = nullptr;
  /// They may be floats of 16 bits, though the result is not.
  std::array<Operand, 2> factors;
  Operand result;
  Dimensions dimensions;
  std::vector<Window> windows;
};

/// A 3x3 convolution by Winograd's F(4x4, 3x3). Patches of 6x6 pixels and the filters are each transformed to
/// 36 planes, which are multiplied as matrices, and transformed back.
struct Winograd {
  static constexpr int kOutputs = 4;
  static constexpr int kInputs = 6;
  static constexpr int kPlanes = kInputs * kInputs;

  /// A buffer with a matrix for each plane.
  struct Planes {
    int buffer = -1;
    int64_t stride = 0;
  };

  const Node* node = nullptr;
  /// Those of the window's corner. The filters are in panels of `panel`, which a tile may have several of.
  Operand image;
  Operand filters;
  Decoding decoding;
  Epilogue epilogue;
  Dimensions batch;
  Dimension height;
  Dimension width;
  /// The variables of the filters' rows and columns.
  std::array<int, 2> taps{};
  Dimension channels;
  Dimension columns;
  int panel = 1;

  /// Of a tile of the products.
  int tile_rows = 1;
  int tile_columns = 1;
  int64_t block_patches = 1;
  /// It divides the channels.
  int64_t chunk = 1;
  /// The smaller side is transformed once, for all threads. Each makes its own part of the other as it goes.
  bool shares_filters = false;
  Planes patch_planes;
  Planes filter_planes;
  Planes sum_planes;
  /// For a patch whose columns have been transformed, and whose rows have not.
  int halfway = -1;
  /// Set where a result is not finite, as the transforms would spread that to its neighbours.
  int flag = -1;
};

/// An Attend, by blocks of rows and of keys with a running softmax, so that the scores are never stored.
struct Attention {
  /// The contraction under the scores, where it is done here too.
  struct Scores {
    Operand queries;
    Operand keys;
    Dimension depth;
    int panel = 1;
    int tile_rows = 1;
  };

  const Node* node = nullptr;
  std::optional<Scores> scores;
  Operand values;
  Operand store;
  /// Of the scores.
  Index index;
  Dimensions batch;
  Dimension rows;
  Dimension keys;
  Dimension columns;
  int panel = 1;
  int tile_rows = 1;
  int64_t block_rows = 1;
  int64_t block_keys = 1;
  /// Of the loop that takes exponentials.
  int weight_lanes = 1;

  /// A block's scores, its sums of values, and for each row a peak, a total and a scale.
  int weights = -1;
  int64_t weight_stride = 0;
  int sums = -1;
  int statistics = -1;
};

/// An Attend with few rows, as in decoding. Its keys and values are read once, where they lie. Threads share
/// out pieces of the keys, whose number does not depend on the threads.
struct SplitAttention {
  /// The factor that all rows share. It may be narrower than the sums.
  struct Reading {
    Operand at;
    /// Whether vectors go along the terms of each sum, rather than across the sums.
    bool is_along_terms = false;
    int lanes = 1;
  };
  /// The contraction under the scores, where it is done here too.
  struct Scores {
    Operand queries;
    Dimension depth;
    Reading keys;
  };

  const Node* node = nullptr;
  std::optional<Scores> scores;
  Reading values;
  Operand store;
  /// Of the scores.
  Index index;
  Dimensions batch;
  /// Those that share their keys and values: the queries, and the heads of a group.
  Dimensions rows;
  Dimension keys;
  Dimension columns;
  int tile_rows = 1;
  /// The keys are cut into a multiple of so many even pieces, of at most `piece_keys`.
  int piece_multiple = 1;
  int64_t piece_keys = 1;

  /// The scores of a tile. Then for each piece and row: its sums of values, its peak and its total.
  int weights = -1;
  int parts = -1;
  int64_t part_stride = 0;
};

/// Takes the value of a Scatter or a Deposit into its buffer, which holds the base by now.
struct Scatter {
  const Node* node = nullptr;
  Loops loops;
  Reach reach = Reach::Block;
  /// Where a GPU's threads settle which of them overwrites each element, if several may. It has an int64 for
  /// each row of the base, and `claimants` are the loops but for those along a row.
  std::optional<Layout> claims;
  Loops claimants;
};

/// A counting sort.
struct Bucket {
  const Node* node = nullptr;
  /// The buffer with a counter for each key.
  int counters = -1;
};

/// Each turn of `batch` runs the algorithm on one row or matrix. A Fourier's columns are among its loops.
struct Procedure {
  const Node* node = nullptr;
  Loops batch;
  /// Of the result. It is 0 in the dimensions that have no loops here.
  Index index;
  /// Where each turn works, as schedule/procedures.cpp lists for its kind.
  std::vector<Operand> scratch;
  /// Of the loops along the rows of a matrix.
  int lanes = 1;
};

/// A value that is put in a register, a Check, a Fail or a Yield.
struct Scalar {
  const Node* node = nullptr;
};

/// A call of the host's function.
struct Call {
  const Node* node = nullptr;
  /// For each operand the buffer that has a copy of it, or -1 if it has one element.
  std::vector<int> buffers;
};

struct Step;

/// A When, a Block, a Loop, an Exit or a Repeat.
struct Control {
  const Node* node = nullptr;
  /// These give its tensors to those of their receivers that have another buffer.
  std::vector<Step> copies;
  std::vector<Step> body;
};

/// Threads share out its tasks, so no step of its body has threads. The results hold their initial values by
/// now.
struct Sweep {
  const Node* node = nullptr;
  std::vector<Step> body;
  /// Of a row.
  int64_t cost = 0;
  /// Those that were added for its body.
  int first_buffer = 0;
  int end_buffer = 0;
};

struct Step {
  std::variant<Scalar, Nest, Pack, Product, Winograd, Attention, SplitAttention, Scatter, Bucket, Procedure,
               Control, Sweep, Call, LibraryProduct>
      work;
};

struct Schedule {
  const primitives::Program* program = nullptr;
  Machine machine;

  /// By the id of a node. Only those in memory have a layout.
  std::vector<Home> homes;
  std::map<int, Layout> layouts;
  std::vector<Buffer> buffers;
  /// The buffers that take turns in each stretch of the arena.
  std::vector<std::vector<int>> slots;
  /// Each thread has so many bytes, and then these slots.
  int64_t workspace_bytes = 0;
  std::vector<std::vector<int>> private_slots;

  std::vector<FrozenPack> frozen_packs;
  /// The program's words, and one for each of those.
  int word_count = 0;
  std::vector<Step> steps;
};

/// The type in which a fold keeps the running value of a reduction.
Element running_type(const Fold& fold, const Node& reduction);

/// For reading, with the names that the program's text gives its values.
std::string print(const Schedule& schedule);

}  // namespace rushlight::schedule
