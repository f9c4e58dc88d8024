#pragma once

#include <Python.h>

namespace rushlight::frontend {

/// The facts about Python objects that a compilation relied on.
class Guards {
 public:
  virtual ~Guards() = default;
  /// Whether they all still hold. Needs the GIL, and raises nothing.
  virtual bool hold() = 0;
  /// The name of an attribute that the code takes no tensor to have, and that one in `argument` has. Or null.
  virtual PyObject* unforeseen_attribute(PyObject* argument) const = 0;
  /// False if `argument` holds a string that names an attribute for which no branch was compiled.
  virtual bool foresees_names(PyObject* argument) const = 0;
};

}  // namespace rushlight::frontend
