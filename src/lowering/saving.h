#pragma once

#include <string_view>

#include "lowering/tracer.h"

namespace rushlight::autodiff {

/// Adds to `tracer.saved` what eager would keep for the backward pass of the operator that has just been
/// decomposed. `name` is the operator's, or "getitem" or "setitem" for a subscript.
void note_saved(primitives::Tracer& tracer, std::string_view name, const primitives::Operand& result);

/// For a rule whose row has `kSavesMoreByForm`: eager would keep this tensor too.
void note_also_saved(primitives::Tracer& tracer, const primitives::Tensor& tensor);

}  // namespace rushlight::autodiff
