#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/module.h"
#include "passes/isolate_opaque.h"

// Every order in which passes run on the IR. Each takes a verified module and leaves one. The steps of
// freezing are not here, since they compute with tensors: see freezing/freeze.cpp.

namespace rushlight::passes {

// These renumber no slot and change no method.

/// Simplifies each function and leaves the calls between them.
void tidy(ir::Module& module);

/// Inlines what is not recursive, then tidies.
void optimize(ir::Module& module);

/// From what the frontend emits to what a file holds.
void finish_compiling(ir::Module& module);

/// From what a file holds to what the interpreter runs.
void prepare_to_run(ir::Module& module);

/// The same for a standalone library, which has no stack of calls. It writes each call out, unless it
/// `stacks_calls`, and says whether that is so for any.
bool prepare_to_build(ir::Module& module, bool stacks_calls);

// These do.

/// Drops the functions and slots that no method needs. Gives the old number of each slot that is left.
std::vector<size_t> drop_unused(ir::Module& module);

/// A program of one opaque node of `module`, with only the functions and slots that it needs.
Isolated extract_opaque(const ir::Module& module, const ir::Node& node);

/// A copy in which `method` is straight code along a path that `log_path` recorded.
std::unique_ptr<ir::Module> trace(const ir::Module& module, const std::string& method,
                                  std::span<const int64_t> path);

struct NamedPass {
  std::string_view name;
  std::string_view summary;
  void (*run)(ir::Module&);
};

/// What rushlight-opt offers. `trace` is not among them, since its path comes of a run.
std::span<const NamedPass> named_passes();

}  // namespace rushlight::passes
