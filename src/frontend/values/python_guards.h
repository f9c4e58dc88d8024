#pragma once

#include <set>
#include <unordered_map>

#include "frontend/values/cell.h"
#include "frontend/values/guards.h"

namespace rushlight::frontend {

/// Each method records how something is now. A null value stands for absence.
class PythonGuards final : public Guards {
 public:
  void item(const Val& dict, const Val& key, const Val& value);
  /// The keys of a dict, or the items of a list, deque or set. Returns whether this guard is new.
  bool members(const Val& container);
  void class_attribute(const Val& type, const Val& name, const Val& value);
  /// The class of an object, and which dict it keeps its attributes in.
  void instance(const Val& object, const Val& dict);
  void cell(const Val& cell, const Val& value);
  /// The code and defaults of a function.
  void function(const Val& function);
  /// The result of a function that is written in C and has no effect.
  void result(const Val& callable, const Val& arguments, const Val& value);
  /// A tensor does not bring its Python attributes into compiled code.
  void absent_from_tensors(const Val& name);
  /// A name that is known only at run time is taken to be none of these.
  void names_left_out(const Val& names);

  bool hold() override;
  PyObject* unforeseen_attribute(PyObject* argument) const override;
  bool foresees_names(PyObject* argument) const override;

 private:
  enum class Sort : uint8_t { Entry, Members, Instance, Cell, Function, AbsentFromTensors };

  /// The lookups in one dict or class, which need no repeating while its version stands.
  struct Namespace {
    Val owner;
    uint64_t version = 0;
    std::vector<std::pair<Val, Val>> entries;
  };
  struct Members {
    Val container;
    Vals items;
    uint64_t version = 0;
  };
  struct Instance {
    Val object, type, dict;
  };
  struct Function {
    Val function, code, defaults, keyword_defaults;
  };
  struct Result {
    Val callable, arguments, value;
  };

  void add_entry(std::vector<Namespace>& spaces, const Val& owner, const Val& key, const Val& value);
  /// Whether this is the first guard of its sort on these objects.
  bool first(Sort sort, const Val& object, const Val& detail = {});

  std::vector<Namespace> dicts_, classes_;
  std::vector<Members> members_;
  std::vector<Instance> instances_;
  std::vector<std::pair<Val, Val>> cells_;
  std::vector<Function> functions_;
  std::vector<Result> results_;
  Vals absent_from_tensors_;
  py::set names_left_out_;
  std::unordered_map<PyObject*, size_t> namespace_index_;
  std::set<std::tuple<Sort, PyObject*, PyObject*>> seen_;
};

}  // namespace rushlight::frontend
