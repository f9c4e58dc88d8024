#pragma once

#include <stdexcept>

#include "ir/module.h"

namespace rushlight::ir {

struct VerifyError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Throws a VerifyError unless `module` keeps the rules of ops.def: scopes, terminators, counts of
/// inputs and outputs, attributes, and the names of functions, slots and classes.
///
/// A type that flows along an edge or into a condition must overlap the type that receives it, or be
/// Never. It need not lie within it, since a branch on `py::is_kind` narrows a value without renaming it.
void verify(const Module& module);

}  // namespace rushlight::ir
