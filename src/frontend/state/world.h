#pragma once

#include "frontend/state/context.h"

namespace rushlight::frontend {

// The Python heap as it stood before the call. Evaluation never changes it. What it reads there either
// becomes a slot (slots.h), which each call reads anew, or is fixed into the code behind a guard.

/// Records an object that stays the same from pass to pass, so that it can be a handle.
void note_reached(Context& cx, const Val& object, const std::string& path);
bool is_lasting(Context& cx, const Val& object);
std::string path_of(Context& cx, const Val& object);

/// An object's attribute dict. Null when it has none.
Val attributes_of_existing(Context& cx, const Val& object);
void note_globals(Context& cx, const Val& globals);
/// Whether a dict holds attributes or globals, each of which is state on its own.
bool is_namespace(Context& cx, const Val& dict);
/// Calls a getter that is written in C, and guards its result. Null when it raised AttributeError.
Val read_setting(Context& cx, const Val& getter, const Val& arguments);
/// Whether a module keeps parameters, buffers or submodules under this name.
bool is_registry(const std::string& key);
std::string key_text(const Val& key);
/// The dotted name of an item of a dict that has been reached.
std::string path_under(Context& cx, const Val& owner, const std::string& key);

}  // namespace rushlight::frontend
