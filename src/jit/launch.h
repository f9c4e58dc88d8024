#pragma once

#include <c10/util/FunctionRef.h>

#include "jit/variants.h"

namespace rushlight::runtime::jit {

/// Runs the kernel of a variant on what `gather` found. If it ends with Status::Done, the frame has the
/// region's outputs; if not, nothing has changed. Throws only an interrupt, or an error of a GPU.
/// Where outputs require grad, `record` is given what each recipe has made, before the frame changes.
kernel::Outcome launch(Variant& variant, const Found& found, Word* words, Frame& frame,
                       c10::function_ref<void(std::span<const Value>)> record = {});

}  // namespace rushlight::runtime::jit
