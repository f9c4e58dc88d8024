#pragma once

#include <string>
#include <string_view>

#include "ir/module.h"

namespace rushlight::ir {

/// The module spelled like Python, for reading only. Each slot is written as `owner` and then its name.
/// A jump that Python has no statement for names its target: `break outer`.
std::string python_code(const Module& module, std::string_view owner = "self.");

}  // namespace rushlight::ir
