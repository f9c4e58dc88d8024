#include "lowering/rules/rule.h"

namespace rushlight::lowering {

Rules sampling_rules() { return {}; }

}  // namespace rushlight::lowering
