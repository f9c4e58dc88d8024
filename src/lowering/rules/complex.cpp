#include "lowering/rules/rule.h"

namespace rushlight::lowering {

Rules complex_rules() { return {}; }

}  // namespace rushlight::lowering
