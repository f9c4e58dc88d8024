#pragma once

#include <mutex>

#include "archive/model.h"
#include "rushlight/rushlight.h"

namespace rushlight {

/// What all the handles on one model have in common.
struct Module::Shared {
  explicit Shared(archive::Model loaded);

  archive::Model model;
  /// One for each method.
  std::vector<c10::FunctionSchema> schemas;
  bool takes_turns;
  /// Recursive, since a host's function may call the module that called it.
  std::recursive_mutex turn;
};

struct ModuleAccess {
  static Module wrap(archive::Model model) { return {std::make_shared<Module::Shared>(std::move(model)), 0}; }
  static const archive::Model& model(const Module& module) { return module.shared().model; }
};

}  // namespace rushlight
