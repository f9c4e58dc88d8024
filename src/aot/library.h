#pragma once

#include <string>
#include <vector>

#include "aot/plan.h"
#include "codegen/cpu/plugin.h"

namespace rushlight::aot {

struct Options {
  /// The prefix of every symbol, and the stem of each file.
  std::string name;
  /// One of codegen::kTargets.
  std::string target;
  /// The weights go in a file of their own, which the host loads.
  bool weights_outside = false;
  bool allows_winograd = true;
};

struct File {
  std::string name;
  std::string bytes;
};

/// The files of a standalone library. It first fits the plan to the target. Throws std::invalid_argument for
/// a name or a target that will not do.
std::vector<File> write_library(Plan& plan, const Options& options, const codegen::Plugin& plugin);

}  // namespace rushlight::aot
