#pragma once

#include <string_view>

#include "lowering/tracing/tracer.h"

namespace rushlight::lowering {

/// Adds to `tracer.saved` what eager would keep for the backward pass of the operator that has just been
/// decomposed. `name` is the operator's, or "getitem" or "setitem" for a subscript.
void note_saved(Tracer& tracer, std::string_view name, const Operand& result);

/// For a rule whose row has `kSavesMoreByForm`: eager would keep this tensor too.
void note_also_saved(Tracer& tracer, const Tensor& tensor);

}  // namespace rushlight::lowering
