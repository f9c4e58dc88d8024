#include "frontend/control/dispatch.h"

#include <algorithm>

#include "frontend/control/branches.h"
#include "frontend/state/class_table.h"
#include "frontend/state/facts.h"
#include "frontend/state/plain_nodes.h"
#include "frontend/state/refusals.h"
#include "frontend/state/roots.h"
#include "frontend/state/settle.h"
#include "frontend/state/simple.h"
#include "frontend/values/choices.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

/// The sites of a type that share one behaviour, the most derived class first.
std::vector<std::vector<Site*>> custom_groups(const Abstract& type) {
  std::vector<std::vector<Site*>> groups;
  for (Site* site : type.sites) {
    if (!is_custom(site->type)) continue;
    const auto group = std::ranges::find_if(
        groups, [&](const auto& other) { return !site->makes_closures() && other[0]->type.is(site->type); });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(site);
  }
  std::ranges::sort(groups, std::greater(), [&](const auto& group) {
    const auto place = std::ranges::find(type.sites, group[0]) - type.sites.begin();
    return std::pair(PyTuple_GET_SIZE(as_type(group[0]->type)->tp_mro), -place);
  });
  return groups;
}

/// All that `dispatch` does not give a branch of its own.
Abstract plain_part(const Abstract& type) {
  Abstract rest{type.kinds.without(Kind::Tuple | Kind::List | Kind::Dict | Kind::Set | Kind::Object)};
  for (Site* site : type.sites) {
    if (!is_custom(site->type)) rest.include({site->kinds & type.kinds, {site}});
  }
  return rest;
}

/// Not through `emit_test`, which lets no node see a selector.
Val is_selected(Context& cx, ir::Value* selector, int64_t tag) {
  ir::Node* node = make_node(cx, ir::Op::Eq, {selector, constant(cx, ir::Literal::of_int(tag))}, ir::kPure);
  cx.flow.append(node);
  return make_staged(cx.module.arena.add_output(node, Kind::Bool), {Kind::Bool});
}

/// `answers` has what each option gave, and null where its path ended.
Val with_narrowing(const Val& result, const Staged& choice, const Vals& answers) {
  const Staged* merged = as<Staged>(result);
  if (merged == nullptr || merged->type.kinds != Kind::Bool) return result;
  Staged narrowing = *merged;
  for (const bool truth : {false, true}) {
    Staged::Options left;
    for (size_t i = 0; i < answers.size(); ++i) {
      if (answers[i] && !answers[i].is(py::bool_(!truth))) left.push_back(choice.options[i]);
    }
    if (!left.empty() && left.size() < answers.size())
      narrowing.implied_by(truth).push_back({choice.value, make_choice(choice.value, std::move(left))});
  }
  return wrap(std::move(narrowing));
}

}  // namespace

Val has_kind(Context& cx, const Val& value, ir::Type mask) {
  const ir::Type kinds = kinds_of(value);
  if (kinds.within(mask) || !kinds.may_be(mask)) return py::bool_(kinds.may_be(mask));
  if (as_choice(value) != nullptr) {
    return dispatch_choice(cx, value, [&](const Val& one) { return has_kind(cx, one, mask); });
  }
  const Staged& staged = *as<Staged>(value);
  Val result = emit_test(cx, ir::Op::IsKind, {staged.value}, named("type", (mask & kinds).str()));
  as<Staged>(result)->if_false = {{staged.value, make_staged(staged.value, staged.type.without(mask))}};
  as<Staged>(result)->if_true = {{staged.value, make_staged(staged.value, staged.type.only(mask))}};
  return result;
}

bool needs_dispatch(const Val& value) {
  const Staged* staged = as<Staged>(value);
  if (staged == nullptr) return false;
  if (!staged->type.handles.empty() || !staged->options.empty()) return true;
  const size_t groups = custom_groups(staged->type).size();
  return groups > 1 || (groups == 1 && !plain_part(staged->type).kinds.never());
}

Val dispatch(Context& cx, const Val& value, const Consumer& consume) {
  if (!needs_dispatch(value)) return consume(value);
  if (as_choice(value) != nullptr) return dispatch_choice(cx, value, consume);
  ++cx.dispatches;
  const Staged& staged = *as<Staged>(value);
  const Vals& handles = staged.type.handles;
  const std::vector<std::vector<Site*>> groups = custom_groups(staged.type);
  const Abstract rest = plain_part(staged.type);
  const size_t count = handles.size() + groups.size();

  const std::function<Val(size_t)> from = [&](size_t i) -> Val {
    if (i == count) return consume(settle(cx, make_staged(staged.value, rest)));
    const std::vector<Site*>* group = i < handles.size() ? nullptr : &groups[i - handles.size()];
    const Computation take = [&] {
      return consume(group == nullptr ? handles[i]
                                      : make_staged(staged.value, {group->front()->kinds, *group}));
    };
    // The caller may pass any object, so its class is tested even when there is no other to be.
    const bool trusted = group == nullptr || !group->front()->from_outside;
    if (i + 1 == count && rest.kinds.never() && trusted) return take();
    Val test;
    if (group == nullptr) {
      test = emit_test(cx, ir::Op::Is, {staged.value, lower_simple(cx, handles[i])});
    } else {
      const Site* site = group->front();
      const std::string name =
          site->makes_closures() ? internal_class_name(cx, site, "<function>") : class_name(cx, site->type);
      test = has_class(cx, staged, {ir::Literal::of_str(name)});
    }
    return choose(cx, test, take, [&] {
      if (i + 1 == count && rest.kinds.never()) {
        assume_unreached(cx, "an object is of a class that this code was not compiled for",
                         "Pass an object of the example's class");
      }
      return from(i + 1);
    });
  };
  return from(0);
}

Val dispatch_choice(Context& cx, const Val& given, const Consumer& consume) {
  const Val value = settle(cx, given);
  const Staged* choice = as_choice(value);
  if (choice == nullptr) return dispatch(cx, value, consume);
  const Staged::Options& options = choice->options;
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
  const std::vector<Val*> places = given.places();
  const auto first = std::ranges::find_if(places, [](const Val* place) { return as_choice(*place); });
  if (first == places.end()) return consume(arguments);
  return dispatch_choice(cx, Val(**first), [&](const Val& one) {
    **first = one;
    return with_options(cx, given, consume);
  });
}

Val is_absent(Context& cx, const Val& value) {
  return may_be_absent(value) ? has_kind(cx, settle(cx, value), Kind::Unbound) : py::bool_(false);
}

Val is_present(Context& cx, const Val& value) { return negate(cx, is_absent(cx, value)); }

Val has_class(Context& cx, const Staged& value, std::vector<ir::Literal> names) {
  return emit_test(cx, ir::Op::IsClass, {value.value},
                   {{"classes", ir::Literal::of_tuple(std::move(names))}});
}

}  // namespace rushlight::frontend
