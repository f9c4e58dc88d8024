#pragma once

#include "frontend/values/python.h"

namespace rushlight::frontend {

/// A container's items in the layout of Cell::Role::Content, read without running an override.
Val content_of(const Val& container);
/// The built-in class whose methods reach the container's items.
Val base_of(const Val& container);

}  // namespace rushlight::frontend
