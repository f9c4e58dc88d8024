#pragma once

#include "loops/program.h"

namespace rushlight::loops {

/// Makes steps into subroutines, one for all those that differ only in their addresses and in the scalars
/// that they are given. The equal layers of a network so compile once, without being recognised as layers.
///
/// Steps must be as `write` first makes them, with no Argument inside.
///
/// A step that occurs once stays where it is, as does one on tensors small enough for registers. In a very
/// long kernel they all go, since a code generator's time grows faster than a function's length.
void share_steps(Program& program);

}  // namespace rushlight::loops
