#include "lowering/rules/rule.h"

namespace rushlight::lowering {

Rules sorting_rules() { return {}; }

}  // namespace rushlight::lowering
