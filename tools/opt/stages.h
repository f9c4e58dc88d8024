#pragma once

#include "options.h"

namespace rushlight::opt {

/// Takes the text of any level through the stages that the options ask for, and gives the text of the last.
/// Each level is verified.
std::string run_stages(const std::string& text, const Options& options);

}  // namespace rushlight::opt
