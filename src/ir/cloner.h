#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace rushlight::ir {

/// Copies nodes into an arena. A value or target that was neither copied nor bound stays as it is.
class Cloner {
 public:
  explicit Cloner(Arena& arena) : arena_(&arena) {}

  /// Copies that follow read `replacement` where their original reads `original`.
  void bind(const Value* original, Value* replacement) { values_[original] = replacement; }
  Value* lookup(Value* original) const;

  /// A copy that is in no region yet.
  Node* copy(const Node& node);
  /// Adds copies of the parameters and nodes of `from` to `to`.
  void copy(const Region& from, Region* to);

 private:
  Arena* arena_;
  std::unordered_map<const Value*, Value*> values_;
  std::unordered_map<const Node*, Node*> targets_;
};

}  // namespace rushlight::ir
