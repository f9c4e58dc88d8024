#pragma once

#include <string>

#include "ir/graph.h"

// Names in one line where a node came from. Only the paths are read, so it works for any file.

namespace rushlight::ir {

/// The innermost line of the user's or of a library's own. It passes over torch, the code that torch
/// generates, and Python's library. Where nothing else is left, it is the outermost line.
const Location& authors_line(const Location& innermost);

/// "package/layers.py:80". A file that is in no installed package has only its name.
std::string describe_line(const Location& location);

/// " in 'readouts.0'", or nothing for the root.
std::string in_submodule(const Location& location);

/// The author's line, and the submodule that was running.
inline std::string describe_place(const Location& innermost) {
  return describe_line(authors_line(innermost)) + in_submodule(innermost);
}

}  // namespace rushlight::ir
