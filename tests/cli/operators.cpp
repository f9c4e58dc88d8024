// A library with one custom operator.

#include <ATen/core/Tensor.h>
#include <torch/library.h>

TORCH_LIBRARY(command_line, library) {
  library.def("twice(Tensor x) -> Tensor", [](const at::Tensor& x) { return x.add(x); });
}
