#pragma once

#include "frontend/state/language.h"

namespace rushlight::frontend {

const Language& python_language();

}  // namespace rushlight::frontend
