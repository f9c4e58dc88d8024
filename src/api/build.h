#pragma once

#include <filesystem>

#include "aot/library.h"
#include "aot/planning/planner.h"
#include "archive/model.h"

namespace rushlight::api {

/// Writes a standalone library into `directory`, which is made if need be, and gives its warnings. Nothing is
/// written unless all of it can be built. Throws as aot::plan_library and aot::write_library do.
std::vector<std::string> build(const archive::Model& model, const std::filesystem::path& directory,
                               std::span<const aot::Wanted> methods, const aot::Options& options,
                               std::optional<int64_t> capacity);

}  // namespace rushlight::api
