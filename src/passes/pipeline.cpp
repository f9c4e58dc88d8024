#include "passes/pipeline.h"

#include <stdexcept>

#include "ir/opaque.h"
#include "passes/batch_rows.h"
#include "passes/close_opaque_bodies.h"
#include "passes/fold_constants.h"
#include "passes/inline_calls.h"
#include "passes/loop_tail_calls.h"
#include "passes/remove_dead_code.h"
#include "passes/remove_unused_slots.h"
#include "passes/restore_convolutions.h"
#include "passes/share_subexpressions.h"
#include "passes/simplify_control.h"
#include "passes/stack_recursive_calls.h"
#include "passes/trace_path.h"

namespace rushlight::passes {
namespace {

/// Real programs settle in two or three rounds. The cap keeps the others linear.
constexpr int kMostRounds = 8;

template <auto kPass>
void run_once(ir::Module& module) {
  kPass(module);
}

void extract_first_opaque(ir::Module& module) {
  const ir::Node* first = nullptr;
  for (const ir::Function& function : module.functions) {
    ir::walk(*function.body, [&](const ir::Node& node) {
      if (first == nullptr && ir::is_opaque(node)) first = &node;
    });
  }
  if (first == nullptr) throw std::invalid_argument("there is no opaque node");
  module = std::move(*extract_opaque(module, *first).module);
}

void log_first_method(ir::Module& module) {
  if (module.methods.empty()) throw std::invalid_argument("there is no method");
  module = std::move(*log_path(module, module.methods.front().name));
}

constexpr NamedPass kPasses[] = {
    {"inline", "replace calls with their callees' bodies",
     [](ir::Module& module) { inline_calls(module, inlining_budget(module)); }},
    {"constants", "fold constants and decide branches", run_once<fold_constants>},
    {"control", "dissolve needless blocks and drop unreachable code", run_once<simplify_control>},
    {"cse", "share common subexpressions", run_once<share_subexpressions>},
    {"dce", "remove dead code", run_once<remove_dead_code>},
    {"rows", "take the turns of a loop over rows all at once", run_once<batch_rows>},
    {"tails", "make loops of the calls that a function ends by making to itself", run_once<loop_tail_calls>},
    {"stacks", "make loops over lists of frames of functions that call themselves",
     run_once<stack_recursive_calls>},
    {"convolutions", "make the packed convolutions of older frozen files plain", restore_convolutions},
    {"close", "make opaque bodies read their arguments, not captures or slots", close_opaque_bodies},
    {"slots", "drop unused slots, and number the rest anew", run_once<remove_unused_slots>},
    {"log-path", "make the first method record the nodes that it reaches", log_first_method},
    {"tidy", "constants, control, cse and dce, until nothing changes", tidy},
    {"optimize", "inline, then tidy", optimize},
    {"finish", "close, then tidy: what a file holds", finish_compiling},
    {"prepare", "convolutions, optimize, then rows: what the interpreter runs", prepare_to_run},
    {"unused", "dce, then slots", run_once<drop_unused>},
    {"extract", "keep only the first opaque node, and what it needs", extract_first_opaque},
};

}  // namespace

void tidy(ir::Module& module) {
  // Functions that were inlined everywhere go first, so that no pass works on them.
  remove_dead_code(module);
  for (int round = 0; round < kMostRounds; ++round) {
    // A decided branch becomes a block, and dissolving that brings its values into scope for sharing.
    bool changed = fold_constants(module);
    changed |= simplify_control(module);
    changed |= share_subexpressions(module);
    changed |= remove_dead_code(module);
    if (!changed) return;
  }
}

void optimize(ir::Module& module) {
  const size_t budget = inlining_budget(module);
  inline_calls(module, budget);
  tidy(module);
  // Tidying can show which closure an application calls.
  for (int round = 0; round < kMostRounds && inline_calls(module, budget); ++round) tidy(module);
}

void finish_compiling(ir::Module& module) {
  // Closing needs each body to have one caller, as the frontend leaves it, and leaves dead loads behind.
  close_opaque_bodies(module);
  // Calls stay, so that a file holds each function once and shows the program's own structure.
  tidy(module);
}

void prepare_to_run(ir::Module& module) {
  restore_convolutions(module);
  optimize(module);
  // A loop matches only once its body is in line and its tests are folded. This comes last, and is never
  // saved, since it keeps each loop beside its batches and calls built-ins that are no part of the format.
  batch_rows(module);
}

bool prepare_to_build(ir::Module& module, bool stacks_calls) {
  // A call is last only once the blocks around it have been dissolved.
  optimize(module);
  loop_tail_calls(module);
  const bool has_stacked = stacks_calls && stack_recursive_calls(module);
  prepare_to_run(module);
  return has_stacked;
}

std::vector<size_t> drop_unused(ir::Module& module) {
  // A load in dead code would keep its slot.
  remove_dead_code(module);
  return remove_unused_slots(module);
}

Isolated extract_opaque(const ir::Module& module, const ir::Node& node) {
  Isolated result = isolate_opaque(module, node);
  result.slots = drop_unused(*result.module);
  // The copy leaves the dropped nodes' memory behind.
  result.module = result.module->clone();
  return result;
}

std::unique_ptr<ir::Module> trace(const ir::Module& module, const std::string& method,
                                  std::span<const int64_t> path) {
  const std::unique_ptr<ir::Module> flat = follow_path(module, method, path);
  // Counters of unrolled loops fold, and the function that was followed dies, which frees its name.
  tidy(*flat);
  restore_entry_name(*flat, module, method);
  return flat->clone();
}

std::span<const NamedPass> named_passes() { return kPasses; }

}  // namespace rushlight::passes
