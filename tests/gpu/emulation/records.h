// What has happened, for the tests to count. records.py reads it.
#pragma once

#include <mutex>
#include <string>

#include "grid.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace emulation {

/// Whoever uses the records, the streams or the memory holds it.
std::unique_lock<std::recursive_mutex> lock();

/// Its first word says of which kind it is.
void record(const std::string& event);

/// Records what CUDA does not allow.
Result mistake(Result code, const std::string& text);

/// The fault after which all calls fail, or kSuccess.
Result sticky_error();
/// The first one stays, until a test resets it.
void set_sticky_error(Result code, const std::string& text);
std::string describe(Result code);

}  // namespace emulation
