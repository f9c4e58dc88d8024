#pragma once

#include "frontend/control.h"

// Where paths meet with different objects, the objects stay at compile time, and only a number that says
// which it is exists at run time. Such a *choice* is a Staged with options. It can be stored and passed on
// like any value, and each use makes a branch for each option, in which that is the object itself. So nothing
// that was known of it is lost, and what is shared stays shared.

namespace rushlight::frontend {

/// Past this, the objects become run-time ones, so that code stays in proportion to the source.
inline constexpr size_t kMostOptions = 8;

/// Null unless the value is a choice.
const Staged* as_choice(const Val& value);
/// `selector` holds the tag of the option taken. It is null in a form. One option is no choice.
Val make_choice(ir::Value* selector, std::vector<Staged::Option> options);
/// The choice, with only the options that this path has not ruled out. With one left, its value.
Val known_of(Context& cx, const Val& choice);
/// The values of a choice's options, or else the value alone.
Vals options_of(const Val& value);

/// As `dispatch`, for a choice. A branch on a result that is a bool narrows the choice.
Val dispatch_choice(Context& cx, const Val& choice, const Consumer& consume);
void for_option(Context& cx, const Val& choice, const std::function<void(const Val&)>& step);
/// Gives `consume` the arguments with an option in place of each choice.
Val with_options(Context& cx, const Arguments& arguments,
                 const std::function<Val(const Arguments&)>& consume);

}  // namespace rushlight::frontend
