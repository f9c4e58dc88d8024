// A library of one operator, for the files that need one.

#include <ATen/core/Tensor.h>
#include <torch/library.h>

TORCH_LIBRARY(workshop, library) {
  library.def("load_balance(Tensor x, float by) -> Tensor",
              [](const at::Tensor& x, double by) { return x.sub(x.mean()).mul(by); });
}
