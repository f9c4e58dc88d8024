#pragma once

#include "frontend/context.h"

// From the evaluator's values to the IR's.

namespace rushlight::frontend {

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

/// Makes a value fit to compute with: applies what branches have shown, and turns a tensor or a
/// container of the state into its slot. Restarts on a Pending.
Val settle(Context& cx, const Val& value);

/// The same value as a Staged.
Val stage(Context& cx, const Val& value, Lowering how);
ir::Value* lower(Context& cx, const Val& value, Lowering how);

/// Whether it can be staged with no node in any region, and with no change to later passes.
bool is_simple(Context& cx, const Val& value);
/// The type of a simple value, in which holes may stand.
Abstract type_of_simple(Context& cx, const Val& value);
/// Unlike `stage`, this applies no facts, so that it can be used for a path that has ended.
ir::Value* lower_simple(Context& cx, const Val& value);

/// The field of a run-time closure that holds a free variable's box.
std::string field_for_variable(const Val& name);

}  // namespace rushlight::frontend
