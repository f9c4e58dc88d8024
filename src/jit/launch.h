#pragma once

#include <c10/util/FunctionRef.h>

#include "jit/variants.h"

namespace rushlight::runtime::jit {

/// Runs the kernel of a variant on what `gather` found. If it ends with Status::Done, the frame has the
/// region's outputs; if not, nothing has changed. Throws only what an interrupt check throws.
/// Where outputs require grad, `record` is given what each recipe has made, before the frame changes.
kernel::Outcome launch(const Variant& variant, const Found& found, Word* words, Frame& frame,
                       c10::function_ref<void(std::span<const Value>)> record = {});

struct FreeMemory {
  void operator()(void* memory) const;
};
using Memory = std::unique_ptr<void, FreeMemory>;

/// A packed copy of the matrix at `source`.
Memory pack_matrix(const void* source, const kernel::Packing& packing);

}  // namespace rushlight::runtime::jit
