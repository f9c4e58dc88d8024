#pragma once

#include <functional>

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Branches on what a value is: its kind, its class, or which option of a choice.

/// Whether the kind of a value is in `mask`. A branch on the result narrows the value.
Val has_kind(Context& cx, const Val& value, ir::Type mask);

/// Whether a staged value is a choice, or may be a handle or an instance of a class with behaviour in Python
/// and is not yet known to be any one of them.
bool needs_dispatch(const Val& value);
/// Gives `consume` each of those in its own branch, and then all that is left in one.
Val dispatch(Context& cx, const Val& value, const Consumer& consume);

/// As `dispatch`, for a choice. A branch on a result that is a bool narrows the choice.
Val dispatch_choice(Context& cx, const Val& choice, const Consumer& consume);
void for_option(Context& cx, const Val& choice, const std::function<void(const Val&)>& step);
/// Gives `consume` the arguments with an option in place of each choice.
Val with_options(Context& cx, const Arguments& arguments,
                 const std::function<Val(const Arguments&)>& consume);

/// Whether it is an instance of one of these classes of the module's table.
Val has_class(Context& cx, const Staged& value, std::vector<ir::Literal> names);
/// Of an entry of a record, or a keyword from one.
Val is_absent(Context& cx, const Val& value);
Val is_present(Context& cx, const Val& value);

}  // namespace rushlight::frontend
