#pragma once

#include "frontend/context.h"

// A run-time list, dict or set has no fields. The attributes of an instance of a subclass stay at compile
// time, beside the value that made it, so they are out of reach through any other.

namespace rushlight::frontend {

/// `staged` is the run-time copy of the new container.
void keep_attributes_beside(Context& cx, const Val& staged, const Fresh& container);
/// The fresh dict of the attributes of a run-time container. Null where that is not known.
Val attributes_beside(Context& cx, const Val& value);
/// Call before any fresh container is changed.
void note_write_beside(Context& cx, const Val& dict, const Fresh& fresh);
/// Call where a path may need the site's objects at run time. False if that would lose their attributes, and
/// a library is what asks for it: its path is then the one to refuse.
bool may_move_to_run_time(Context& cx, const Site& site);
/// Refuses if the value may be a container whose attributes are kept so, or with `deep` may hold one.
void require_no_attributes_beside(Context& cx, const Abstract& type, bool deep);

}  // namespace rushlight::frontend
