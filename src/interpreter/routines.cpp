#include "interpreter/routines.h"

#include <algorithm>

#include "aten/builtins.h"
#include "interpreter/library.h"
#include "values/attribute.h"
#include "values/error.h"
#include "values/python.h"

namespace rushlight::runtime {
namespace {

bool takes_keyword(const Routine& routine, const std::string& keyword) {
  if (routine.keywords == "*") return true;
  return (" " + std::string(routine.keywords) + " ").find(" " + keyword + " ") != std::string::npos;
}

CallSummary summarize(const Routine& routine, const CallShape& call) {
  CallSummary summary{.result = routine.result};
  summary.effects = routine.effects | ir::kRaises;
  if (routine.refine != nullptr && !call.spread &&
      call.arguments.size() >= static_cast<size_t>(routine.fewest)) {
    routine.refine(call, summary);
  }
  const auto can_change = [](ir::Type type) { return type.may_be(ir::kMutable | Kind::Tuple | Kind::Slice); };
  if (std::ranges::any_of(call.arguments, can_change)) summary.effects |= ir::kReads;
  if (summary.result.may_be(ir::kMutable)) summary.effects |= ir::kAllocates;
  return summary;
}

}  // namespace

const Routine* find_builtin(std::string_view name) {
  static const auto index =
      index_by_name({core_builtins(), math_builtins(), torch_builtins(), tape_builtins(), callback_builtins(),
                     transform_builtins(), row_builtins(), clock_builtins(), array_builtins()});
  const auto found = index.find(name);
  return found == index.end() ? nullptr : &found->second;
}

std::vector<const Routine*> find_methods(std::string_view name) {
  static const auto index =
      index_by_name({number_methods(), str_methods(), list_methods(), dict_methods(), set_methods()});
  return named(index, name);
}

bool applies_to(const Routine& method, const Value& receiver) {
  return receiver.is(method.receiver) &&
         (method.receiver_class.empty() || derives_from(class_of(receiver), method.receiver_class));
}

Value call_routine(const Routine& routine, const Args& arguments) {
  const auto count = static_cast<int>(arguments.positional());
  if (count < routine.fewest && !arguments.keywords.empty() && !routine.keywords.empty()) {
    // Python may well take it by name.
    throw Refusal("compiled code takes the first arguments of " + std::string(routine.name) +
                  "() by position");
  }
  if (count < routine.fewest || (routine.most >= 0 && count > routine.most)) {
    const int own = routine.receiver.never() ? 0 : 1;
    const std::string limit = count < routine.fewest ? "at least " + std::to_string(routine.fewest - own)
                                                     : "at most " + std::to_string(routine.most - own);
    raise("TypeError", std::string(routine.name) + "() takes " + limit + " positional arguments (" +
                           std::to_string(count - own) + " given)");
  }
  for (const std::string& keyword : arguments.keywords) {
    if (takes_keyword(routine, keyword)) continue;
    raise("TypeError",
          "'" + keyword + "' is an invalid keyword argument for " + std::string(routine.name) + "()");
  }
  return routine.run(arguments);
}

std::optional<CallSummary> summarize_builtin(std::string_view name, const CallShape& call) {
  const Routine* routine = find_builtin(name);
  if (routine == nullptr) return std::nullopt;
  return summarize(*routine, call);
}

std::optional<CallSummary> summarize_method(std::string_view name, const CallShape& call) {
  std::optional<CallSummary> all;
  for (const Routine* method : find_methods(name)) {
    if (call.arguments.empty() || !call.arguments[0].may_be(method->receiver)) continue;
    const CallSummary one = summarize(*method, call);
    if (!all) {
      all = one;
      continue;
    }
    all->result = all->result | one.result;
    all->element = all->element | one.element;
    all->effects |= one.effects;
    if (all->items != one.items) all->items.clear();
  }
  return all;
}

std::optional<CallSummary> summarize_attribute(std::string_view name, ir::Type receiver) {
  CallSummary summary{.effects = ir::kPure};
  ir::Type covered;
  for (const Property* property : find_properties(name)) {
    if (!receiver.may_be(property->receiver)) continue;
    summary.result = summary.result | property->result;
    covered = covered | property->receiver;
  }
  if (covered.never()) return std::nullopt;
  if (name == "shape") summary.element = Kind::Int;
  if (receiver.may_be(ir::kMutable)) summary.effects |= ir::kReads;
  if (!receiver.within(covered) || receiver.may_be(Kind::List)) summary.effects |= ir::kRaises;
  if (summary.result.may_be(Kind::Tensor) && receiver.may_be(Kind::Tensor)) summary.effects |= ir::kComputes;
  return summary;
}

}  // namespace rushlight::runtime
