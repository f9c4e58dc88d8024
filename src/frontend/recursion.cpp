#include "frontend/recursion.h"

#include <algorithm>

#include "frontend/budget.h"
#include "frontend/calls.h"
#include "frontend/control.h"
#include "frontend/emit.h"
#include "frontend/functions.h"
#include "frontend/generators.h"
#include "frontend/heap.h"
#include "frontend/lifetimes.h"
#include "frontend/lower.h"
#include "frontend/types.h"

namespace rushlight::frontend {
namespace {

/// While its arguments keep changing, a function may recurse this deep under a run-time branch, and
/// this deep in any case, before it is taken not to end at compile time.
constexpr int kDeepestUnderBranch = 24;
constexpr int kDeepest = 64;

Vals flatten(const Arguments& arguments) {
  Vals values = arguments.positional;
  for (const auto& [name, value] : arguments.keywords) values.push_back(value);
  return values;
}

bool is_data(const Val& value) { return as<Staged>(value) != nullptr || kinds_of(value) != Kind::Object; }

/// Whether one run-time function can serve both calls.
bool same_callee(const Arguments& a, const Arguments& b) {
  const auto same_name = [](const auto& x, const auto& y) { return x.first.equal(y.first); };
  const auto fit = [](const Val& x, const Val& y) {
    return same_constant(x.ptr(), y.ptr()) || (is_data(x) && is_data(y)) || as<Staged>(x) != nullptr ||
           as<Staged>(y) != nullptr;
  };
  return std::ranges::equal(a.keywords, b.keywords, same_name) &&
         std::ranges::equal(flatten(a), flatten(b), fit);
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
    nesting.repeats |= std::ranges::equal(flatten(frame->arguments), flatten(arguments), look_alike);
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

/// Exists for a call that is compiled as a run-time one.
uint64_t recursion_key(const Frame& frame) { return mix(frame.context, 11); }

void restart_if_endless(Context& cx, const Nesting& nesting) {
  if (!seems_endless(cx, nesting) || cx.knowledge.find_site(recursion_key(*nesting.outermost)) != nullptr)
    return;
  cx.knowledge.site(recursion_key(*nesting.outermost), {});
  throw Restart();
}

Val add_parameter(Context& cx, const ir::Function& function, const Abstract& type) {
  return make_staged(cx.module.arena.add_parameter(function.body, type.kinds), type);
}

/// The site's fields, named by position, are the arguments that differ between calls. Its element is the
/// result.
Inputs pass_arguments(Context& cx, const Recursion& recursion, const Arguments& arguments) {
  Site& site = *recursion.site;
  const Vals first = flatten(recursion.arguments);
  const Vals values = flatten(arguments);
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

Val make_closure_node(Context& cx, const std::string& name, const Val& callable, size_t count,
                      const Abstract& parameter) {
  const ir::Function callee = add_function(cx.module, name);
  build_function(cx, callee, [&] {
    Arguments arguments;
    for (size_t i = 0; i < count; ++i) arguments.positional.push_back(add_parameter(cx, callee, parameter));
    return stage(cx, call(cx, callable, arguments), Lowering::Result);
  });
  return emit(cx, ir::Op::Closure, {}, {Kind::Function}, ir::kAllocates, named("callee", callee.name));
}

/// Whether a cell that cannot move to the run time, and is older than `start`, has been written since.
bool changes_unnamed(Context& cx, const Mark& start) {
  return std::ranges::any_of(*cx.flow.touched, [&](const Cell* cell) {
    return cell->birth < start.time && cell->role == Cell::Role::Variable &&
           (!cell->name || cx.knowledge.find_site(cell->site) != nullptr);
  });
}

/// It may run after its variables have changed.
void share_variables(Context& cx, const Closure& function) {
  bool marked = false;
  for (const auto& [name, variable] : function.free) marked |= !variable->box && promote(cx, variable);
  if (marked) throw Restart();
}

/// `value`, with each tensor or number of the module's state in it loaded here and now. A container is left
/// to fail when it is loaded too late, since nothing would see a change to it.
ir::Value* load_now(Context& cx, ir::Value* value) {
  const ir::Node* node = value->node;
  if (node == nullptr || node->parent != nullptr) return value;
  if (node->op == ir::Op::Load && !value->type.may_be(ir::kMutable.without(Kind::Tensor)))
    return cx.module.arena.add_output(emit_node(cx, ir::Op::Load, {}, ir::kPure, node->attributes),
                                      value->type);
  Inputs inputs;
  for (ir::Value* input : node->inputs) inputs.push_back(load_now(cx, input));
  return inputs == node->inputs ? value : floating(cx, node->op, inputs, value->type, node->attributes);
}

}  // namespace

void build_function(Context& cx, const ir::Function& function, const Computation& body) {
  const Mark outside = cx.flow.mark();
  std::vector<Cell*> touched;
  std::vector<std::pair<Cell*, Val>> at_end;
  {
    const Scoped recording(cx.flow.touched, &touched);
    const Scoped handler(cx.handler, nullptr);
    const Scoped edge(cx.generator_edge, {});
    const Scoped start(cx.lifetimes.function_start, outside.time);
    const Scoped repeating(cx.repeating, cx.repeating + 1);
    cx.flow.continue_in(function.body);
    attempt([&] {
      Val result;
      {
        const RootScope scope(cx);
        result = body();
      }
      finalize_garbage(cx);
      at_end = cx.flow.writes_since(outside);
      emit_node(cx, ir::Op::Return, {as<Staged>(result)->value}, ir::kPure);
    });
  }
  cx.flow.undo(outside);
  cx.flow.continue_in(outside.region);
  // What it changes outside itself must be where every run of it can see.
  std::erase_if(touched, [&](const Cell* cell) {
    // A setting that it puts back is no change.
    const auto is_back = [&](const auto& write) {
      return write.first == cell && same_constant(write.second.ptr(), cell->value.ptr());
    };
    return cell->birth > outside.time || cell->role == Cell::Role::Fact ||
           (cell->birth == 1 && std::ranges::any_of(at_end, is_back));
  });
  if (touched.empty()) return;
  bool marked = false;
  for (Cell* cell : touched) marked |= promote(cx, cell);
  if (marked) throw Restart();
  refuse(cx, "a function that is called at run time advances a generator from outside it",
         "Put the generator's items in a list first");
}

ir::Function add_function(ir::Module& module, const std::string& name) {
  std::string base = name;
  std::erase_if(base, [](char letter) { return letter == '<' || letter == '>'; });
  const bool taken = module.find_function(base) != nullptr;
  return module.functions.emplace_back(ir::Function{
      taken ? base + "." + std::to_string(module.functions.size()) : base, module.arena.make_region()});
}

Val call_recursively(Context& cx, const Val& function, const Code& code, const Arguments& arguments) {
  for (size_t i = cx.recursions.size(); i-- > 0;) {
    const Recursion recursion = cx.recursions[i];
    if (recursion.sink == nullptr && recursion.function.is(function) &&
        same_callee(recursion.arguments, arguments)) {
      return emit_call(cx, recursion, pass_arguments(cx, recursion, arguments));
    }
  }
  if (Site* site = cx.knowledge.find_site(mix(site_key(cx, &code), 11))) {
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
  Site* site = cx.knowledge.find_site(recursion_key(frame));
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

Val make_elementwise_function(Context& cx, const Val& callable, size_t count) {
  const ir::Type kinds = kinds_of(callable);
  if (kinds.may_be(Kind::Function) && !needs_dispatch(callable)) return callable;
  return make_closure_node(cx, "element", callable, count, {ir::kNumber});
}

Val make_function_value(Context& cx, const Val& closure) {
  const Closure& function = *as<Closure>(closure);
  if (function.code->star || py::len(function.defaults) > 0) {
    refuse(cx, "a function with defaults or *arguments leaves the compiled code",
           "Give it plain positional parameters");
  }
  share_variables(cx, function);
  return make_closure_node(cx, function.code->name, closure, function.code->positional,
                           cx.knowledge.anything());
}

Val make_callback(Context& cx, const Val& closure, size_t count, bool shares_variables) {
  const Closure& function = *as<Closure>(closure);
  if (shares_variables) share_variables(cx, function);
  const Scoped later(cx.callbacks, cx.callbacks + 1);
  Val made = make_closure_node(cx, function.code->name, closure, count, cx.knowledge.anything());
  ir::Node* node = as<Staged>(made)->value->node;
  node->parent->nodes.pop_back();
  ir::walk(*cx.module.find_function(node->get("callee").text)->body, [&](ir::Node& inner) {
    for (ir::Value*& input : inner.inputs) input = load_now(cx, input);
  });
  cx.flow.append(node);
  return made;
}

}  // namespace rushlight::frontend
