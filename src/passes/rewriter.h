#pragma once

#include <vector>

#include "ir/module.h"

namespace rushlight::passes {

/// Replaces the uses of values without lists of uses: a pass calls `update` on each node as it walks
/// forward, and `finish` once at the end.
class Rewriter {
 public:
  explicit Rewriter(ir::Module& module) : module_(&module) {}

  void replace(const ir::Value* original, ir::Value* replacement);
  void update(ir::Node& node);
  /// For a change other than a replacement.
  void note_change() { changed_ = true; }

  /// Updates every node and says whether anything changed. A replacement can have a narrower type, which
  /// shows that some edge is never taken. Such an edge gets `core::undefined`, so that it still verifies.
  bool finish();

 private:
  void finish(ir::Region& region);

  ir::Module* module_;
  /// By Value::id.
  std::vector<ir::Value*> replacements_;
  bool changed_ = false;
};

/// The literal of a constant, or null.
inline const ir::Literal* constant_of(const ir::Value* value) {
  return value->node != nullptr && value->node->op == ir::Op::Constant ? value->node->find("value") : nullptr;
}

inline bool is_made_by(const ir::Value* value, ir::Op op) {
  return value->node != nullptr && value->node->op == op;
}

}  // namespace rushlight::passes
