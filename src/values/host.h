#pragma once

#include <string_view>

#include "values/value.h"

// What a running program asks of the process around it.

namespace rushlight::runtime {

/// The defaults write to stdout and stderr, and never interrupt. A function may throw a PythonError.
struct Host {
  void (*print)(std::string_view text, bool flush);
  /// `category` is the name of a warning class.
  void (*warn)(std::string_view message, std::string_view category);
  /// Called now and then from loops. It throws to stop the call: Interrupted, as a rule.
  void (*check_interrupt)();
  /// Called while a foreign C++ exception is being handled. Gives the exception Object for one of the
  /// host's own, as from a Python hook inside an operator, and None for any other.
  Value (*adopt_error)();
};

/// The host of the calling thread.
const Host& host();
const Host& default_host();

/// Makes `host`, which must outlive it, the calling thread's host.
class HostScope {
 public:
  explicit HostScope(const Host& host);
  HostScope(const HostScope&) = delete;
  HostScope& operator=(const HostScope&) = delete;
  ~HostScope();

 private:
  const Host* previous_;
};

}  // namespace rushlight::runtime
