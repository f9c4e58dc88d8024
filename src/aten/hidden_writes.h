#pragma once

#include <ATen/core/TensorBase.h>

// A write through `data`, or to a norm's running statistics, leaves a tensor's version as it is. On a GPU the
// host cannot look at the elements instead, so those writes that compiled code may make are counted.

namespace rushlight::runtime {

/// Does nothing on the CPU.
void note_hidden_write(const at::TensorBase& tensor);

/// Changes when one is noted for this tensor's storage, and now and then for another.
uint32_t hidden_write_count(const at::TensorBase& tensor);

}  // namespace rushlight::runtime
