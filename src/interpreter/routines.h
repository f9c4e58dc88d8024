#pragma once

#include "values/routine.h"

// Finds and calls what `py::builtin` and `py::method` name.

namespace rushlight::runtime {

/// Null when there is none.
const Routine* find_builtin(std::string_view name);
std::vector<const Routine*> find_methods(std::string_view name);
bool applies_to(const Routine& method, const Value& receiver);
/// Checks the count of arguments and the keywords first.
Value call_routine(const Routine& routine, const Args& arguments);

}  // namespace rushlight::runtime
