#include "lowering/rules/rule.h"

namespace rushlight::lowering {

Rules training_rules() { return {}; }

}  // namespace rushlight::lowering
