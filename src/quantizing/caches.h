#pragma once

#include <functional>

#include "ir/module.h"

namespace rushlight::quantizing {

/// What `keep` and the report call all the caches of a module.
inline constexpr std::string_view kCacheName = "kv_cache";

/// Rounds each cache of keys or values to float16, and gives how many it has. A cache is the result of a
/// `cat` of two, which attention reads and which the program keeps for later. Its dtype stays as it is, so
/// nothing else that reads it needs to be found. `is_kept` may spare a `cat`.
int round_caches(ir::Module& module, const std::function<bool(const ir::Node&)>& is_kept);

}  // namespace rushlight::quantizing
