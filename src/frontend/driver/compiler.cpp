#include "frontend/driver/compiler.h"

#include <optional>

#include "frontend/constructs/calls.h"
#include "frontend/constructs/giving_back.h"
#include "frontend/constructs/python_language.h"
#include "frontend/constructs/staging.h"
#include "frontend/control/branches.h"
#include "frontend/control/emit.h"
#include "frontend/control/ir_functions.h"
#include "frontend/control/lifetimes.h"
#include "frontend/driver/finish.h"
#include "frontend/state/budget.h"
#include "frontend/state/examples.h"
#include "frontend/state/overrides.h"
#include "frontend/state/roots.h"
#include "frontend/state/settle.h"
#include "frontend/state/world.h"
#include "frontend/values/keys.h"
#include "frontend/values/kinds.h"
#include "ir/verifier.h"
#include "passes/pipeline.h"

namespace rushlight::frontend {
namespace {

constexpr int kMostImportingPasses = 3;

/// Nearly all that a pass makes lasts to its end, so Python's collector would only walk it again and again.
class CollectorPause {
 public:
  CollectorPause() = default;
  CollectorPause(const CollectorPause&) = delete;
  CollectorPause& operator=(const CollectorPause&) = delete;
  ~CollectorPause() {
    if (was_running_) PyGC_Enable();
  }

 private:
  bool was_running_ = PyGC_Disable() != 0;
};

Abstract type_of_parameter(Context& cx, const py::handle& parameter) {
  Abstract type = cx.knowledge.from_outside(ir::Type::parse(text_of(parameter.attr("type"))).value());
  for (const py::handle example : parameter.attr("examples"))
    type.include(type_of_example(cx, borrow(example.ptr())));
  return type;
}

/// Returns whether a path returns.
bool evaluate_entry_point(Context& cx, const py::handle& entry) {
  const ir::Function function = add_function(cx.module, text_of(entry.attr("name")));
  ir::Method method{.name = text_of(entry.attr("name")), .function = function.name};
  const Mark start = (cx.flow.continue_in(function.body), cx.flow.mark());
  cx.frame = &cx.frames.emplace_back(Frame{.context = key_of(Topic::EntryPoint, cx.module.methods.size())});

  Arguments arguments;
  for (const py::handle parameter : entry.attr("parameters")) {
    const Abstract type = type_of_parameter(cx, parameter);
    ir::Value* value = cx.module.arena.add_parameter(function.body, type.kinds);
    value->name = text_of(parameter.attr("name"));
    const py::tuple fallback = parameter.attr("default");
    method.parameters.push_back(
        {.name = value->name,
         .passing = static_cast<ir::Parameter::Passing>(parameter.attr("passing").cast<int>()),
         .type = type.kinds,
         .default_value = fallback.empty() ? std::nullopt : literal_of(fallback[0])});
    const Val staged = settle(cx, make_staged(value, type));
    if (method.parameters.back().passing == ir::Parameter::Passing::Keyword) {
      arguments.keywords.emplace_back(intern(value->name), staged);
    } else {
      arguments.positional.push_back(staged);
    }
  }
  cx.module.methods.push_back(std::move(method));

  bool returns = false;
  attempt([&] {
    const RootScope scope(cx);
    const Val callee = entry.attr("callee");
    note_reached(cx, callee, describe(callee));
    const Val attribute = entry.attr("attribute");
    Val result;
    {
      const RootScope inside(cx);
      result = attribute.is_none() ? call(cx, callee, arguments)
                                   : call_method(cx, callee, intern(text_of(attribute)), arguments);
    }
    hold(cx, result);
    finalize_garbage(cx);
    require_no_overrides(cx);
    require_given_back(cx);
    emit_node(cx, ir::Op::Return, {lower(cx, result, Lowering::Result)}, ir::kPure);
    returns = true;
  });
  cx.flow.undo(start);
  return returns;
}

std::vector<RefusedPath> refused_paths(const Compilation& compiled) {
  std::vector<RefusedPath> paths;
  for (const ir::Function& function : compiled.module->functions) {
    ir::walk(*function.body, [&](const ir::Node& node) {
      if (node.op != ir::Op::Refuse) return;
      const std::string& reason = node.get("reason").text;
      paths.push_back({node.location ? reason + "\n" + ir::format_traceback(*node.location) : reason,
                       (node.location && node.location->library) || compiled.unused.contains(node.location)});
    });
  }
  return paths;
}

/// Empty when the pass has learned something that calls for another.
std::optional<Compilation> run_pass(Knowledge& knowledge, Budget& budget, const Val& root,
                                    const py::list& entry_points, const Val& opaque) {
  knowledge.begin_pass();
  budget.begin_pass();
  Compilation result;
  result.module = std::make_unique<ir::Module>();
  Lifetimes lifetimes;
  Context cx(python_language(), knowledge, budget, lifetimes, *result.module);
  cx.opaque = opaque;
  note_reached(cx, root, "");
  try {
    for (const py::handle entry : entry_points) {
      if (!evaluate_entry_point(cx, entry)) result.stuck.push_back(text_of(entry.attr("name")));
    }
  } catch (const Restart&) {
    return std::nullopt;
  }
  if (knowledge.stale()) return std::nullopt;
  result.guards = cx.world.guards;
  result.sources = cx.world.sources;
  result.classes = cx.classes;
  result.unused = std::move(cx.unused);
  result.doubtful = cx.doubtful;
  result.passes = knowledge.pass() + 1;
  result.steps = budget.earlier_steps + budget.steps;
  result.folded = cx.world.folded;
  result.assumptions.assign(cx.world.assumptions.begin(), cx.world.assumptions.end());
  return result;
}

}  // namespace

Compilation compile(const Val& root, const py::list& entry_points, const Val& opaque, int nesting,
                    double patience) {
  const CollectorPause pause;
  Knowledge knowledge;
  Budget budget{.nesting = nesting, .patience = patience};
  std::optional<Compilation> result;
  for (int imports = 0; !result;) {
    result = run_pass(knowledge, budget, root, entry_points, opaque);
    // An import on the way may have changed what the pass had already read.
    if (result && !result->guards->hold() && ++imports < kMostImportingPasses) result.reset();
  }
  finish(*result->module);
  ir::verify(*result->module);
  passes::finish_compiling(*result->module);
  result->refused = refused_paths(*result);
  return std::move(*result);
}

}  // namespace rushlight::frontend
