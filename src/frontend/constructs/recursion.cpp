#include "frontend/constructs/recursion.h"

#include <algorithm>
#include <functional>

#include "frontend/constructs/functions.h"
#include "frontend/constructs/staging.h"
#include "frontend/control/branches.h"
#include "frontend/control/emit.h"
#include "frontend/control/ir_functions.h"
#include "frontend/state/budget.h"
#include "frontend/state/locations.h"
#include "frontend/state/refusals.h"
#include "frontend/state/roots.h"
#include "frontend/state/settle.h"
#include "frontend/values/keys.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

/// While its arguments keep changing, a function may recurse this deep under a run-time branch, and
/// this deep in any case, before it is taken not to end at compile time.
constexpr int kDeepestUnderBranch = 24;
constexpr int kDeepest = 64;

bool is_data(const Val& value) { return as<Staged>(value) != nullptr || kinds_of(value) != Kind::Object; }

/// Whether one run-time function can serve both calls.
bool same_callee(const Arguments& a, const Arguments& b) {
  const auto same_name = [](const auto& x, const auto& y) { return x.first.equal(y.first); };
  const auto fit = [](const Val& x, const Val& y) {
    return same_constant(x.ptr(), y.ptr()) || (is_data(x) && is_data(y)) || as<Staged>(x) != nullptr ||
           as<Staged>(y) != nullptr;
  };
  return std::ranges::equal(a.keywords, b.keywords, same_name) &&
         std::ranges::equal(a.values(), b.values(), fit);
}

/// Whether evaluation could tell no difference, and so would go round again.
bool look_alike(const Val& a, const Val& b) {
  if (PyTuple_Check(a.ptr()) && PyTuple_Check(b.ptr()))
    return std::ranges::equal(items_of_tuple(a), items_of_tuple(b), look_alike);
  return same_constant(a.ptr(), b.ptr()) || (as<Staged>(a) != nullptr && as<Staged>(b) != nullptr);
}

/// The calls of one function, on the way to a frame, that one run-time function could serve.
struct Nesting {
  const Frame* outermost = nullptr;
  int depth = 0;
  /// One of them had arguments that evaluation cannot tell from these.
  bool repeats = false;
  bool branched = false;
};

Nesting nesting_of(Context& cx, const Frame* caller, const Val& function, const Arguments& arguments) {
  Nesting nesting;
  for (const Frame* frame = caller; frame != nullptr; frame = frame->caller) {
    if (!frame->function.is(function) || !same_callee(frame->arguments, arguments)) continue;
    nesting.outermost = frame;
    ++nesting.depth;
    nesting.repeats |= std::ranges::equal(frame->arguments.values(), arguments.values(), look_alike);
  }
  nesting.branched = nesting.outermost != nullptr && cx.branches != nesting.outermost->branches_before;
  return nesting;
}

bool seems_endless(Context& cx, const Nesting& nesting) {
  if (nesting.outermost == nullptr) return false;
  const bool has_grown = nesting.depth > 1 && !nesting.outermost->code->file->library &&
                         cx.budget.spent() - nesting.outermost->spent_before > kMostUnrolledWork;
  return nesting.depth >= kDeepest || has_grown ||
         (nesting.branched && (nesting.repeats || nesting.depth >= kDeepestUnderBranch));
}

/// Exists for a call, by the context of its frame, that is compiled as a run-time one.
uint64_t recursion_key(uint64_t context) { return key_of(Topic::RecursiveCall, context); }

void restart_if_endless(Context& cx, const Nesting& nesting) {
  if (seems_endless(cx, nesting) && cx.knowledge.learn(recursion_key(nesting.outermost->context)))
    throw Restart();
}

/// The site's fields, named by position, are the arguments that differ between calls. Its element is the
/// result.
Inputs pass_arguments(Context& cx, const Recursion& recursion, const Arguments& arguments) {
  Site& site = *recursion.site;
  const Vals first = recursion.arguments.values();
  const Vals values = arguments.values();
  Inputs inputs;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!site.fields.contains(std::to_string(i))) {
      if (same_constant(first[i].ptr(), values[i].ptr())) continue;
      site.fields[std::to_string(i)];
      throw Restart();
    }
    const Val staged = stage(cx, values[i], Lowering::Escape);
    cx.knowledge.grow(site, site.fields[std::to_string(i)], as<Staged>(staged)->type);
    inputs.push_back(as<Staged>(staged)->value);
  }
  return inputs;
}

Val emit_call(Context& cx, const Recursion& recursion, Inputs inputs) {
  ir::Node* node = emit_node(cx, ir::Op::Call, std::move(inputs), ir::kAll, named("callee", recursion.name));
  return result_of(cx, node, cx.knowledge.read(*recursion.site).element);
}

