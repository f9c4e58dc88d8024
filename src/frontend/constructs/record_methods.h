#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// What a dict's methods do with a record. See records.h.

Val length_of_record(Context& cx, const Val& record);

/// Call before a key is set, or deleted.
void prepare_to_set(Context& cx, const Val& record, const Val& key, bool deletes);
/// `dict.update(target, record)`.
void copy_entries(Context& cx, const Val& target, const Val& record);
/// Calls a method of dict on a record. Null for one that works on it as on any dict.
Val call_record_method(Context& cx, const std::string& name, const Arguments& arguments);

}  // namespace rushlight::frontend
