#pragma once

#include <ATen/core/function_schema.h>

#include "ir/module.h"

namespace rushlight::api {

/// A method in the terms of TorchScript's hosts, with `self` as its first argument.
c10::FunctionSchema schema_of(const ir::Module& module, const ir::Method& method, std::string name);

}  // namespace rushlight::api
