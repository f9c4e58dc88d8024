#pragma once

#include "ir/module.h"

namespace rushlight::passes {

/// Makes a counted loop whose turns each read row `i` of some tensors, and write row `i` of others or add to
/// a list that is then stacked, take many rows at a time.
///
/// What cannot be known here, such as that no two of the tensors overlap, is checked at run time. The loop
/// stays behind the batches, and takes over from the first that fails, so errors are those of its turns.
bool batch_rows(ir::Module& module);

}  // namespace rushlight::passes
