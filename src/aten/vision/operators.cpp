#include "aten/vision/operators.h"

#include <torch/library.h>

#include "aten/autocast.h"

namespace rushlight::runtime::vision {
namespace {

void refuse_quantized(const c10::OperatorHandle& /*handle*/, c10::Stack* /*stack*/) {
  TORCH_CHECK(false, "nms and roi_align of quantized tensors need torchvision. Import or load it first");
}

}  // namespace

at::Tensor autocast_to_float(const at::Tensor& tensor) {
  const bool casts = !tensor.is_meta() && tensor.is_floating_point() && tensor.scalar_type() != at::kDouble &&
                     at::autocast::is_autocast_enabled(tensor.device().type());
  return casts ? tensor.to(at::kFloat) : tensor;
}

// Not under torchvision's own names, which it may yet come to define. See `stand_in_for`.
TORCH_LIBRARY(rushlight_torchvision, library) {
  library.def("nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor", nms);
  library.def(
      "roi_align(Tensor input, Tensor rois, float spatial_scale, int pooled_height, int pooled_width, "
      "int sampling_ratio, bool aligned) -> Tensor",
      roi_align);
  // torchvision's Python calls these for quantized tensors, so every program that has the others names them.
  const auto missing = [] { return torch::CppFunction::makeFromBoxedFunction<refuse_quantized>(); };
  library.def("qnms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor", missing());
  library.def(
      "qroi_align(Tensor input, Tensor rois, float input_scale, int input_zero_point, float rois_scale, "
      "int rois_zero_point, float spatial_scale, int pooled_height, int pooled_width, int sampling_ratio, "
      "bool aligned) -> Tensor",
      missing());
}

}  // namespace rushlight::runtime::vision
