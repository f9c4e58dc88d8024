#pragma once

#include "frontend/values/python.h"

namespace rushlight::frontend {

struct Context;

/// All that control flow asks of Python's constructs, which stand above it. Any node may raise, and an
/// exception on its way out may end a generator, run finalisers and leave the program, all of which evaluate
/// Python. Nothing else in the frontend calls upwards. constructs/python_language.h implements it.
class Language {
 public:
  /// A run-time copy of an exception, with all that it holds.
  virtual Val stage_exception(Context& cx, const Val& exception) const = 0;
  /// `isinstance(exception, StopIteration)`: a bool, now or at run time.
  virtual Val is_stop_iteration(Context& cx, const Val& exception) const = 0;
  /// Closes a generator, or calls an instance's `__del__`.
  virtual void run_finalizer(Context& cx, const Val& object) const = 0;

 protected:
  ~Language() = default;
};

}  // namespace rushlight::frontend
