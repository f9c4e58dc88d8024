#pragma once

#include <span>
#include <string>

#include "interpreter/devices/mismatch.h"

namespace rushlight::runtime::placement {

/// A call in progress.
struct Invocation {
  const ir::Module& module;
  const ir::Function& entry;
  std::span<const Value> arguments;
  std::span<const Value> state;
};

/// Where a tensor came from, such as "attribute 'head.weight'". It is worked out from the IR, so that running
/// records nothing.
std::string describe_origin(const Invocation& invocation, const Placed& tensor);

/// An operation as Python spells it, such as "`linear`".
std::string describe_operation(const ir::Node& node);

}  // namespace rushlight::runtime::placement
