#include "lowering/rules/rule.h"

namespace rushlight::lowering {

Rules loss_rules() { return {}; }

}  // namespace rushlight::lowering
