#pragma once

#include <deque>

#include "frontend/values/cell.h"
#include "ir/graph.h"

namespace rushlight::frontend {

// The journal, which lets one evaluator walk both sides of a branch. All that evaluation can change is in a
// Cell, and each write first saves the cell's old value. To take another path, the evaluator undoes the
// writes back to a Mark. A path that ends in a jump leaves an Edge on its Label, with the cells that it has
// written since the label was made and their last values, and merge.h joins those edges.
//
// After `undo`, every cell, and the real Python container behind it, is as it was at the mark. `roll_back`
// also takes back the nodes and the jumps, so that a piece of code can be tried out. One clock ticks for
// marks and new cells, so comparing a birth with a mark's time tells whether a loop or a `try` made the cell.

/// One way of reaching a label.
struct Edge {
  ir::Node* jump = nullptr;
  /// The cells written since the label was made, in order, with their last values.
  std::vector<std::pair<Cell*, Val>> writes;
  Val value;
};

/// A point in the code and in the journal.
struct Mark {
  ir::Region* region = nullptr;
  size_t nodes = 0;
  size_t writes = 0;
  size_t jumps = 0;
  uint64_t time = 0;
};

/// A place further on where paths will meet. It becomes a block only if it needs one.
struct Label {
  Mark start;
  std::deque<Edge> edges;
  /// For a handler: each node that may raise has an edge of its own. See caught_writes.h.
  bool guards_nodes = false;
};

/// Thrown when the path being evaluated has ended inside an expression.
struct PathEnded {};

/// The path being evaluated: where its code goes, and what it has written.
class Flow {
 public:
  explicit Flow(ir::Arena& arena) : arena_(arena) {}

  /// False after a jump, until another path is taken up.
  bool alive() const { return region_ != nullptr; }
  ir::Region* region() const { return region_; }
  void continue_in(ir::Region* region) { region_ = region; }
  void append(ir::Node* node);
  /// Moves the nodes made since `mark` into the first region of `node`, which takes their place.
  void enclose(const Mark& mark, ir::Node* node);

  Cell* make_cell(Cell cell);
  void write(Cell* cell, Val value);
  /// Records that the container was changed in place.
  void commit(Cell* content);
  void undo(const Mark& mark);
  /// The cells written since `mark`, each with its last value.
  std::vector<std::pair<Cell*, Val>> writes_since(const Mark& mark) const;

  Mark mark();
  Label label() { return {mark()}; }
  /// Ends the path.
  void jump(Label& label, Val value = {});
  /// Takes back the label's only jump, if nothing has happened since, and continues there.
  bool resume_directly(Label& label);
  /// Fills in the writes of the latest jump. That waits because most jumps are taken back.
  void complete_edges();
  /// Whether a path has left since `mark` for a label made before it.
  bool jumped_past(const Mark& mark) const;
  /// Forgets all that was evaluated since `mark`, and continues there.
  void roll_back(const Mark& mark);

  /// Every cell that a discarded path wrote, too, while a `try` is being evaluated.
  std::vector<Cell*>* touched = nullptr;

 private:
  void journal(Cell* cell, Val value);

  ir::Arena& arena_;
  ir::Region* region_ = nullptr;
  std::deque<Cell> cells_;
  std::vector<std::pair<Cell*, Val>> journal_;
  std::vector<std::pair<Label*, uint64_t>> jumps_;
  Label* incomplete_ = nullptr;
  uint64_t time_ = 0;
};

}  // namespace rushlight::frontend
