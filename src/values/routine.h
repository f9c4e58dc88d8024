#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "values/args.h"
#include "values/call_summary.h"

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

template <class Entry>
using Index = std::multimap<std::string_view, Entry>;

template <class Entry>
Index<Entry> index_by_name(std::initializer_list<std::vector<Entry>> tables) {
  Index<Entry> index;
  for (const std::vector<Entry>& table : tables) {
    for (const Entry& entry : table) index.emplace(entry.name, entry);
  }
  return index;
}

template <class Entry>
std::vector<const Entry*> named(const Index<Entry>& index, std::string_view name) {
  std::vector<const Entry*> entries;
  for (auto [entry, end] = index.equal_range(name); entry != end; ++entry) entries.push_back(&entry->second);
  return entries;
}

/// Gives each routine its receiver.
inline std::vector<Routine> methods_of(ir::Type receiver, std::vector<Routine> routines,
                                       std::string_view receiver_class = {}) {
  for (Routine& routine : routines) {
    routine.receiver = receiver;
    routine.receiver_class = receiver_class;
  }
  return routines;
}

std::vector<Routine> core_builtins();
std::vector<Routine> math_builtins();
std::vector<Routine> clock_builtins();
std::vector<Routine> number_methods();
std::vector<Routine> str_methods();
std::vector<Routine> list_methods();
std::vector<Routine> dict_methods();
std::vector<Routine> set_methods();

}  // namespace rushlight::runtime
