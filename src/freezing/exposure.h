#pragma once

#include <unordered_set>

#include "ir/module.h"

namespace rushlight::freezing {

/// The values whose memory the program may change, or hand to someone who can. It errs towards yes.
std::unordered_set<const ir::Value*> find_exposed(const ir::Module& module);

}  // namespace rushlight::freezing
