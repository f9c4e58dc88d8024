#pragma once

#include <memory>
#include <set>

#include "frontend/values/guards.h"
#include "frontend/values/python.h"
#include "ir/module.h"

namespace rushlight::frontend {

// The frontend is a partial evaluator, in five layers, each of which includes only those before it:
//   values      what it computes with: Python's own objects, and tokens for what exists only at run time
//   state       all that one pass keeps: the journal, the heap, slots and guards, and the nodes that it makes
//   control     branches, merges, loops, exceptions and finalisers, over pieces of evaluation
//   constructs  Python's expressions, statements, calls, attributes, items, operators and libraries
//   driver      runs passes until one learns nothing that calls for another, and finishes that one's IR

/// A path that could not be compiled.
struct RefusedPath {
  std::string message;
  /// It lies in an installed package or under a function marked `unused`, so it needs no example.
  bool excused = false;
};

struct Compilation {
  std::unique_ptr<ir::Module> module;
  std::shared_ptr<Guards> guards;
  /// As in World and Context.
  py::list sources;
  py::dict classes;
  py::set folded;
  std::vector<std::string> assumptions;
  std::vector<RefusedPath> refused;
  /// As in Context.
  std::set<ir::LocationRef> unused;
  /// The methods that have no path that returns.
  std::vector<std::string> stuck;
  /// As in Context.
  bool doubtful = false;
  /// What all the passes together took. See budget.h.
  int passes = 0;
  int64_t steps = 0;
};

/// Evaluates entry points, each an `EntryPoint` of _frontend/signature.py, into one module.
/// `root` is the module that names them and their state, or None. `opaque` is a `Selection` of
/// _api/opaque.py. `nesting` and `patience` are those of Budget. Throws OutOfBudget.
Compilation compile(const Val& root, const py::list& entry_points, const Val& opaque, int nesting,
                    double patience);

}  // namespace rushlight::frontend
