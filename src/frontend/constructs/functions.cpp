#include "frontend/constructs/functions.h"

#include <algorithm>
#include <functional>

#include "frontend/constructs/generators.h"
#include "frontend/constructs/items.h"
#include "frontend/constructs/iteration.h"
#include "frontend/constructs/keywords.h"
#include "frontend/constructs/opaque.h"
#include "frontend/constructs/operators.h"
#include "frontend/constructs/recursion.h"
#include "frontend/constructs/set_up.h"
#include "frontend/constructs/statements.h"
#include "frontend/constructs/variables.h"
#include "frontend/control/branches.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/raising.h"
#include "frontend/state/locations.h"
#include "frontend/state/refusals.h"
#include "frontend/state/roots.h"
#include "frontend/state/settle.h"
#include "frontend/state/world.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

/// Far above any real program, and far below what the C++ stack holds.
constexpr int kDeepestCall = 300;

const Code& code_for(Context& cx, const Val& function) {
  if (const Closure* closure = as<Closure>(function)) return *closure->code;
  std::string problem;
  try {
    return code_of(function);
  } catch (const py::error_already_set& error) {
    if (!error.matches(known().source.attr("SourceError"))) throw;
    problem = text_of(error.value());
  }
  const size_t split = problem.find('\n');
  refuse(cx, problem.substr(0, split), problem.substr(split + 1));
}

/// Null when there is none.
Val default_for(Context& cx, const Val& function, const Code& code, size_t index) {
  const Val& name = code.parameters[index];
  if (const Closure* closure = as<Closure>(function))
    return borrow(PyDict_GetItem(closure->defaults.ptr(), name.ptr()));
  Val value;
  if (index >= code.positional) {
    PyObject* defaults = PyFunction_GET_KW_DEFAULTS(function.ptr());
    value = borrow(defaults != nullptr ? PyDict_GetItem(defaults, name.ptr()) : nullptr);
  } else if (PyObject* defaults = PyFunction_GET_DEFAULTS(function.ptr())) {
    const auto place = static_cast<Py_ssize_t>(index) - static_cast<Py_ssize_t>(code.positional) +
                       PyTuple_GET_SIZE(defaults);
    if (place >= 0) value = borrow(PyTuple_GET_ITEM(defaults, place));
  }
  if (value) note_reached(cx, value, code.name + "." + text_of(name));
  return value;
}

/// Gives each parameter its value by Python's rules. A Spread may stand only among the star arguments.
std::vector<std::pair<Val, Val>> bind(Context& cx, const Val& function, const Code& code,
                                      const Arguments& arguments) {
  const auto fail = [&](const std::string& problem) {
    // The function that it restates may well take these arguments.
    if (code.file->prelude && token_of(function) == nullptr && !code.file->path.ends_with(">")) {
      refuse(cx, "this form of the call cannot be compiled: " + code.name + "() " + problem,
             "Check its arguments, and pass the usual ones");
    }
    raise_error(cx, PyExc_TypeError, code.name + "() " + problem);
  };
  const size_t taken = std::min(arguments.positional.size(), code.positional);
  Vals values(arguments.positional.begin(), arguments.positional.begin() + static_cast<ptrdiff_t>(taken));
  const Vals rest(arguments.positional.begin() + static_cast<ptrdiff_t>(taken), arguments.positional.end());
  values.resize(code.parameters.size());
  if (!rest.empty() && !code.star) {
    fail("takes " + std::to_string(code.positional) + " positional arguments but " +
         std::to_string(arguments.positional.size()) + " were given");
  }
  const Val others = bind_keywords(cx, code, arguments.keywords, values, fail);
  std::vector<std::pair<Val, Val>> bound;
  for (size_t i = 0; i < values.size(); ++i) {
    const Computation by_default = [&] {
      Val value = default_for(cx, function, code, i);
      if (!value) fail("missing a required argument: '" + text_of(code.parameters[i]) + "'");
      return value;
    };
    if (!values[i]) {
      values[i] = by_default();
    } else if (may_be_absent(values[i])) {
      values[i] = choose(cx, has_kind(cx, settle(cx, values[i]), Kind::Unbound), by_default,
                         [&] { return values[i]; });
    }
    bound.emplace_back(code.parameters[i], values[i]);
  }
  if (code.star) bound.emplace_back(code.star, join_items(cx, rest));
  if (code.double_star) bound.emplace_back(code.double_star, others);
  return bound;
}

