#pragma once

#include "frontend/context.h"

// The attributes of a run-time instance of a subclass of list, dict or set. At first they stay at compile
// time, *beside* the value that made it, where constants stay constants. Once the program reaches them
// through any other value, each instance of the class *carries* them, in an object of its own.

namespace rushlight::frontend {

/// `staged` is the run-time copy of the new container.
void keep_attributes_beside(Context& cx, const Val& staged, const Fresh& container);
/// The fresh dict of the attributes of a run-time container. Null where that is not known.
Val attributes_beside(Context& cx, const Val& value);
/// Call before any fresh container is changed.
void note_write_beside(Context& cx, const Val& dict, const Fresh& fresh);

bool carries_attributes(Context& cx, const Val& type);
/// The site of the objects that hold the attributes of a class's instances.
Site& site_of_attributes(Context& cx, const Val& type);
/// The run-time object that holds a container's attributes. Null where `name` cannot be among them.
Val attributes_to_read(Context& cx, const Val& container, const std::string& name);
Val attributes_to_write(Context& cx, const Val& container);
/// Call where a value leaves the program, so that the containers in it take their attributes along.
void carry_attributes_out(Context& cx, const Abstract& type);
/// Whether the caller gets this container's attributes back just by setting its items.
bool items_restore_attributes(Context& cx, const Fresh& container);

}  // namespace rushlight::frontend
