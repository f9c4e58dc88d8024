#pragma once

#include "lowering/rules/decompose.h"

// `torch.autocast` in a whole method. The JIT leaves what it surrounds to the interpreter.

namespace rushlight::lowering {

/// For a built-in that reads or sets the state of autocast. Empty for any other.
std::optional<Operand> lower_autocast_builtin(Tracer& tracer, std::string_view name,
                                              std::span<const Operand> inputs);

/// `decompose`, with the casts of autocast on the CPU if that is on.
Operand decompose_with_autocast(Tracer& tracer, Spelling call);

}  // namespace rushlight::lowering