/// Makes one branch for each number of arguments that the named parameters can take.
Val call_with_spread(Context& cx, const Val& function, const Code& code, const Arguments& arguments) {
  const auto first = std::ranges::find_if(arguments.positional, is_spread);
  const Vals leading(arguments.positional.begin(), first);
  const Val tail = join_items(cx, {first, arguments.positional.end()});
  const size_t most = code.positional - std::min(code.positional, leading.size());
  const Val length = builtin_length(cx, tail);
  const std::function<Val(size_t)> from = [&](size_t count) {
    const Computation take = [&] {
      const bool open = count == most && code.star;
      Arguments exact{leading, arguments.keywords};
      Vals items = unpack(cx, tail, count + (open ? 1 : 0), open ? static_cast<int>(count) : kNoStar);
      if (open) items.back() = spread(items.back());
      exact.positional.insert(exact.positional.end(), items.begin(), items.end());
      return call_function(cx, function, exact);
    };
    if (count == most && code.star) return take();
    return choose(cx, compare(cx, ir::Op::Eq, length, py::int_(count)), take, [&] {
      if (count == most)
        raise_error(cx, PyExc_TypeError, code.name + "() was given too many positional arguments");
      return from(count + 1);
    });
  };
  return from(0);
}

}  // namespace

Val call_function(Context& cx, const Val& function, const Arguments& arguments) {
  if (Val result = call_opaque(cx, function, arguments)) return result;
  return call_transparently(cx, function, arguments);
}

Val call_transparently(Context& cx, const Val& function, const Arguments& arguments) {
  const Code& code = code_for(cx, function);
  const auto spread = static_cast<size_t>(std::ranges::find_if(arguments.positional, is_spread) -
                                          arguments.positional.begin());
  if (spread < arguments.positional.size()) {
    if (spread < code.positional || !code.star) return call_with_spread(cx, function, code, arguments);
  } else if (code.yield_count == 0) {
    if (Val result = call_recursively(cx, function, code, arguments)) return result;
  }
  return inline_function(cx, function, arguments);
}

Val inline_function(Context& cx, const Val& function, const Arguments& arguments) {
  const Code& code = code_for(cx, function);
  const std::vector<std::pair<Val, Val>> bound = bind(cx, function, code, arguments);
  const Closure* closure = as<Closure>(function);
  if (closure == nullptr && !code.file->library) cx.world.guards->function(function);

  Frame& frame = cx.frames.emplace_back(
      Frame{.code = &code,
            .variables = closure != nullptr ? closure->free : Variables(),
            .outermost = closure != nullptr ? closure->outermost : function,
            .function = function,
            .arguments = arguments,
            .context = site_key(cx, &code),
            .birth = cx.flow.mark().time,
            .module_path = cx.frame->module_path_of_callee.value_or(cx.frame->module_path),
            .branches_before = cx.branches,
            .spent_before = cx.budget.spent()});
  for (const Val& name : code.locals) frame.variables[name.ptr()] = make_variable(cx, frame, name);
  for (const auto& [name, value] : bound) write_variable(cx, frame.variables[name.ptr()], value);
  if (code.yield_count > 0) return make_generator(cx, frame);
  return hold(cx, if_alive(cx, run_frame(cx, frame)));
}

Val run_frame(Context& cx, Frame& frame) {
  if (cx.depth >= kDeepestCall)
    refuse(cx, "these calls nest without end at compile time", "Write the recursion as a loop");
  const Scoped depth(cx.depth, cx.depth + 1);
  frame.caller = cx.frame;
  frame.call_location = current_location(cx);
  return with_label(cx, [&](Label& returned) {
    const Scoped running(cx.frame, &frame);
    const RootScope scope(cx);
    cx.lifetimes.roots.push_back({.frame = &frame});
    frame.targets = {.on_return = &returned};
    attempt([&] {
      if (frame.code->yield_count > 0) limit_nesting(cx, frame);
      execute(cx, frame.code->body);
    });
    if (cx.flow.alive()) attempt([&] { refuse_if_set_up(cx, frame, returned.start); });
    if (cx.flow.alive()) cx.flow.jump(returned, py::none());
    // A generator is still needed if it is suspended, or if the loop around it is evaluated again.
    if (frame.code->yield_count > 0) return;
    for (const Val& name : frame.code->locals)
      frame.variables[name.ptr()]->dead = !frame.code->captured.contains(name.ptr());
  });
}

}  // namespace rushlight::frontend
