#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/cpu/targets.h"
#include "loops/program.h"

namespace rushlight::codegen {

/// What goes into a static library. Every symbol that it exports begins with `prefix` and an underscore.
struct Standalone {
  /// A kernel::Kernel. It may have been planned for wider vectors than the processor has.
  struct Kernel {
    const loops::Program* program = nullptr;
    /// A place in the target's `processors`.
    int processor = 0;
  };

  /// The C function `int prefix_name(void* context, parameters..., void* results)`. It puts each parameter
  /// in a word, and gives what `rushlight_call(context, its number, words, results)` gives.
  struct Entry {
    enum class Type : uint8_t { Pointer, Int64, Double, Bool };
    std::string name;
    std::vector<Type> parameters;
  };

  /// The C function `result callable(void* user, parameters...)`, which is the host's.
  struct Callable {
    std::vector<Entry::Type> parameters;
    std::optional<Entry::Type> result;
  };

  const Target* target = nullptr;
  std::string prefix;
  /// LLVM bitcode for the target. Its functions named `model_*` are exported with the prefix for `model`, and
  /// the rest become internal. It defines `rushlight_call`, and may declare the three arrays below.
  std::string_view runtime;
  /// `rushlight_kernels`
  std::vector<Kernel> kernels;
  /// `rushlight_table`. The runtime is optimised with its words known.
  std::vector<kernel::Word> table;
  /// `rushlight_weights`: read-only, and aligned to 64 bytes.
  std::string_view weights;
  std::vector<Entry> entries;
  /// The runtime may declare `Word rushlight_call_host(Word place, Word callable, Word user, const Word*
  /// arguments)`, which calls a function of the type at that place here. The arguments are in pairs, as for
  /// Service::Call.
  std::vector<Callable> callables;
};

}  // namespace rushlight::codegen
