#include "lowering/rules/rule.h"

namespace rushlight::lowering {

Rules taper_rules() { return {}; }

}  // namespace rushlight::lowering
