#pragma once

#include <memory>
#include <span>
#include <vector>

#include "interpreter/accelerator.h"
#include "interpreter/code.h"
#include "interpreter/overrides.h"

namespace rushlight::runtime {

/// A module and the code of its functions. Closures share it, since they may outlive the Program.
struct Executable : std::enable_shared_from_this<Executable> {
  Executable(std::unique_ptr<ir::Module> optimized, std::unique_ptr<Accelerator> its_accelerator);
  /// The accelerator goes first, since its background work reads the code.
  ~Executable() { accelerator = nullptr; }

  std::unique_ptr<const ir::Module> module;
  std::unique_ptr<Accelerator> accelerator;
  Overrides overrides;
  /// In the order of the module's functions.
  std::vector<std::unique_ptr<Code>> functions;
};

/// Runs a function of `executable` that returns one value.
Value interpret(Executable& executable, const Code& code, std::span<const Value> arguments,
                std::span<Value> state);

/// Runs a frame from one pc until it comes to another, with no machine code.
void interpret_part(Frame& frame, int pc, int stop_pc);

}  // namespace rushlight::runtime
