#include "lowering/rules/rule.h"

namespace rushlight::lowering {

Rules mask_rules() { return {}; }

}  // namespace rushlight::lowering
