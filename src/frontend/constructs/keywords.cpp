#include "frontend/constructs/keywords.h"

#include <algorithm>

#include "frontend/constructs/allocation.h"
#include "frontend/constructs/calls.h"
#include "frontend/constructs/items.h"
#include "frontend/constructs/operators.h"
#include "frontend/control/branches.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/raising.h"
#include "frontend/state/fresh.h"
#include "frontend/state/heap.h"
#include "frontend/state/records.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

/// Each doubles the calls.
constexpr int kMostOptionalKeywords = 6;

bool is_unsure(const std::pair<Val, Val>& keyword) {
  return keyword.first.is_none() || may_be_absent(keyword.second);
}

/// The one of the two that is there.
Val either(Context& cx, const Val& first, const Val& second, const Step& if_both) {
  if (!first) return second;
  return choose(
      cx, is_absent(cx, first), [&] { return second; },
      [&] {
        branch(cx, is_absent(cx, second), {}, if_both);
        return first;
      });
}

}  // namespace

void append_keywords(Context& cx, Keywords& keywords, const Val& given) {
  const bool plain = PyDict_CheckExact(given.ptr());
  const Val mapping = plain ? given : call_restated(cx, "dicts", "keywords_in", {Vals{given}});
  if (as<Staged>(mapping) != nullptr) {
    keywords.emplace_back(py::none(), mapping);
    return;
  }
  const Vals flat = items_of_tuple(is_record(cx, mapping) ? entries_of(cx, mapping) : content(cx, mapping));
  for (size_t i = 0; i < flat.size(); i += 2) {
    if (!PyUnicode_Check(flat[i].ptr()) && !is_mark(flat[i]))
      raise_error(cx, PyExc_TypeError, "keywords must be strings");
    // What was lost where paths met costs nothing until the callee reads it.
    keywords.emplace_back(flat[i],
                          as<Pending>(flat[i + 1]) != nullptr ? flat[i + 1] : settle(cx, flat[i + 1]));
  }
}

bool has_unsure_keywords(const Arguments& arguments) {
  return std::ranges::any_of(arguments.keywords, is_unsure);
}

Val with_sure_keywords(Context& cx, const Arguments& arguments,
                       const std::function<Val(const Arguments&)>& consume, bool ordered) {
  for (const auto& [name, value] : arguments.keywords) {
    if (!ordered || !is_mark(name)) continue;
    if (promote_origin_of(cx, name)) throw Restart();
    refuse(cx, "the order of these keyword arguments is known only at run time",
           "Name the arguments in the call");
  }
  const auto unsure = std::ranges::find_if(arguments.keywords, is_unsure);
  if (unsure == arguments.keywords.end()) return consume(arguments);
  const auto refuse_names = [&] {
    refuse(cx,
           "the names of these keyword arguments are known only at run time, and the callee is not Python",
           "Name the arguments in the call");
  };
  if (std::ranges::count_if(arguments.keywords, is_unsure) > kMostOptionalKeywords) refuse_names();
  const auto place = unsure - arguments.keywords.begin();
  const auto& [name, value] = *unsure;
  return choose(
      cx, name.is_none() ? negate(cx, truth(cx, value)) : is_absent(cx, value),
      [&] {
        Arguments without = arguments;
        without.keywords.erase(without.keywords.begin() + place);
        return with_sure_keywords(cx, without, consume, ordered);
      },
      [&] {
        if (unsure->first.is_none()) refuse_names();
        Arguments with = arguments;
        with.keywords[place].second = settle(cx, unsure->second);
        return with_sure_keywords(cx, with, consume, ordered);
      });
}

Val bind_keywords(Context& cx, const Code& code, const Keywords& keywords, Vals& values,
                  const std::function<void(const std::string&)>& fail) {
  const auto twice = [&](const Val& name) -> Step {
    return [&fail, name] { fail("got multiple values for argument '" + text_of(name) + "'"); };
  };
  // The rest, in order: dicts that are known now, and run-time ones between them.
  Vals rest = {py::dict()};
  for (const auto& [name, value] : keywords) {
    if (name.is_none()) {
      const Val left = call_restated(cx, "dicts", "keywords_in", {Vals{value}});
      for (size_t i = code.positional_only; i < values.size(); ++i) {
        const Val& parameter = code.parameters[i];
        const Val taken = choose(
            cx, contains(cx, left, parameter), [&] { return call_method(cx, left, "pop", {{parameter}}); },
            [] { return unbound(); });
        values[i] = either(cx, values[i], taken, twice(parameter));
      }
      if (!code.double_star) branch(cx, truth(cx, left), [&] { fail("got an unexpected keyword argument"); });
      rest.insert(rest.end(), {left, py::dict()});
      if_alive(cx, {});
      continue;
    }
    size_t index = code.positional_only;
    while (index < values.size() && !code.parameters[index].equal(name)) ++index;
    if (index < values.size()) {
      values[index] = either(cx, values[index], value, twice(name));
    } else if (code.double_star) {
      // Only one of the two may be there, and it keeps its own place.
      if (rest.back().contains(name) && !is_mark(name)) rest.push_back(py::dict());
      rest.back()[name] = value;
    } else {
      branch(cx, is_absent(cx, value), {},
             [&, &keyword = name] { fail("got an unexpected keyword argument '" + text_of(keyword) + "'"); });
      if_alive(cx, {});
    }
  }
  if (!code.double_star) return {};
  for (Val& part : rest) {
    if (token_of(part) == nullptr && find_fresh(cx, part) == nullptr) part = allocate(cx, part, &code);
  }
  return rest.size() == 1 ? rest[0] : call_restated(cx, "dicts", "joined_keywords", {rest});
}

}  // namespace rushlight::frontend
