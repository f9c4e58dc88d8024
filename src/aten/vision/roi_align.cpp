#define AT_PER_OPERATOR_HEADERS
#include <ATen/Dispatch.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "aten/vision/operators.h"

namespace rushlight::runtime::vision {
namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Bounds the memory that one region's samples take, whatever its corners are.
constexpr double kMostSamples = 1 << 24;

struct Sampling {
  double scale = 1;
  int64_t ratio = 0;
  bool aligned = false;
};

/// A coordinate between two pixels, with the share of each.
template <class Real>
struct Tap {
  std::array<int64_t, 2> pixels{};
  std::array<Real, 2> shares{};
  bool inside = false;
};

template <class Real>
Tap<Real> tap_at(Real place, int64_t size) {
  if (!(place >= -1.0 && place <= static_cast<double>(size))) return {};
  if (place <= 0) place = 0;
  const int64_t low = std::min(static_cast<int64_t>(place), size - 1);
  const Real beyond = low == size - 1 ? Real(0) : Real(place - static_cast<int>(low));
  return {{low, std::min(low + 1, size - 1)}, {static_cast<Real>(1. - beyond), beyond}, true};
}

/// Where one region is sampled along one axis: `per_bin` taps for each bin.
template <class Real>
struct Axis {
  Axis(Real first, Real last, int64_t bins, int64_t size, const Sampling& how) {
    const Real shift = how.aligned ? 0.5 : 0.0;
    const auto scale = static_cast<Real>(how.scale);
    const Real start = first * scale - shift;
    Real length = (last * scale - shift) - start;
    if (!how.aligned) length = std::max(length, Real(1));
    const Real bin_length = length / static_cast<Real>(bins);
    const double wanted = how.ratio > 0 ? static_cast<double>(how.ratio) : std::ceil(double{bin_length});
    TORCH_CHECK(!(wanted * static_cast<double>(bins) > kMostSamples), "a region is too large to sample");
    per_bin = wanted > 0 ? static_cast<int>(wanted) : 0;
    for (int bin = 0; bin < bins; ++bin) {
      for (int step = 0; step < per_bin; ++step) {
        const Real within = static_cast<Real>(step + 0.5) * bin_length / static_cast<Real>(per_bin);
        taps.push_back(tap_at<Real>(start + bin * bin_length + within, size));
      }
    }
  }

  std::span<const Tap<Real>> of_bin(int64_t bin) const {
    return std::span(taps).subspan(bin * per_bin, per_bin);
  }

  int per_bin = 0;
  std::vector<Tap<Real>> taps;
};

/// Averages the samples of one bin, or with `kSpreads` does the transpose.
template <bool kSpreads, class Real>
void visit_bin(Real* plane, int64_t width, Real& bin, std::span<const Tap<Real>> rows,
               std::span<const Tap<Real>> columns) {
  const auto count = static_cast<Real>(std::max<size_t>(rows.size() * columns.size(), 1));
  for (const Tap<Real>& y : rows) {
    for (const Tap<Real>& x : columns) {
      if (!y.inside || !x.inside) {
        // As in torchvision, this lets a NaN in the first pixel through.
        if constexpr (!kSpreads) bin += Real(0) * plane[0];
        continue;
      }
      Real sample = 0;
      for (int corner = 0; corner < 4; ++corner) {
        Real& pixel = plane[y.pixels[corner / 2] * width + x.pixels[corner % 2]];
        const Real share = y.shares[corner / 2] * x.shares[corner % 2];
        if constexpr (kSpreads) {
          pixel += bin * share / count;
        } else {
          sample += share * pixel;
        }
      }
      if constexpr (!kSpreads) bin += sample;
    }
  }
  if constexpr (!kSpreads) bin /= count;
}

/// Adds to `pooled` from `images`, or with `kSpreads` the other way. All three are contiguous, on the CPU.
template <bool kSpreads, class Real>
void visit_regions(const Tensor& images, const Tensor& pooled, const Tensor& rois, const Sampling& how) {
  const int64_t channels = images.size(1);
  const int64_t height = images.size(2);
  const int64_t width = images.size(3);
  Real* bin = pooled.data_ptr<Real>();
  for (int64_t region = 0; region < rois.size(0); ++region) {
    const Real* roi = rois.const_data_ptr<Real>() + region * 5;
    TORCH_CHECK(roi[0] > -1.0 && roi[0] < static_cast<double>(images.size(0)),
                "a region names an image that is not in the batch");
    const Axis<Real> xs(roi[1], roi[3], pooled.size(3), width, how);
    const Axis<Real> ys(roi[2], roi[4], pooled.size(2), height, how);
    Real* plane = images.data_ptr<Real>() + static_cast<int64_t>(roi[0]) * channels * height * width;
    for (int64_t channel = 0; channel < channels; ++channel, plane += height * width) {
      for (int64_t row = 0; row < pooled.size(2); ++row) {
        for (int64_t column = 0; column < pooled.size(3); ++column)
          visit_bin<kSpreads>(plane, width, *bin++, ys.of_bin(row), xs.of_bin(column));
      }
    }
  }
}

/// Pooling or its transpose. Each is linear in `given`, and the derivative of the other.
template <bool kSpreads>
struct Resample : torch::autograd::Function<Resample<kSpreads>> {
  static Tensor forward(AutogradContext* context, const Tensor& given, const Tensor& rois,
                        const std::vector<int64_t>& sizes, double scale, int64_t ratio, bool aligned) {
    context->save_for_backward({rois});
    context->saved_data = {
        {"sizes", given.sizes().vec()}, {"scale", scale}, {"ratio", ratio}, {"aligned", aligned}};
    if (given.is_meta() || given.numel() == 0) return given.new_zeros(sizes);
    const Tensor source = given.cpu().contiguous();
    const Tensor result = source.new_zeros(sizes);
    if (result.numel() > 0) {
      AT_DISPATCH_FLOATING_TYPES_AND_HALF(given.scalar_type(), "roi_align", [&] {
        visit_regions<kSpreads, scalar_t>(kSpreads ? result : source, kSpreads ? source : result,
                                          rois.cpu().contiguous(), {scale, ratio, aligned});
      });
    }
    return result.to(given.device());
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    auto& kept = context->saved_data;
    variable_list results(6);
    results[0] = Resample<!kSpreads>::apply(gradients[0], context->get_saved_variables()[0],
                                            kept["sizes"].toIntVector(), kept["scale"].toDouble(),
                                            kept["ratio"].toInt(), kept["aligned"].toBool());
    return results;
  }
};

}  // namespace

Tensor roi_align(const Tensor& input, const Tensor& rois, double scale, int64_t height, int64_t width,
                 int64_t sampling_ratio, bool aligned) {
  TORCH_CHECK(input.dim() == 4, "input must have the shape [N, C, H, W]");
  TORCH_CHECK(rois.dim() == 2 && rois.size(1) == 5, "rois must have the shape [K, 5]");
  const Tensor images = autocast_to_float(input);
  const Tensor regions = autocast_to_float(rois);
  TORCH_CHECK(images.scalar_type() == regions.scalar_type(), "input should have the same type as rois");
  const std::vector<int64_t> sizes = {rois.size(0), input.size(1), height, width};
  return Resample<false>::apply(images, regions, sizes, scale, sampling_ratio, aligned)
      .to(input.scalar_type());
}

}  // namespace rushlight::runtime::vision
