#pragma once

namespace rushlight::runtime::jit {

/// Runs `work` on a detached thread that disturbs neither the host nor the caller. False if there is none to
/// be had.
bool start_background_thread(void (*work)());

}  // namespace rushlight::runtime::jit
