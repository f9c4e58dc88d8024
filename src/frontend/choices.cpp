#include "frontend/choices.h"

#include <algorithm>

#include "frontend/budget.h"
#include "frontend/emit.h"
#include "frontend/facts.h"
#include "frontend/lifetimes.h"
#include "frontend/lower.h"
#include "frontend/types.h"

namespace rushlight::frontend {
namespace {

using Options = std::vector<Staged::Option>;

/// Not through `emit`, which lets no node see a selector.
Val is_selected(Context& cx, ir::Value* selector, int64_t tag) {
  ir::Node* node = cx.module.arena.make_node(ir::Op::Eq, {selector, constant(cx, ir::Literal::of_int(tag))});
  node->effects = ir::kPure;
  node->location = current_location(cx);
  ++cx.budget.nodes;
  cx.flow.append(node);
  return make_staged(cx.module.arena.add_output(node, Kind::Bool), {Kind::Bool});
}

/// `answers` has what each option gave, and null where its path ended.
Val with_narrowing(const Val& result, const Staged& choice, const Vals& answers) {
  const Staged* merged = as<Staged>(result);
  if (merged == nullptr || merged->type.kinds != Kind::Bool) return result;
  Staged narrowing = *merged;
  for (const bool truth : {false, true}) {
    Options left;
    for (size_t i = 0; i < answers.size(); ++i) {
      if (answers[i] && !answers[i].is(py::bool_(!truth))) left.push_back(choice.options[i]);
    }
    if (!left.empty() && left.size() < answers.size())
      narrowing.implies[truth ? 1 : 0].push_back({choice.value, make_choice(choice.value, std::move(left))});
  }
  return wrap(std::move(narrowing));
}

}  // namespace

const Staged* as_choice(const Val& value) {
  const Staged* staged = as<Staged>(value);
  return staged != nullptr && !staged->options.empty() ? staged : nullptr;
}

Val make_choice(ir::Value* selector, Options options) {
  if (options.size() == 1 && selector != nullptr) return options[0].value;
  Staged choice;
  choice.value = selector;
  for (const Staged::Option& option : options) {
    // What was lost where paths met may be anything but absent.
    const bool lost = as<Pending>(option.value) != nullptr;
    choice.type.kinds =
        choice.type.kinds | (lost ? ir::Type::any().without(Kind::Unbound) : kinds_of(option.value));
  }
  choice.options = std::move(options);
  return wrap(std::move(choice));
}

Val known_of(Context& cx, const Val& choice) {
  const Staged& all = *as_choice(choice);
  const auto fact = cx.facts.find(all.value);
  if (fact == cx.facts.end() || !fact->second->value) return choice;
  const Val& known_as = fact->second->value;
  const Staged* fewer = as_choice(known_as);
  return fewer == nullptr || fewer->options.size() < all.options.size() ? known_as : choice;
}

Vals options_of(const Val& value) {
  const Staged* choice = as_choice(value);
  if (choice == nullptr) return {value};
  Vals values;
  for (const Staged::Option& option : choice->options) values.push_back(option.value);
  return values;
}

Val dispatch_choice(Context& cx, const Val& given, const Consumer& consume) {
  const Val value = settle(cx, given);
  const Staged* choice = as_choice(value);
  if (choice == nullptr) return dispatch(cx, value, consume);
  const Options& options = choice->options;
  Vals answers(options.size());
  const std::function<Val(size_t)> from = [&](size_t i) -> Val {
    const Computation take = [&] {
      assume(cx, choice->value, options[i].value);
      // What another option was sure to hold says nothing of this one.
      ++cx.lifetimes.merges;
      const Val answer = dispatch(cx, settle(cx, options[i].value), consume);
      if (cx.flow.alive()) answers[i] = answer ? answer : py::none();
      return answer;
    };
    if (i + 1 == options.size()) return take();
    return choose(cx, is_selected(cx, choice->value, options[i].tag), take, [&] { return from(i + 1); });
  };
  const Val result = from(0);
  return with_narrowing(result, *choice, answers);
}

void for_option(Context& cx, const Val& choice, const std::function<void(const Val&)>& step) {
  dispatch_choice(cx, choice, [&](const Val& one) {
    step(one);
    return Val();
  });
}

Val with_options(Context& cx, const Arguments& arguments,
                 const std::function<Val(const Arguments&)>& consume) {
  Arguments given = arguments;
  std::vector<Val*> places;
  for (Val& value : given.positional) places.push_back(&value);
  for (auto& [name, value] : given.keywords) places.push_back(&value);
  const auto first = std::ranges::find_if(places, [](const Val* place) { return as_choice(*place); });
  if (first == places.end()) return consume(arguments);
  return dispatch_choice(cx, Val(**first), [&](const Val& one) {
    **first = one;
    return with_options(cx, given, consume);
  });
}

}  // namespace rushlight::frontend
