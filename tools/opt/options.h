#pragma once

#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "codegen/cpu/targets.h"
#include "passes/pipeline.h"

namespace rushlight::opt {

/// In the order of the compiler.
enum class Stage : uint8_t { Ir, Primitives, Schedule, Loops, Llvm, Assembly, Cuda };

struct Options {
  bool wants_help = false;
  /// "-" for standard input.
  std::string path = "-";
  std::vector<passes::NamedPass> passes;
  bool with_locations = true;
  /// Empty for that of the text, or for `primitives` if there is a signature.
  std::optional<Stage> last;

  /// Empty for that of the first method, or else the first.
  std::string function;
  std::vector<std::string> inputs;
  std::vector<std::string> slots;
  bool grad_enabled = false;
  bool fixes_sizes = false;
  bool is_for_gpu = false;
  codegen::Vectors vectors = codegen::host_vectors();
  /// Null for the JIT.
  const codegen::Target* target = nullptr;
  int processor = 0;
};

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Throws a UsageError.
Options read_options(std::span<char*> arguments);
std::string help();

}  // namespace rushlight::opt
