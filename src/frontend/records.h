#pragma once

#include "frontend/control.h"

// A dict whose string keys depend on a branch stays at compile time, as a *record* with optional entries: it
// has every key that it may have, and the value of one that may be absent is a choice with Unbound. So does
// the dict of an object's attributes.
//
// The order of its keys may differ between paths too. It then holds a *mark*, an entry that is always absent,
// which travels with its items into copies and keyword arguments. Whatever would show the order makes a
// run-time dict of the one that the mark came from.

namespace rushlight::frontend {

bool may_be_absent(const Val& value);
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
bool is_mark(const Val& key);
/// As `promote`, for the dict that a mark came from.
bool promote_origin_of(Context& cx, const Val& mark);

Val length_of_record(Context& cx, const Val& record);
/// Call before a key is set, or deleted.
void prepare_to_set(Context& cx, const Val& record, const Val& key, bool deletes);
/// `dict.update(target, record)`.
void copy_entries(Context& cx, const Val& target, const Val& record);
/// Calls a method of dict on a record. Null for one that works on it as on any dict.
Val call_record_method(Context& cx, const std::string& name, const Arguments& arguments);

}  // namespace rushlight::frontend
