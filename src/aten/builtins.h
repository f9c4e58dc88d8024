#pragma once

#include "values/routine.h"

// The tables of built-ins that need libtorch.

namespace rushlight::runtime {

std::vector<Routine> array_builtins();
std::vector<Routine> torch_builtins();
std::vector<Routine> tape_builtins();
std::vector<Routine> callback_builtins();
std::vector<Routine> transform_builtins();
std::vector<Routine> row_builtins();

/// The built-in `autograd.records`.
Value autograd_records(const Args& in);

}  // namespace rushlight::runtime
