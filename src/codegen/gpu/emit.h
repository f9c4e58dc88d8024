#pragma once

#include "codegen/gpu/program.h"
#include "loops/program.h"

namespace rushlight::codegen::gpu {

struct Source {
  /// How the host makes a Launch.
  struct Call {
    int kernel = 0;
    /// The host's values that are the kernel's parameters.
    std::vector<loops::Id> arguments;
  };

  std::string text;
  /// Launches that differ only in their arguments share one.
  int kernel_count = 0;
  std::map<loops::Id, Call> calls;
};

/// Writes the launches of a program that has been through `merge_launches` as CUDA C++.
Source emit(const loops::Program& program, const Assertions& assertions);

}  // namespace rushlight::codegen::gpu
