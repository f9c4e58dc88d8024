#pragma once

#include <ATen/core/Tensor.h>

// Two operators of torchvision, for hosts that do not have it. They round as its CPU kernels do.

namespace rushlight::runtime::vision {

/// The indices of the boxes that no better one overlaps by more than the threshold, best first.
at::Tensor nms(const at::Tensor& boxes, const at::Tensor& scores, double threshold);

at::Tensor roi_align(const at::Tensor& input, const at::Tensor& rois, double scale, int64_t height,
                     int64_t width, int64_t sampling_ratio, bool aligned);

/// A tensor as both take it: under autocast, one of lower precision becomes float32.
at::Tensor autocast_to_float(const at::Tensor& tensor);

}  // namespace rushlight::runtime::vision
