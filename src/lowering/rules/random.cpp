#include "lowering/rules/rule.h"

namespace rushlight::lowering {

Rules random_rules() { return {}; }

}  // namespace rushlight::lowering
