#pragma once

#include "lowering/signature.h"
#include "lowering/tracing/tracer.h"

namespace rushlight::lowering {

/// Calls a function that a whole method is given. The Call's operands are each number as 64 bits, and each
/// tensor's elements followed by those of its sizes that the prototype leaves open.
Operand call_host(Tracer& tracer, const ValueForm& callable, std::span<const Operand> arguments);

}  // namespace rushlight::lowering
