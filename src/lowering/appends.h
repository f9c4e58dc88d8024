#pragma once

#include "lowering/outputs.h"

namespace rushlight::lowering {

/// Lets the caller of a finished region keep tensors with room to grow. Each new tensor that is an input with
/// more elements joined on becomes an Append, if `finds_appends`. That input, and any that has come with
/// room, gets strides that follow from a word of the call. Only memory changes: all that the program says of
/// strides is still eager's. A result that is rounded to float16 is kept in those.
void leave_room(Program& program, InputReader& reader, Outputs& outputs, bool finds_appends);

}  // namespace rushlight::lowering
