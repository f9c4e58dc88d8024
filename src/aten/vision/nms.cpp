#define AT_PER_OPERATOR_HEADERS
#include <ATen/Dispatch.h>

#include <algorithm>
#include <array>
#include <span>

#include "aten/vision/operators.h"

namespace rushlight::runtime::vision {
namespace {

/// Left, top, right and bottom.
template <class Real>
using Box = std::array<Real, 4>;

template <class Real>
Real intersection_over_union(const Box<Real>& a, const Box<Real>& b) {
  const auto area = [](const Box<Real>& box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const auto shared = [&](int axis) {
    return std::max(Real(0), std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]));
  };
  const Real intersection = shared(0) * shared(1);
  return intersection / (area(a) + area(b) - intersection);
}

/// Moves the indices to keep to the front of `order`, and gives their count.
template <class Real>
int64_t suppress(const Real* corners, std::span<int64_t> order, double threshold) {
  std::vector<Box<Real>> kept;
  for (const int64_t index : order) {
    Box<Real> box{};
    std::copy_n(corners + index * 4, 4, box.begin());
    const auto covers = [&](const Box<Real>& better) {
      return intersection_over_union(better, box) > threshold;
    };
    if (std::ranges::any_of(kept, covers)) continue;
    order[kept.size()] = index;
    kept.push_back(box);
  }
  return std::ssize(kept);
}

}  // namespace

at::Tensor nms(const at::Tensor& boxes, const at::Tensor& scores, double threshold) {
  TORCH_CHECK(boxes.dim() == 2 && boxes.size(1) == 4, "boxes should have the shape [N, 4], got ",
              boxes.sizes());
  TORCH_CHECK(scores.dim() == 1 && scores.size(0) == boxes.size(0),
              "scores should have one element for each box, got ", scores.sizes());
  const at::Tensor corners = autocast_to_float(boxes.detach()).cpu().contiguous();
  const at::Tensor merits = autocast_to_float(scores.detach()).cpu();
  TORCH_CHECK(corners.scalar_type() == merits.scalar_type(), "dets should have the same type as scores");
  const at::Tensor order = merits.argsort(/*stable=*/true, /*dim=*/0, /*descending=*/true).contiguous();
  const int64_t count = AT_DISPATCH_FLOATING_TYPES(corners.scalar_type(), "nms", [&] {
    return suppress(corners.const_data_ptr<scalar_t>(),
                    {order.data_ptr<int64_t>(), static_cast<size_t>(order.numel())}, threshold);
  });
  return order.narrow(0, 0, count).to(boxes.device());
}

}  // namespace rushlight::runtime::vision
