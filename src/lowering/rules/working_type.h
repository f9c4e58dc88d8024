#pragma once

#include "lowering/rules/rule.h"

// Operators that take floats of 16 bits, work them out in float32, and round once at the end, as eager does.

namespace rushlight::lowering {

/// The same rule, which is then given float32 for 16 bits. All floats of a call must have one dtype, but that
/// the parameter `may_be_wide` may be float32 anyway. It must give new tensors, and write to none.
Rule in_working_type(Rule rule, std::string_view may_be_wide = {});
Rules in_working_type(Rules rules);

}  // namespace rushlight::lowering