/// `body` evaluates the function in line. The recursion's name is that of its code.
Val begin_recursion(Context& cx, Recursion recursion, const std::function<Val(const Arguments&)>& body) {
  const ir::Function callee = add_function(cx.module, recursion.name);
  recursion.name = callee.name;
  const Arguments& arguments = recursion.arguments;
  Site& site = *recursion.site;
  Inputs inputs = pass_arguments(cx, recursion, arguments);
  std::vector<Recursion> active = cx.recursions;
  active.push_back(recursion);
  const Scoped scope(cx.recursions, std::move(active));
  build_function(cx, callee, [&] {
    Arguments inside = arguments;
    const size_t positional = inside.positional.size();
    for (size_t i = 0; i < positional + inside.keywords.size(); ++i) {
      const auto field = cx.knowledge.read(site).fields.find(std::to_string(i));
      if (field == site.fields.end()) continue;
      (i < positional ? inside.positional[i] : inside.keywords[i - positional].second) =
          add_parameter(cx, callee, field->second);
    }
    Val result = stage(cx, body(inside), Lowering::Escape);
    cx.knowledge.grow(site, site.element, as<Staged>(result)->type);
    return result;
  });
  return emit_call(cx, recursion, std::move(inputs));
}

/// Whether a cell that cannot move to the run time, and is older than `start`, has been written since.
bool changes_unnamed(Context& cx, const Mark& start) {
  return std::ranges::any_of(*cx.flow.touched, [&](const Cell* cell) {
    return cell->birth < start.time && cell->role == Cell::Role::Variable &&
           (!cell->name || cx.knowledge.knows(cell->site));
  });
}

}  // namespace

Val call_recursively(Context& cx, const Val& function, const Code& code, const Arguments& arguments) {
  for (size_t i = cx.recursions.size(); i-- > 0;) {
    const Recursion recursion = cx.recursions[i];
    if (recursion.sink == nullptr && recursion.function.is(function) &&
        same_callee(recursion.arguments, arguments)) {
      return emit_call(cx, recursion, pass_arguments(cx, recursion, arguments));
    }
  }
  if (Site* site = cx.knowledge.find_site(recursion_key(site_key(cx, &code)))) {
    return begin_recursion(cx, {function, arguments, site, code.name},
                           [&](const Arguments& inside) { return inline_function(cx, function, inside); });
  }
  restart_if_endless(cx, nesting_of(cx, cx.frame, function, arguments));
  return {};
}

bool run_recursively(Context& cx, const Generator& generator, const ItemStep& body, const Frame* sink) {
  const Frame& frame = *generator.frame;
  if (frame.code->file->prelude || frame.code->comprehension) return false;
  const auto finish = [&] { cx.flow.write(generator.position, py::int_(Generator::kFinished)); };
  for (size_t i = cx.recursions.size(); sink != nullptr && i-- > 0;) {
    const Recursion recursion = cx.recursions[i];
    if (recursion.sink != sink || !recursion.function.is(frame.function) ||
        !same_callee(recursion.arguments, frame.arguments))
      continue;
    finish();
    emit_call(cx, recursion, pass_arguments(cx, recursion, frame.arguments));
    return true;
  }
  Site* site = cx.knowledge.find_site(recursion_key(frame.context));
  if (site == nullptr) {
    const Nesting nesting = nesting_of(cx, cx.frame, frame.function, frame.arguments);
    if (sink != nullptr && nesting.outermost != nullptr && nesting.outermost->sink == sink)
      restart_if_endless(cx, nesting);
    return false;
  }
  // The loop's body leaves it early, or steps through an iterator, which no function can do for its caller.
  if (site->runtime) return false;
  // It returns None, which the first call inside it has to know.
  cx.knowledge.grow(*site, site->element, {Kind::None});
  const Frame* own_sink = sink != nullptr ? sink : &frame;
  const auto give_up = [&] {
    site->runtime = true;
    throw Restart();
  };
  const int unmergeable = cx.unmergeable;
  finish();
  begin_recursion(
      cx, {frame.function, frame.arguments, site, frame.code->name, own_sink},
      [&](const Arguments& inside) -> Val {
        const Mark start = cx.flow.mark();
        const Val again = hold(cx, inline_function(cx, frame.function, inside));
        attempt([&] { run_in_place(cx, *as<Generator>(again), body, own_sink); });
        if (cx.flow.jumped_past(start) || cx.unmergeable != unmergeable || changes_unnamed(cx, start))
          give_up();
        return if_alive(cx, py::none());
      });
  return true;
}

void limit_nesting(Context& cx, const Frame& frame) {
  if (frame.code->file->prelude || frame.code->comprehension) return;
  const Nesting nesting = nesting_of(cx, frame.caller, frame.function, frame.arguments);
  if (nesting.depth < cx.budget.nesting || !nesting.branched || !nesting.repeats) return;
  refuse(cx, "a generator nests in itself more than " + std::to_string(cx.budget.nesting) + " deep",
         "Collect its items in a list first, or compile with an example that nests as deep");
}

}  // namespace rushlight::frontend
