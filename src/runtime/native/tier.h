#pragma once

#include <memory>
#include <string>

#include "runtime/code.h"

namespace rushlight::runtime::native {

/// Finds the regions of a module as it runs, has them compiled, and runs them in the interpreter's place.
class Tier {
 public:
  /// Reads the settings from the environment. Raises ValueError for a bad one.
  explicit Tier(const ir::Module& module);
  ~Tier();

  /// If a region may begin at this node, the number to `enter` it by; or else -1.
  int add_head(const ir::Function& function, const ir::Node& node);

  /// Gives the pc to go on from: past a region that it has run, or else `pc + 1`. Many threads may call it.
  int enter(int head, int pc, Frame& frame);

  /// What has run as machine code so far, and what stayed interpreted and why.
  std::string explain() const;
  /// The nodes that work on tensors in each region that has been given to the compiler.
  std::vector<std::vector<const ir::Node*>> fused_regions() const;

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace rushlight::runtime::native
