// The operators that older frozen files hold. They are defined so that those files load, and
// passes/restore_convolutions.h takes them out before a program runs. docs/format.md specifies them.

#include <ATen/ops/conv2d.h>
#include <torch/library.h>

namespace rushlight::freezing {

using at::IntArrayRef;
using at::Tensor;

TORCH_LIBRARY_FRAGMENT(rushlight, library) {
  library.def(
      "conv2d(Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] dilation, int "
      "groups, bool any_layout) -> Tensor",
      [](const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias, IntArrayRef stride,
         IntArrayRef padding, IntArrayRef dilation, int64_t groups,
         bool /*any_layout*/) { return at::conv2d(input, weight, bias, stride, padding, dilation, groups); });
  library.def("may_relayout(Tensor input) -> bool", [](const Tensor& /*input*/) { return false; });
  library.def("restore_layout(Tensor(a) self, bool any_layout) -> Tensor(a)",
              [](const Tensor& self, bool /*any_layout*/) { return self; });
}

}  // namespace rushlight::freezing
