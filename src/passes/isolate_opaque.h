#pragma once

#include "ir/module.h"

namespace rushlight::passes {

struct Isolated {
  /// Its method "forward" is the node alone.
  std::unique_ptr<ir::Module> module;
  /// For each parameter of the method, which of the node's inputs it is. The state is not among them.
  std::vector<size_t> inputs;
  /// For each slot, the one that it was. Empty until `extract_opaque` has dropped the unused ones.
  std::vector<size_t> slots;
};

/// A copy of `module` whose only method is one of its opaque nodes.
Isolated isolate_opaque(const ir::Module& module, const ir::Node& node);

}  // namespace rushlight::passes
