#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// A dict whose string keys depend on a branch stays at compile time, as a *record* with optional entries: it
// has every key that it may have, and the value of one that may be absent is a choice with Unbound. So does
// the dict of an object's attributes.
//
// The order of its keys may differ between paths too. It then holds a *mark*, an entry that is always absent,
// which travels with its items into copies and keyword arguments. Whatever would show the order makes a
// run-time dict of the one that the mark came from.
//
// On every path, the entries that are there stand in the order of Python's dict, unless there is a mark.
// CPython is never given a record to read, since it would take the absent entries for real ones.
// record_methods.h has the operations that work on one as it is.

/// Whether it is a dict that is kept at compile time, and has an optional entry or a mark.
bool is_record(Context& cx, const Val& value);
/// The keys and values of such a dict in turn, with those that may be absent.
Val entries_of(Context& cx, const Val& dict);
/// Restarts if its order is lost.
void require_order(Context& cx, const Val& record);
/// Restarts with the record as a run-time dict, for what only that can do.
[[noreturn]] void need_whole(Context& cx, const Val& record);

/// The content `form`, with the keys that only `content` has as absent ones. Null where that is no record.
Val with_keys_of(Cell& cell, const Val& form, const Val& content);
/// `content`, with the keys of `form`.
Val in_order_of(const Val& form, const Val& content);

/// A string, or the key of a memo: a tuple of strings, bytes and None. No number is one, since 1 equals 1.0.
bool is_name(const Val& key);
bool is_mark(const Val& key);
/// As `promote`, for the dict that a mark came from.
bool promote_origin_of(Context& cx, const Val& mark);
/// The key that says that this dict's order is lost.
const Val& order_mark_of(Cell& cell);

}  // namespace rushlight::frontend
