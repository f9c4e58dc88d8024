#pragma once

#include <optional>

#include "frontend/context.h"

// What can be said of a value without running anything.

namespace rushlight::frontend {

/// Python's class for a kind. Null for Object and Unbound.
Val type_for(Kind kind);
/// The kind whose values are instances of `type`: Tuple for a named tuple, Object for a plain class.
Kind kind_for(const Val& type);
/// Null unless the value has one possible class.
Val class_of(const Val& value);
/// Whether instances of a class have behaviour that is written in Python or kept by the frontend.
bool is_custom(const Val& type);

bool is_tensor(const Val& value);
/// A list, dict, set or deque, or an instance of a subclass.
bool is_container(const Val& value);
/// The kinds of a staged value, or else the kind that the value would have at run time.
ir::Type kinds_of(const Val& value);
std::optional<ir::Literal> literal_of(const Val& value);

/// What iterating over a value gives.
Abstract elements_of(Context& cx, const Abstract& type);
/// What indexing it with anything but a slice gives. `index` is that of a tuple, where known.
Abstract items_of(Context& cx, const Abstract& type, std::optional<int64_t> index = {});
/// The length that a staged tuple is sure to have.
std::optional<size_t> known_length(const Abstract& type);
/// A new list, set or dict, made at the expression being evaluated.
Abstract container_of(Context& cx, Kind kind, const Abstract& element, const Abstract& key = {},
                      const Val& type = {});
/// Records that a staged container may now hold this as well.
void add_element(Context& cx, const Abstract& container, const Abstract& element, const Abstract& key = {});
/// The type of a value that reaches the program from Python. It makes known the classes in `example`.
Abstract type_of_example(Context& cx, const Val& example);

/// The name of a class in the module's table, which is added to as needed.
std::string class_name(Context& cx, const Val& type);
std::string handle_name(Context& cx, const Val& object);
/// A class that has no Python counterpart: a box, a closure.
std::string internal_class_name(Context& cx, const void* identity, const std::string& name);

}  // namespace rushlight::frontend
