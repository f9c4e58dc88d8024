#pragma once

#include <string_view>
#include <vector>

#include "aten/signature.h"

// What torch's Python binding and its kernels do that their schemas do not say. Names are qualified.

namespace rushlight::runtime {

/// Whether a Python number may be passed for a tensor.
bool takes_numbers_as_tensors(std::string_view name);

/// Whether the operator writes, or depends on hidden state, though its schema and tags show nothing.
bool has_hidden_effects(std::string_view name);

/// Whether result number `index` can be an undefined tensor, which Python sees as None.
bool may_return_undefined(std::string_view name, size_t index);

/// Sorts one operator's overloads as torchgen does, hides those that Python skips, and adds the old
/// signatures of deprecated.yaml.
void arrange_as_python_does(std::vector<Signature>& signatures);

}  // namespace rushlight::runtime
