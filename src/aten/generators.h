#pragma once

#include <ATen/core/Generator.h>

#include "values/value.h"

// `torch.Generator` at run time: an object that shares its state with the host's own generator.

namespace rushlight::runtime {

Value of_generator(at::Generator generator);
/// Null for any other value.
at::Generator* generator_in(const Value& value);

at::Generator new_generator(c10::Device device);
/// Whether it is the one that its device uses when an operator is given none.
bool is_default_generator(const at::Generator& generator);
/// One that draws the same numbers from now on. A default generator belongs to the process, and has no copy.
Value copy_of_generator(const Value& generator);
/// The bytes of `get_state`.
Value generator_state(const Value& generator);
void set_generator_state(const Value& generator, const Value& state);

}  // namespace rushlight::runtime
