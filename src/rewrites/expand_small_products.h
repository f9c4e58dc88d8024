#pragma once

#include "primitives/program.h"

namespace rushlight::primitives {

/// Spells each small contraction as a sum of products, which a GPU keeps in registers and fuses with the work
/// on its rows. Those that are left are worth a call of libtorch's.
void expand_small_products(Program& program);

}  // namespace rushlight::primitives
