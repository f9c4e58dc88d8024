#include "lowering/rules/rule.h"

namespace rushlight::lowering {

Rules factorization_rules() { return {}; }

}  // namespace rushlight::lowering
