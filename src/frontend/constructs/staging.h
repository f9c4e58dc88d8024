#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// From the evaluator's values to the IR's. A simple value (simple.h) becomes a constant, a slot or a handle.
// A mutable object that is kept at compile time is either copied, by nodes that build its like, or promoted,
// so that the next pass has it at run time from the start (promotion.h). A copy is right only if nothing
// could tell it from the object, and Lowering is the caller's word on that.

/// What becomes of the mutable objects that are kept at compile time.
enum class Lowering : uint8_t {
  /// The run time will hold on to them, so they must be run-time objects from the start.
  Escape,
  /// As Escape, in the hope that a plain list, dict or set is not used again. It is copied, and becomes a
  /// run-time one only if it is.
  Parting,
  /// The outermost is copied, and what it holds escapes.
  Shallow,
  /// They are only looked at, or never seen again here, so they are copied at every depth.
  Copy,
  /// As Copy, for an operator, to which a list is as good as a tuple.
  Argument,
  /// As Copy, but the caller will see whether they are the ones that it gave.
  Result,
};

/// The same value as a Staged.
Val stage(Context& cx, const Val& value, Lowering how);
ir::Value* lower(Context& cx, const Val& value, Lowering how);

/// The field of a run-time closure that holds a free variable's box.
std::string field_for_variable(const Val& name);

/// The closure that a run-time object of one closure site stands for.
Val open_closure(Context& cx, const Staged& object);

}  // namespace rushlight::frontend
