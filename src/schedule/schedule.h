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
    /// In a slot of the arena.
    Arena,
  };

  Element element = Element::Float32;
  Place place = Place::Nowhere;
  /// Of a temporary. It is invariant.
  Polynomial count;
  int word = 0;
  const Node* node = nullptr;
};

/// Where the elements of a value are.
struct Layout {
  int buffer = -1;
  std::vector<Polynomial> strides;

  Polynomial offset_of(const Index& index) const;
};

/// A matrix in a frozen input that the caller packs once, and passes in a word of its own.
struct FrozenPack {
  int input_word = 0;
  /// In elements.
  int64_t offset = 0;
  kernel::Packing packing{};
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
};
using Dimensions = std::vector<Dimension>;

/// Threads share out items, of which each is `unit` turns of the outermost loop and has this cost.
struct Threads {
  int64_t unit = 1;
  Polynomial cost;
};

struct Loops {
  /// Outermost first. At most one has several lanes.
  Dimensions dimensions;
  /// The variables of those that have been merged into the next. They stay 0.
  std::vector<int> merged;
  std::optional<Threads> threads;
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
};

// --- Steps.

/// Each turn of `rows` goes through the runs in order. A nest of one run has no rows.
struct Nest {
  Loops rows;
  std::vector<Run> runs;
};

/// A matrix in a buffer.
struct Matrix {
  int buffer = -1;
  Polynomial offset;
  Polynomial rows;
  Polynomial columns;
  Polynomial row_stride;
  Polynomial column_stride;

  auto operator<=>(const Matrix&) const = default;
};

/// Copies a matrix into a buffer, in panels of this many columns.
struct Pack {
  Matrix matrix;
  int panel = 0;
  int buffer = -1;
};

/// A matrix product (GEMM), in tiles that stay in registers.
struct Product {
  enum class Lanes : uint8_t {
    /// Each term multiplies a vector of columns by a scalar from each row.
    AlongColumns,
    /// Dot products, which suit a Linear's weight as it is stored.
    AlongTerms,
  };

  const Node* node = nullptr;
  Lanes lanes = Lanes::AlongColumns;
  int tile_rows = 1;
  int tile_columns = 1;
  /// A task takes this many rows down one panel, which stays in the cache meanwhile.
  int64_t task_rows = 1;
  bool is_threaded = false;
  /// The buffer that has the right operand in panels, if it is packed.
  std::optional<int> packed;
};

/// Takes the value of a Scatter into its buffer, which holds the base by now.
struct Scatter {
  const Node* node = nullptr;
  Loops loops;
};

/// A value that is put in a register, a Check, a Fail or a Yield.
struct Scalar {
  const Node* node = nullptr;
};

struct Step;

/// A When, a Block, a Loop, an Exit or a Repeat.
struct Control {
  const Node* node = nullptr;
  /// These give its tensors to those of their receivers that have another buffer.
  std::vector<Step> copies;
  std::vector<Step> body;
};

struct Step {
  std::variant<Scalar, Nest, Pack, Product, Scatter, Control> work;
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

  std::vector<FrozenPack> frozen_packs;
  /// The program's words, and one for each of those.
  int word_count = 0;
  std::vector<Step> steps;
};

/// The type in which a fold keeps the running value of a reduction.
Element running_type(const Fold& fold, const Node& reduction);
/// For a task of `rows` rows of a product.
Polynomial cost_of_task(const Product& product, const Polynomial& rows);

/// For reading, with the names that the program's text gives its values.
std::string print(const Schedule& schedule);

}  // namespace rushlight::schedule
