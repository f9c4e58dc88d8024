#include "placement/check.h"

#include <ATen/ThreadLocalState.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "aten/levels.h"
#include "aten/thread_modes.h"
#include "placement/dry_run.h"
#include "values/host.h"

namespace rushlight::runtime::placement {
namespace {

constexpr int kMostRuns = 256;

Host silent_host() {
  Host silent = host();
  silent.print = [](std::string_view, bool) {};
  silent.warn = [](std::string_view, std::string_view) {};
  return silent;
}

bool is_interrupt(const Error& error) {
  const auto* raised = dynamic_cast<const PythonError*>(&error);
  return raised != nullptr ? derives_from(&raised->type(), "KeyboardInterrupt")
                           : dynamic_cast<const Interrupted*>(&error) != nullptr;
}

/// Whether the runs that ended at `node` left its result, or an operation that would have come next,
/// unexamined.
bool hides_work(const ir::Node& node, const Exploration& exploration) {
  bool hides = node.op == ir::Op::Refuse || node.op == ir::Op::Operator;
  ir::walk(*node.parent, [&](const ir::Node& other) {
    hides = hides || (exploration.lifetimes.position(other) > exploration.lifetimes.position(node) &&
                      !exploration.visited.contains(&other) && other.target == nullptr &&
                      std::ranges::any_of(other.inputs, [](const ir::Value* input) {
                        return input->type.may_be(Kind::Tensor);
                      }));
  });
  return hides;
}

}  // namespace

std::vector<std::string> check(const Program& program, const ir::Method& method,
                               const Simulation& simulation) {
  const ir::Module& module = program.optimized();
  const ir::Function& entry = *module.find_function(module.find_method(method.name)->function);
  const Host silent = silent_host();
  const HostScope scope(silent);
  Exploration exploration{simulation, Lifetimes(module)};
  std::optional<Clash> first;
  std::vector<std::pair<const ir::Node*, std::string>> failures;
  bool returned = false;
  int runs = 0;
  while (exploration.paths.next() && ++runs <= kMostRuns) {
    // A path may end inside `no_grad`, `autocast` or a transform.
    const at::ThreadLocalStateGuard modes{at::ThreadLocalState()};
    const std::shared_ptr<void> flags = keep_thread_modes();
    const auto unwind = c10::make_scope_exit([levels = level_count()] { unwind_levels(levels); });
    const int64_t guesses = simulation.count_guesses();
    std::vector<Value> inputs = simulation.make_inputs();
    const std::span arguments = std::span(inputs).first(method.parameters.size());
    const std::span state = std::span(inputs).subspan(arguments.size());
    program.check(method, arguments, state);
    bool failed = false;
    try {
      dry_run({module, entry, arguments, state}, state, exploration);
      returned = true;
    } catch (const Clash& clash) {
      if (!first || clash.position < first->position) first = clash;
    } catch (const Error& error) {
      if (is_interrupt(error) || simulation.count_guesses() == guesses) throw;
      failed = true;
      if (std::ranges::none_of(failures, [&](const auto& one) { return one.first == exploration.failed_at; }))
        failures.emplace_back(exploration.failed_at, error.what());
    }
    exploration.paths.finish(failed);
  }
  if (first) throw PythonError(first->exception);
  std::vector<std::string> gaps;
  if (runs > kMostRuns) gaps.push_back("it stopped after " + std::to_string(kMostRuns) + " paths");
  for (const auto& [node, message] : failures) {
    if (!returned || hides_work(*node, exploration)) gaps.push_back("a path ended at " + message);
  }
  return gaps;
}

}  // namespace rushlight::runtime::placement
