#include "lowering/rules/rule.h"

namespace rushlight::lowering {

Rules arrangement_rules() { return {}; }

}  // namespace rushlight::lowering
