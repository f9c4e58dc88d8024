#pragma once

#include "lowering/tracing/operand.h"

// How a whole method holds what is neither a number nor a tensor.
//
// A list's cell has a tuple of its items, or else it is stacked: see growing_lists.h. The cell of a dict or
// an object has its *entries*, which are pairs of a key and a value. A set is a dict from its members to
// themselves. A handle has no cell, and only its class. One of several handles is a *choice*, whose items are
// an index and the handles. An exception's one item is the number of its class. A *walk* over a dict or a set
// holds that, the keys that it had at the start, and which part of each entry is wanted.

namespace rushlight::lowering {

inline constexpr const char* kEntries = "entries";
inline constexpr const char* kChoice = "choice";
inline constexpr const char* kWalk = "walk";
inline constexpr const char* kException = "exception";
/// Why the members of a set, as a list, are opaque. They can only be sorted.
inline constexpr char kUnordered[] = "it walks a set, whose order follows Python's hashes";

/// Why a value that is a tensor on some paths, and a number on the others, is opaque.
inline constexpr char kMaybeNumber[] = "a variable may be a number or a tensor";

/// Whether its items are a bool, what it is if that is true, and what it is otherwise.
inline bool is_either(const Operand& operand) {
  return operand.opaque == kMaybeNone || operand.opaque == kMaybeNumber;
}

inline Operand entries_of(std::vector<Operand> pairs) {
  return {.kind = Kind::Tuple, .items = std::move(pairs), .text = kEntries};
}

inline bool is_handle(const Operand& operand) {
  return operand.kind == Kind::Object && operand.type != nullptr &&
         (operand.type->form == ir::Class::Form::Handle || operand.type->form == ir::Class::Form::Enum);
}

}  // namespace rushlight::lowering
