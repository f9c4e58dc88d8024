#pragma once

#include <memory>
#include <string>

#include "interpreter/accelerator.h"
#include "jit/report.h"

namespace rushlight::runtime::jit {

/// Finds the regions of a module as it runs, has them compiled, and runs them in the interpreter's place.
class Tier final : public Accelerator {
 public:
  /// Reads the settings from the environment. Raises ValueError for a bad one.
  explicit Tier(const ir::Module& module);
  ~Tier() override;

  int add_head(const ir::Function& function, const ir::Node& node) override;
  int enter(int head, int pc, Frame& frame) override;

  Report report() const;
  /// The nodes that work on tensors in each region that has been given to the compiler.
  std::vector<std::vector<const ir::Node*>> fused_regions() const;

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace rushlight::runtime::jit
