#pragma once

#include "lowering/rules/decompose.h"
#include "lowering/signature.h"

// The modes under which a call means something else than its rule says.

namespace rushlight::lowering {

/// Throws Unsupported unless the call has its usual meaning.
void require_usual(const Modes& modes, const Spelling& call);

/// For a built-in of a mode or a generator, or one that stands around a custom operator's kernel. Empty for
/// any other.
std::optional<Operand> lower_library_builtin(const Modes& modes, Tracer& tracer, std::string_view name,
                                             std::span<const Operand> inputs);

}  // namespace rushlight::lowering
