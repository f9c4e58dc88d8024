#pragma once

#include <unordered_map>
#include <vector>

#include "ir/module.h"

namespace rushlight::runtime::placement {

/// The order of a module's nodes, and the stretch of them over which each value is still needed.
class Lifetimes {
 public:
  explicit Lifetimes(const ir::Module& module);

  int position(const ir::Node& node) const { return extents_.at(&node).first; }
  /// The values made before `node` that something after it may read.
  std::vector<const ir::Value*> live_after(const ir::Node& node) const;

 private:
  struct Extent {
    int first = 0;
    int last = -1;
  };

  void number(const ir::Region& region);

  std::unordered_map<const ir::Node*, Extent> extents_;
  /// By Value::id.
  std::vector<std::pair<const ir::Value*, Extent>> values_;
  int count_ = 0;
};

}  // namespace rushlight::runtime::placement
