#pragma once

#include "frontend/values/python.h"
#include "ir/graph.h"

namespace rushlight::frontend {

/// Anything that evaluation can change. Every write is journalled, so that it can be undone.
struct Cell {
  enum class Role : uint8_t {
    Variable,
    /// The items of `container`, as a tuple. A dict's are key, value, key, value...
    Content,
    /// What a branch has shown about a run-time value.
    Fact,
  };

  Role role = Role::Variable;
  /// Null on a path where the cell has not been made.
  Val value;
  Val container;
  /// For a variable that lives at run time: the object that holds it.
  Val box;
  Val name;
  /// For a fact: the value that it is about.
  const ir::Value* subject = nullptr;
  /// The key of its site.
  uint64_t site = 0;
  /// When it was made, on the clock of Flow, which also ticks for each Mark.
  uint64_t birth = 0;
  /// Its frame has returned, and nothing can read it.
  bool dead = false;
  /// For a dict that has been a record, and the key that says that its order is lost. See records.h.
  bool may_lack_keys = false;
  Val mark;
  /// How many edits have reshaped the container, on any path. It is outside the journal, where no merge can
  /// turn it into a run-time value.
  int reshapes = 0;

  /// The birth of a cell that stands for a part of Python's heap, and so is older than every mark.
  static constexpr uint64_t kBeforeCall = 1;
};

}  // namespace rushlight::frontend
