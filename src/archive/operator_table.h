#pragma once

#include <string>
#include <vector>

#include "ir/module.h"

namespace rushlight::archive {

/// The schemas that the module's operators may bind to, sorted. Throws an ArchiveError for an operator that
/// no file may hold.
std::vector<std::string> operator_schemas(const ir::Module& module);

/// Throws an ArchiveError that names each operator that is forbidden, missing, or not as `schemas` describes.
void check_operators(const ir::Module& module, const std::vector<std::string>& schemas);

/// The oldest version of the format that has all of its operators.
int version_for(const ir::Module& module);

}  // namespace rushlight::archive
