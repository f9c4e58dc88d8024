#pragma once

#include "ir/module.h"

namespace rushlight::passes {

/// Numbers the slots anew, in order of first use. Gives the old number of each that is left.
std::vector<size_t> remove_unused_slots(ir::Module& module);

}  // namespace rushlight::passes
