#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// The classes and handles that the IR names.

/// The name of a class in the module's table, which is added to as needed.
std::string class_name(Context& cx, const Val& type);
std::string handle_name(Context& cx, const Val& object);
/// A class that has no Python counterpart: a box, a closure.
std::string internal_class_name(Context& cx, const void* identity, const std::string& name);

}  // namespace rushlight::frontend
