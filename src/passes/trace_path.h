#pragma once

#include <span>

#include "ir/module.h"

// Tracing: the interpreter runs a program that logs its path, and the path is then laid out flat.
// Opaque nodes and closures keep their bodies whole.

namespace rushlight::passes {

/// A copy with one more slot, for a list to which `method` appends a number for each node that it reaches.
std::unique_ptr<ir::Module> log_path(const ir::Module& module, const std::string& method);

/// A copy in which `method` is the nodes along such a path, with an assumption for each branch. The path
/// must have returned.
std::unique_ptr<ir::Module> follow_path(const ir::Module& module, const std::string& method,
                                        std::span<const int64_t> path);

/// Gives the function that `follow_path` made the name that it has in `source`, unless that is still in use.
void restore_entry_name(ir::Module& flat, const ir::Module& source, const std::string& method);

}  // namespace rushlight::passes
