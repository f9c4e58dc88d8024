#include "lowering/rules/rule.h"

namespace rushlight::lowering {

Rules distance_rules() { return {}; }

}  // namespace rushlight::lowering
