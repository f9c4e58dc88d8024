#pragma once

#include "interpreter/code.h"

namespace rushlight::runtime {

/// What may run a stretch of a function in the interpreter's place. The JIT's tier is one.
class Accelerator {
 public:
  virtual ~Accelerator() = default;

  /// If a stretch may begin at this node, the number to `enter` it by; or else -1.
  virtual int add_head(const ir::Function& function, const ir::Node& node) = 0;
  /// Gives the pc to go on from: past a stretch that it has run, or else `pc + 1`. Many threads may call it.
  virtual int enter(int head, int pc, Frame& frame) = 0;
};

}  // namespace rushlight::runtime
