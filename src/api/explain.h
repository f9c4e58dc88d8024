#pragma once

#include <span>
#include <string>

#include "jit/program.h"

namespace rushlight::api {

/// The program's assumptions, then `further_assumptions`.
std::string explain_assumptions(const runtime::Program& program,
                                std::span<const std::string> further_assumptions);

}  // namespace rushlight::api
