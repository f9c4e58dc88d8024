#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/args.h"
#include "runtime/operators.h"

// The tables behind `py::builtin`, `py::method` and `py::getattr`.

namespace rushlight::runtime {

/// A built-in function, or a method, whose receiver is its first argument.
struct Routine {
  std::string_view name;
  /// The counts of positional arguments, the receiver included. `most` is -1 for no limit.
  int fewest;
  int most;
  ir::Type result;
  Value (*run)(const Args&);
  /// Beyond raising, reading its mutable arguments and allocating a mutable result.
  ir::Effects effects = ir::kPure;
  /// The keywords that it takes, between spaces, or "*" for any.
  std::string_view keywords;
  /// Narrows the summary by the kinds of the arguments.
  void (*refine)(const CallShape&, CallSummary&) = nullptr;
  /// For a method: the kinds that have it, and the class that has it if the plain kind does not.
  ir::Type receiver;
  std::string_view receiver_class;
};

/// A data attribute of a built-in kind.
struct Property {
  std::string_view name;
  ir::Type receiver;
  ir::Type result;
  Value (*get)(const Value& receiver);
  /// Null for one that is read only.
  void (*set)(const Value& receiver, const Value& value) = nullptr;
};

/// Gives each routine its receiver.
std::vector<Routine> methods_of(ir::Type receiver, std::vector<Routine> routines,
                                std::string_view receiver_class = {});

std::vector<Routine> core_builtins();
std::vector<Routine> math_builtins();
std::vector<Routine> clock_builtins();
std::vector<Routine> array_builtins();
std::vector<Routine> torch_builtins();
std::vector<Routine> tape_builtins();
std::vector<Routine> callback_builtins();
std::vector<Routine> transform_builtins();
std::vector<Routine> row_builtins();
std::vector<Routine> number_methods();
std::vector<Routine> str_methods();
std::vector<Routine> list_methods();
std::vector<Routine> dict_methods();
std::vector<Routine> set_methods();
std::vector<Property> torch_properties();

/// Null when there is none.
const Routine* find_builtin(std::string_view name);
std::vector<const Routine*> find_methods(std::string_view name);
bool applies_to(const Routine& method, const Value& receiver);
/// Checks the count of arguments and the keywords first.
Value call_routine(const Routine& routine, const Args& arguments);

/// An attribute's name, resolved for receivers of every kind.
class Attribute {
 public:
  explicit Attribute(std::string name);

  Value get(const Value& receiver) const;
  void set(const Value& receiver, const Value& value) const;
  bool is_on(const Value& receiver) const;

 private:
  const Value* field_of(const Value& receiver) const;
  const Property* property_of(const Value& receiver) const;

  std::string name_;
  std::vector<const Property*> properties_;
};

}  // namespace rushlight::runtime
