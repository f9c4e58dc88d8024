#pragma once

#include <unordered_set>

#include "ir/module.h"

namespace rushlight::freezing {

/// The values whose memory the program may change, or hand to someone who can. It errs towards yes.
/// `gathers_copy` takes a subscript by a tensor to copy, as it does unless that has no dimensions.
std::unordered_set<const ir::Value*> find_exposed(const ir::Module& module, bool gathers_copy = false);

}  // namespace rushlight::freezing
