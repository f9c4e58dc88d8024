#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// CPython finalises an object as soon as its last reference goes: a generator that stands in a `try` or a
// `with` is closed, and `__del__` is called. Such objects are *watched*. They exist only at compile time, so
// after each expression and statement the evaluator can look for those that nothing reaches any more, and
// evaluate their finalisers there and then.
//
// An exception at run time must find them as they are too. While one is unfinished, each node that may raise
// is *guarded*: it gets a `core::try` of its own, whose handler is an ordinary path of the evaluator. That
// costs much, so it is left out for as long as its finaliser would do nothing.
//
// The search starts from the roots (roots.h), and follows cells, containers, closures and suspended frames.
// It finalises an object only if no reference on this path may still reach it. Where a merge has made that
// uncertain, or the object is in a cycle, the path is refused, so no finaliser runs at another time than in
// CPython. With nothing watched, there is no search.

/// Call before the generator has a position. Does nothing unless it may need finalising, or guards.
void watch_generator(Context& cx, const Val& generator);
/// For a new object whose class has a `__del__`.
void watch_instance(Context& cx, const Val& object);
/// Starts again with the generator of this frame watched and guarded throughout, unless it already is.
void guard_generator(Context& cx, const Frame& frame);
bool is_guarded(Context& cx, const Frame& frame);
/// Whether the roots from number `first` on, frames aside, hold an object that needs finalising.
bool holds_unfinished(Context& cx, size_t first);

/// Whether something that the program can reach is sure to hold the object.
bool is_held(Context& cx, const Val& object);

/// Finalises what nothing reaches any more.
void finalize_garbage(Context& cx);
/// Call before an exception leaves the function being built, or goes to `cx.handler`.
void unwind_lifetimes(Context& cx);
/// Refuses the path if an object that was made since `start` still needs finalising.
void require_finalized(Context& cx, const Mark& start);
/// Evaluates the body of a `with` statement.
void managed_by(Context& cx, const Val& manager, const Step& body);
/// Forgets the objects that a `with` statement, which began at `start`, has made and finished.
void forget_managed(Context& cx, const Val& manager, const Mark& start);

/// Whether a node that may raise needs a `core::try` of its own here.
bool guards_nodes(Context& cx);
/// Whether a cell is the state of an object that is finished wherever a node that is not guarded raises.
bool is_finished_when_unguarded(Context& cx, const Cell* cell);
/// Whether it is the state of a loop or a `with` inside such an object.
bool is_unused_when_unguarded(Context& cx, const Cell* cell);

}  // namespace rushlight::frontend
