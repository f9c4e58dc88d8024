#pragma once

#include "aot/planning/paths.h"

// Lowering decides for an example, and guards what it has decided: that a size is not 1, that it is above
// another. The search moves one symbol of an example at a time, and lowers again wherever the guards of all
// that it has turn a call away. It may miss a case. The library then gives an error for it, and never a wrong
// answer.

namespace rushlight::aot {

/// Fills `paths.made`, and gives warnings of the calls that it has had to leave out. Throws as `Paths::cover`
/// does.
std::vector<std::string> search(Paths& paths, const std::string& method);

/// Whether an argument has no elements.
bool is_empty(const Calls& calls, const Example& example);
/// " for n = 3, flag = True", or nothing if there are no symbols.
std::string describe(const Calls& calls, const Example& example);

}  // namespace rushlight::aot
