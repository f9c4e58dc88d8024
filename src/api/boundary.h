#pragma once

#include "rushlight/callable.h"
#include "values/args.h"

// Where calls, and their errors, pass between a host and a program.

namespace rushlight::api {

/// Call while handling an exception from the run time. Throws it again as rushlight/errors.h has it.
[[noreturn]] void throw_to_host();

/// Runs a host's function for a program, which may catch what it throws.
runtime::Value call_host(const Callable& function, const runtime::Args& arguments);

}  // namespace rushlight::api
