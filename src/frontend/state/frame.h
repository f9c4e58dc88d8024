#pragma once

#include <functional>
#include <map>
#include <optional>

#include "frontend/state/flow.h"
#include "frontend/values/arguments.h"
#include "frontend/values/tokens.h"

namespace rushlight::frontend {

/// Where `return`, `break` and `continue` go.
struct Targets {
  Label* on_return = nullptr;
  Label* on_break = nullptr;
  Label* on_continue = nullptr;
};

/// One call of a Python function. All its state is in cells, so it can be left and taken up again.
struct Frame {
  const Code* code = nullptr;
  Variables variables;
  /// The Python function that gives the globals and the remaining free variables.
  Val outermost;
  /// The Python function or closure being run, and what it was called with.
  Val function;
  Arguments arguments;
  /// A hash of the calls that led here.
  uint64_t context = 0;
  uint64_t birth = 0;
  Frame* caller = nullptr;
  ir::LocationRef call_location;
  std::string module_path;
  /// Set while this frame calls a submodule.
  std::optional<std::string> module_path_of_callee;

  const Syntax* node = nullptr;
  Targets targets;
  /// The exception whose handler is running, for a bare `raise`.
  Val handling;
  /// How many run-time branches had been made when it began.
  int branches_before = 0;
  /// Budget::spent at that time.
  int64_t spent_before = 0;

  /// In a generator: what a `yield` does with its value and its number.
  std::function<void(const Val&, int)> on_yield;
  /// Whether a `yield` leaves the frame, and does not run the consumer in place.
  bool suspends = false;
  /// While the statements before it are being skipped: the yield to continue from, and what it does.
  static constexpr int kNotResuming = -1;
  int resuming = kNotResuming;
  std::function<Val()> on_resume;
  /// Whether `on_resume` raises GeneratorExit.
  bool closing = false;
  /// While it runs in place: the frame whose consumer gets its items. `yield from` makes that another's.
  const Frame* sink = nullptr;
  /// The state of the loops and `with` statements around the yields.
  std::map<std::pair<const Syntax*, int>, Cell*> hidden;
};

}  // namespace rushlight::frontend
