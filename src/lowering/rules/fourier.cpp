#include "lowering/rules/rule.h"

namespace rushlight::lowering {

Rules fourier_rules() { return {}; }

}  // namespace rushlight::lowering
