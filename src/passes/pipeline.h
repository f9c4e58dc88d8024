#pragma once

#include <span>
#include <string_view>

#include "ir/module.h"

// Every pass takes a verified module and leaves one. None of these renumbers slots or changes a method.

namespace rushlight::passes {

/// Simplifies each function and leaves the calls between them.
void tidy(ir::Module& module);

/// Inlines what is not recursive, then tidies.
void optimize(ir::Module& module);

struct NamedPass {
  std::string_view name;
  std::string_view summary;
  void (*run)(ir::Module&);
};

/// The passes and pipelines that rushlight-opt offers.
std::span<const NamedPass> named_passes();

}  // namespace rushlight::passes
