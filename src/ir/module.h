#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace rushlight::ir {

/// Sees no values but its own parameters and nodes.
struct Function {
  /// Unique in the module.
  std::string name;
  Region* body = nullptr;
};

/// What is left of a Python class at run time.
struct Class {
  enum class Form : uint8_t {
    /// Objects with named fields: a plain class, a dataclass, a box.
    Instance,
    /// Objects that can be raised.
    Exception,
    /// Tuples: a named tuple, torch.Size.
    Tuple,
    /// Lists: collections.deque.
    List,
    /// Dicts: OrderedDict and other subclasses.
    Dict,
    /// One object that stands for a Python object fixed at compile time: a submodule, a function.
    Handle,
    /// A handle for a member of an enum. Outside its own process it is `value`.
    Enum,
  };

  /// Unique in the module. Python's and torch's own have their usual names: "ValueError",
  /// "torch.Size", "collections.deque", "torch.return_types.max".
  std::string name;
  Form form = Form::Instance;
  /// The rest of the method resolution order, nearest first, without `object`.
  std::vector<std::string> bases;
  /// The fields of a named tuple or dataclass, in order.
  std::vector<std::string> fields;
  Literal value;
};

/// A piece of state that lives between calls.
struct Slot {
  /// The attribute's dotted path, such as "mix.weight". For messages: it need not be unique.
  std::string name;
  Type type;
  /// Set by `freeze`: neither the slot nor the tensor in it ever changes.
  bool constant = false;
};

struct Parameter {
  enum class Passing : uint8_t { Positional, Either, Keyword };

  std::string name;
  Passing passing = Passing::Either;
  /// The kinds that the code was compiled for. Checked on every call.
  Type type;
  std::optional<Literal> default_value;
};

/// An entry point. Its function has one parameter for each of these.
struct Method {
  std::string name;
  std::string function;
  std::vector<Parameter> parameters;
};

/// A whole program, without its data.
struct Module {
  Arena arena;
  std::vector<Function> functions;
  std::vector<Method> methods;
  std::vector<Slot> slots;
  std::vector<std::shared_ptr<const Class>> classes;

  /// Each is null when there is none of that name.
  const Function* find_function(std::string_view name) const;
  const Method* find_method(std::string_view name) const;
  std::shared_ptr<const Class> find_class(std::string_view name) const;

  /// A deep copy that holds only what is still in use.
  std::unique_ptr<Module> clone() const;
};

}  // namespace rushlight::ir
