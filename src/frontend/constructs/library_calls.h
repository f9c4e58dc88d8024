#pragma once

#include <optional>

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Calls of what the run time provides: operators, built-in functions, methods and attributes.

struct OperatorName {
  std::string name;
  /// Empty for whichever fits.
  std::string overload;
  bool method = false;
};

Val call_operator(Context& cx, const OperatorName& callee, const Arguments& arguments);
/// `result` stands in for the run time's own summary, which knows nothing of a container's items.
Val call_builtin(Context& cx, const std::string& name, const Arguments& arguments,
                 const std::optional<Abstract>& result = {});
Val call_library_method(Context& cx, const std::string& name, const Arguments& arguments,
                        const std::optional<Abstract>& result);

/// The positional arguments as two tuples: those before the first Spread, and the rest.
Arguments split_at_spread(Context& cx, const Arguments& arguments);

/// The type of a data attribute of a built-in kind. Empty when none of these kinds has it.
std::optional<Abstract> builtin_attribute_type(Context& cx, const std::string& name, ir::Type receiver);

/// Refuses a call of `callee`, which could not run when compiling, unless the run time has the built-in
/// `name`.
void require_builtin(Context& cx, const Val& callee, const std::string& name, const Arguments& arguments);

}  // namespace rushlight::frontend
