#pragma once

#include <span>

#include "archive/model.h"

// The limits of docs/format.md that no parser meets on its way. Each check throws an ArchiveError.

namespace rushlight::archive {

void check_definitions(const ir::Module& module);

/// Takes the values of a state in order, each after those that it holds.
class ValueCounter {
 public:
  /// `items` are indices of earlier values.
  void add(std::span<const size_t> items);

 private:
  struct Extent {
    int depth = 0;
    uint64_t size = 1;
  };

  std::vector<Extent> extents_;
  uint64_t expanded_ = 0;
};

/// No module may be its own descendant.
void check_module_tree(std::span<const Submodule> modules);

}  // namespace rushlight::archive
