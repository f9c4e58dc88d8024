#pragma once

#include <functional>
#include <memory>

#include "values/value.h"

namespace rushlight::runtime {

/// Whether the module has a node that changes a mode, the default or current device, or a back end's flag.
bool changes_thread_modes(const ir::Module& module);

/// Runs `call`, and puts all those back if it throws. A broken assumption, or any error in a trace, ends a
/// call without leaving the `with` blocks that it is in.
Value restoring_thread_modes(const std::function<Value()>& call);

/// Puts them back when the result dies, which is on this thread and before any that was made earlier.
[[nodiscard]] std::shared_ptr<void> keep_thread_modes();

/// Call before changing the state that `key` stands for. `save` gives a function that puts it back, and is
/// asked only where one of the above will need that. State that all threads share is thus left alone by a
/// call that has not changed it.
void before_changing(const void* key, const std::function<std::function<void()>()>& save);

}  // namespace rushlight::runtime
