#pragma once

#include "bindings/classes.h"
#include "values/value.h"

// Objects of which Python keeps a part where no attribute shows it.

namespace rushlight::bindings {

/// The value of `runtime::kBodyField` for a wrapper among the subclasses of Tensor. None for any other.
py::object description_of(py::handle tensor);
/// An instance of a subclass of Tensor, as yet with no attributes.
py::object tensor_from_body(py::handle type, py::handle body);

/// For a defaultdict whose factory is a built-in class: a class that tells which. Null for any other object.
runtime::ClassRef class_with_factory(py::handle object);
/// An empty defaultdict, if that made this class. Else null.
py::object empty_dict_with_factory(const ir::Class& type);

}  // namespace rushlight::bindings
