#pragma once

#include <stdexcept>

#include "aot/planning/pieces.h"
#include "ir/module.h"

// From a module, its state and the signatures of some methods to the Plan of a library.
//
//   phases.h     The forms that the state takes from call to call. Each method is planned for each.
//   search.h     The lowerings that cover one method's calls in one phase.
//   calls.h      What a lowering is told of a call.
//   handover.h   How it hands its results and the new state back.

namespace rushlight::aot {

struct Model {
  /// Inlined, with its constants folded.
  const ir::Module* module = nullptr;
  lowering::Modes modes;
  /// The constant slots, and the others as they are now. All their tensors are among the weights, and those
  /// of the state are row-major.
  Pieces constants;
  Pieces state;
  std::vector<Weight> weights;
};

struct Wanted {
  std::string method;
  /// As lowering/written_signature.h spells them. Parameters with defaults may be left off the end.
  std::vector<std::string> inputs;
};

/// What cannot be built. The message has the operator, the reason and the user's lines.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Throws Refusal, or std::invalid_argument for a method or inputs that the module does not take.
Plan plan_library(const Model& model, std::span<const Wanted> wanted, std::optional<int64_t> capacity);

}  // namespace rushlight::aot
