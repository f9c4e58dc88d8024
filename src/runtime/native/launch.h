#pragma once

#include "fusion/fuse.h"
#include "runtime/native/region.h"

namespace rushlight::runtime::native {

/// Runs the kernel of a region on what `gather` found. If it ends with Status::Done, the frame has the
/// region's outputs; if not, nothing has changed. Throws only what an interrupt check throws.
fusion::Status launch(const Region& region, fusion::Kernel kernel, const Found& found, Word* words,
                      Frame& frame);

struct FreeMemory {
  void operator()(void* memory) const;
};
using Memory = std::unique_ptr<void, FreeMemory>;

/// A packed copy of the matrix at `source`.
Memory pack_matrix(const void* source, const fusion::Packing& packing);

}  // namespace rushlight::runtime::native
