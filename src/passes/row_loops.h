#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"

namespace rushlight::passes {

using Users = std::unordered_map<const ir::Value*, std::vector<ir::Node*>>;

/// A loop from some index up to `end`, whose turns are independent unless tensors overlap.
struct RowLoop {
  ir::Node* loop = nullptr;
  ir::Value* index = nullptr;
  ir::Value* end = nullptr;
  /// The jump that leaves when the index has reached the end.
  ir::Node* exit = nullptr;
  /// The nodes inside that give the same in every turn, and that the batches need ahead.
  std::vector<ir::Node*> ahead;
  /// The nodes at the top of the body that do a turn's work, `writes` included.
  std::vector<ir::Node*> work;
  /// `x[i]`, `x[i:i + 1]` and `x[i, ...]`.
  std::vector<ir::Node*> reads;
  /// `out[i] = value` and `rows.append(value)`.
  std::vector<ir::Node*> writes;
  /// The other values from outside that may hold tensors.
  std::vector<ir::Value*> others;
  /// Operators that a batch must not come to. They are in branches, which a library may never take.
  std::vector<ir::Node*> barred;
};

std::optional<RowLoop> match_row_loop(ir::Node& loop, const Users& users);

/// The `stack` or `cat` that is the only other use of a list that `append` adds to. Null if there is none.
ir::Node* joiner_of(const ir::Node& append, const Users& users);

}  // namespace rushlight::passes
