#pragma once

#include "lowering/signature.h"
#include "lowering/tracing/tracer.h"

// What a region on a GPU may hold: only primitives that the GPU has kernels for, and nothing that makes the
// host wait where eager does not. rules/cuda.h says which operators may lead to them.
//
// A scalar is *unseen* if it depends on tensors' elements other than through an Item. To test one the
// host would have to wait, so a check of one is allowed only as an assertion in a kernel.

namespace rushlight::lowering {

/// Throws Unsupported unless a GPU may run the nodes from id `first` on, which `maker` has just made.
void require_fit_for_gpu(const Modes& modes, Tracer& tracer, size_t first, const ir::Node* maker);

/// The same for a finished program, in which it is known what loops carry. `sites` has the maker of each
/// check. Throws EndsSooner, or gives the checks that are to be assertions.
Nodes finish_for_gpu(const Modes& modes, Tracer& tracer, std::span<const ir::Node* const> sites);

/// A backward pass computes its region again, and eager's waits for nothing. Throws EndsSooner at the first
/// check or branch that would.
void require_silent_replay(Tracer& tracer, std::span<const ir::Node* const> sites);

}  // namespace rushlight::lowering
