#pragma once

#include "lowering/rules/rule.h"

// The rules follow eager on the CPU. These say where eager on CUDA does the same, but for rounding.

namespace rushlight::lowering {

/// Throws Unsupported unless the rule of this name gives what CUDA gives for the call.
void require_same_on_cuda(std::string_view rule, const Call& call);

/// The same for `torch.use_deterministic_algorithms`.
void require_deterministic_on_cuda(const Tracer& tracer, const Spelling& call);

/// Throws Unsupported unless the call means the same with autocast as without.
void require_untouched_by_autocast(const Spelling& call);

/// Whether CUDA's kernel for the operator fails an assertion just where its rule's checks on elements fail
/// with this status.
bool cuda_asserts(std::string_view name, Status status);

/// Whether `scaled_dot_product_attention` takes a fused kernel, whose result has its heads inside its rows.
/// The plain one's is contiguous. Throws Unsupported unless that is certain.
bool cuda_fuses_attention(const Call& call);

/// "cuda" for "cuda:0".
inline std::string type_of_device(const std::string& device) { return device.substr(0, device.find(':')); }

}  // namespace rushlight::lowering
