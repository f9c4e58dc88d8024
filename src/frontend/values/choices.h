#pragma once

#include "frontend/values/tokens.h"

namespace rushlight::frontend {

// Where paths meet with different objects, the objects stay at compile time, and only a number that says
// which it is exists at run time. Such a *choice* is a Staged with options. It can be stored and passed on
// like any value, and each use makes a branch for each option, in which that is the object itself. So nothing
// that was known of it is lost, and what is shared stays shared.
//
// The number is the *selector*, and holds the tag of one option. A tag means the same object throughout a
// pass, so later merges pass a selector on unchanged. It is no value of the program: a node that would get
// one makes the options run-time objects instead (plain_nodes.h). forms.h makes choices, dispatch.h branches
// on them, and facts.h remembers which options a path has ruled out.

/// Past this, the objects become run-time ones, so that code stays in proportion to the source.
inline constexpr size_t kMostOptions = 8;

/// Null unless the value is a choice.
const Staged* as_choice(const Val& value);
/// `selector` holds the tag of the option taken. It is null in a form. One option is no choice.
Val make_choice(ir::Value* selector, Staged::Options options);
/// The values of a choice's options, or else the value alone.
Vals options_of(const Val& value);

}  // namespace rushlight::frontend
