#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

/// Calls anything. _frontend/callables.py decides what becomes of each function that is not evaluated.
Val call(Context& cx, const Val& callee, const Arguments& arguments);
Val call_method(Context& cx, const Val& object, const Val& name, const Arguments& arguments);
Val call_method(Context& cx, const Val& object, const char* name, const Arguments& arguments);
Val call_prelude(Context& cx, const char* name, const Arguments& arguments);
inline Val call_prelude(Context& cx, const char* name, std::initializer_list<Val> arguments) {
  return call_prelude(cx, name, Arguments{arguments});
}

/// Runs the callee in CPython. Null when a token leaked.
Val call_natively(Context& cx, const Val& callee, const Arguments& arguments);
/// What `type.__call__` does.
Val instantiate(Context& cx, const Val& type, const Arguments& arguments);

/// Calls a function of one of the prelude's modules.
Val call_restated(Context& cx, const char* module, const std::string& name, const Arguments& arguments);

}  // namespace rushlight::frontend
