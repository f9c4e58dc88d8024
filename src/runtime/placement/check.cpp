#include "runtime/placement/check.h"

#include <ATen/ThreadLocalState.h>

#include <algorithm>

#include "runtime/host.h"
#include "runtime/placement/dry_run.h"

namespace rushlight::runtime::placement {
namespace {

constexpr int kMostRuns = 256;

Host silent_host() {
  Host silent = host();
  silent.print = [](std::string_view, bool) {};
  silent.warn = [](std::string_view, std::string_view) {};
  return silent;
}

}  // namespace

std::vector<std::string> check(const Program& program, const ir::Method& method,
                               const Simulation& simulation) {
  const ir::Module& module = program.optimized();
  const ir::Function& entry = *module.find_function(module.find_method(method.name)->function);
  const Host silent = silent_host();
  const HostScope scope(silent);
  const Lifetimes lifetimes(module);
  Paths paths;
  std::optional<Clash> first;
  std::vector<std::string> gaps;
  const auto note_gap = [&](const std::string& gap) {
    if (std::ranges::find(gaps, gap) == gaps.end()) gaps.push_back(gap);
  };
  for (int runs = 0; paths.next(); ++runs) {
    if (runs == kMostRuns) {
      note_gap("it stopped after " + std::to_string(kMostRuns) + " paths");
      break;
    }
    // A path may end inside `no_grad` or `autocast`.
    const at::ThreadLocalStateGuard modes{at::ThreadLocalState()};
    const int64_t guesses = simulation.count_guesses();
    std::vector<Value> inputs = simulation.make_inputs();
    const std::span arguments = std::span(inputs).first(method.parameters.size());
    const std::span state = std::span(inputs).subspan(arguments.size());
    program.check(method, arguments, state);
    bool failed = false;
    try {
      dry_run({module, entry, arguments, state}, state, lifetimes, simulation, paths);
    } catch (const Clash& clash) {
      if (!first || clash.position < first->position) first = clash;
    } catch (const Error& error) {
      failed = true;
      const auto* raised = dynamic_cast<const PythonError*>(&error);
      const bool interrupted = raised != nullptr ? derives_from(&raised->type(), "KeyboardInterrupt")
                                                 : dynamic_cast<const Interrupted*>(&error) != nullptr;
      if (interrupted || simulation.count_guesses() == guesses) throw;
      if (raised == nullptr || !raised->from_raise())
        note_gap(std::string("a path ended at ") + error.what());
    }
    paths.finish(failed);
  }
  if (first) throw PythonError(first->exception);
  return gaps;
}

}  // namespace rushlight::runtime::placement
