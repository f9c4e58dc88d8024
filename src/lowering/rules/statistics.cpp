#include "lowering/rules/rule.h"

namespace rushlight::lowering {

Rules statistic_rules() { return {}; }

}  // namespace rushlight::lowering
