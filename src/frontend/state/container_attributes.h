#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// The attributes of a run-time instance of a subclass of list, dict or set. At first they stay at compile
// time, *beside* the value that made it, where constants stay constants. Once the program reaches them
// through any other value, each instance of the class *carries* them, in an object of its own.

/// `staged` is the run-time copy of the new container.
void keep_attributes_beside(Context& cx, const Val& staged, const Fresh& container);
/// The fresh dict of the attributes of a run-time container. Null where that is not known.
Val attributes_beside(Context& cx, const Val& value);
/// Call before any fresh container is changed.
void note_write_beside(Context& cx, const Val& dict, const Fresh& fresh);

bool carries_attributes(Context& cx, const Val& type);
/// The site of the objects that hold the attributes of a class's instances.
Site& site_of_attributes(Context& cx, const Val& type);
/// Call where a value leaves the program, so that the containers in it take their attributes along.
void carry_attributes_out(Context& cx, const Abstract& type);
/// Whether the code sets an attribute beside a run-time container of this site.
bool has_attributes_beside(Context& cx, const Site* site);
/// Starts again unless the instances of the class already carry their attributes.
void require_carried(Context& cx, const Val& type);

}  // namespace rushlight::frontend
