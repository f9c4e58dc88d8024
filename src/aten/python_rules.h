#pragma once

#include <vector>

#include "aten/signature.h"

// How torch's Python binding picks among overloads, which their schemas do not say.

namespace rushlight::runtime {

/// Sorts one operator's overloads as torchgen does, hides those that Python skips, and adds the old
/// signatures of deprecated.yaml.
void arrange_as_python_does(std::vector<Signature>& signatures);

}  // namespace rushlight::runtime
