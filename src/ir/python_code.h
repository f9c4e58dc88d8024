#pragma once

#include <string>
#include <string_view>

#include "ir/module.h"

// This is `m.code`. It nests expressions and keeps the program's names, and the result need not parse.
// _frontend/loaded_source.py is the other printer: it writes Python to compile, with no text from the file.

namespace rushlight::ir {

/// The module spelled like Python, for reading only. Each slot is written as `owner` and then its name.
/// A jump that Python has no statement for names its target: `break outer`.
std::string python_code(const Module& module, std::string_view owner = "self.");

}  // namespace rushlight::ir
