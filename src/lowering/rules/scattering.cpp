#include "lowering/rules/rule.h"

namespace rushlight::lowering {

Rules scattering_rules() { return {}; }

}  // namespace rushlight::lowering
