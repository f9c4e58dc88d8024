#pragma once

#include <string_view>

#include "lowering/tracer.h"

namespace rushlight::autodiff {

/// Adds to `tracer.saved` what eager would keep for the backward pass of the operator that has just been
/// decomposed. Where that is not known, it is all that the operator read and made.
void note_saved(primitives::Tracer& tracer, std::string_view name, const primitives::Operand& result);

}  // namespace rushlight::autodiff
