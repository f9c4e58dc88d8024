#include "jit/gpu/products.h"

#define AT_PER_OPERATOR_HEADERS
#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/bmm.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/mm.h>

#include <algorithm>
#include <optional>

namespace rushlight::runtime::jit::gpu {
namespace {

using at::Tensor;
using codegen::gpu::Product;
using primitives::Element;
using primitives::Word;

/// The operands are numbered 0 and 1 for the factors, and this.
constexpr int kResult = 2;
/// So many calls on parts of a batch cost no more than the copies that would make it one.
constexpr Word kMostParts = 4;
constexpr size_t kMostWindows = 3;

struct Axis {
  Word extent = 1;
  std::array<Word, 3> strides{};
};
/// The outermost first.
using Axes = c10::SmallVector<Axis, 4>;

Axes operator+(Axes first, const Axes& second) {
  first.append(second);
  return first;
}

Word count_of(const Axes& axes) {
  Word count = 1;
  for (const Axis& axis : axes) count *= axis.extent;
  return count;
}

/// In the order of this operand's memory, and with neighbours that are one axis of all three made one.
Axes merged(Axes axes, int operand) {
  std::ranges::sort(axes, {}, [&](const Axis& axis) { return std::abs(axis.strides[operand]); });
  Axes fewer;
  for (const Axis& axis : axes) {
    const auto continues = [&](Word inner, Word outer) { return inner * fewer[0].extent == outer; };
    if (!fewer.empty() && std::ranges::equal(fewer[0].strides, axis.strides, continues)) {
      fewer[0].extent *= axis.extent;
    } else {
      fewer.insert(fewer.begin(), axis);
    }
  }
  return fewer;
}

/// The axes of a product, by the operands that vary along them.
struct Roles {
  explicit Roles(const Axes& axes) {
    for (const Axis& axis : axes) {
      if (axis.extent == 1) continue;
      (axis.strides[kResult] == 0 ? summed
       : axis.strides[1] == 0     ? own[0]
       : axis.strides[0] == 0     ? own[1]
                                  : shared)
          .push_back(axis);
    }
    for (Axes* kept : {&shared, &own[0], &own[1]}) *kept = merged(*kept, kResult);
    summed = merged(summed, 0);
  }

  Axes shared;
  /// Those of the result and one factor.
  std::array<Axes, 2> own;
  Axes summed;
};

c10::ScalarType dtype_of(Element element) {
  TORCH_INTERNAL_ASSERT(is_float(element));
  return element == Element::Float64   ? c10::kDouble
         : element == Element::Float32 ? c10::kFloat
         : element == Element::Float16 ? c10::kHalf
                                       : c10::kBFloat16;
}

class Operands {
 public:
  Operands(const Product& product, c10::Device device)
      : addresses_{product.factors[0], product.factors[1], product.result},
        dtypes_{dtype_of(product.element), dtype_of(product.element),
                dtype_of(working_type(product.element))},
        device_(device) {}

  /// With that index of the axis as its first.
  Operands at(const Axis& axis, Word index) const {
    Operands moved = *this;
    for (int i = 0; i <= kResult; ++i) moved.addresses_[i] += index * axis.strides[i] * bytes_in(i);
    return moved;
  }

  /// Torch has no negative strides, so for those it is a copy.
  Tensor view(int operand, const Axes& axes) const {
    c10::DimVector sizes;
    c10::DimVector strides;
    c10::DimVector reversed;
    Word first = 0;
    Word reach = 1;
    for (const Axis& axis : axes) {
      const Word stride = axis.strides[operand];
      if (stride < 0) reversed.push_back(std::ssize(sizes));
      first += std::min<Word>(stride, 0) * (axis.extent - 1);
      reach += std::abs(stride) * (axis.extent - 1);
      sizes.push_back(axis.extent);
      strides.push_back(std::abs(stride));
    }
    void* data = std::bit_cast<void*>(addresses_[operand] + first * bytes_in(operand));
    const Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
        c10::Storage({}, reach * bytes_in(operand), c10::DataPtr(data, device_)),
        c10::DispatchKeySet(c10::computeDispatchKey(dtypes_[operand], c10::kStrided, device_)),
        c10::scalarTypeToTypeMeta(dtypes_[operand]));
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides);
    return reversed.empty() ? tensor : tensor.flip(reversed);
  }

  /// A matrix, or a batch of them if there is one. It is a copy unless each of its dimensions is one axis.
  Tensor matrices(int operand, const Axes& batch, const Axes& rows, const Axes& columns) const {
    if (batch.size() > 1 || rows.size() > 1 || columns.size() > 1) {
      const std::array sizes = {count_of(batch), count_of(rows), count_of(columns)};
      return view(operand, batch + rows + columns)
          .reshape(c10::IntArrayRef(sizes).slice(batch.empty() ? 1 : 0));
    }
    Axes both = (rows.empty() ? Axes(1) : rows) + (columns.empty() ? Axes(1) : columns);
    // A dimension of size 1 gets a stride that BLAS accepts.
    for (int d : {0, 1}) {
      const Axis& other = both[1 - d];
      if (both[d].extent == 1) both[d].strides[operand] = other.strides[operand] == 1 ? other.extent : 1;
    }
    return view(operand, batch + both);
  }

  c10::ScalarType result_dtype() const { return dtypes_[kResult]; }

 private:
  Word bytes_in(int operand) const { return static_cast<Word>(c10::elementSize(dtypes_[operand])); }

  std::array<Word, 3> addresses_;
  std::array<c10::ScalarType, 3> dtypes_;
  c10::Device device_;
};

void multiply_into(Tensor& result, const Tensor& left, const Tensor& right) {
  // Eager takes a matrix by a vector in full precision, whatever TF32's flag says.
  std::optional<at::NoTF32Guard> precise;
  if (result.size(-1) == 1 || result.size(-2) == 1) precise.emplace();
  if (result.scalar_type() == left.scalar_type()) {
    result.dim() == 2 ? at::mm_out(result, left, right) : at::bmm_out(result, left, right);
  } else {
    result.dim() == 2 ? at::mm_out(result, left, right, result.scalar_type())
                      : at::bmm_out(result, left, right, result.scalar_type());
  }
}

void multiply_matrices(const Operands& operands, Roles roles) {
  Axes& batch = roles.shared;
  auto& [rows, columns] = roles.own;
  // A batch may repeat one matrix, which needs no copy.
  for (Axes& own : roles.own) {
    if (!batch.empty() || own.size() != 2 || own[0].extent > own[1].extent) continue;
    batch.push_back(own[0]);
    own.erase(own.begin());
  }
  const bool are_matrices = rows.size() <= 1 && columns.size() <= 1;
  if (are_matrices && batch.size() == 2 && roles.summed.size() <= 1) {
    auto* shorter = std::ranges::min_element(batch, {}, &Axis::extent);
    if (const Axis parts = *shorter; parts.extent <= kMostParts) {
      batch.erase(shorter);
      for (Word part = 0; part < parts.extent; ++part) multiply_matrices(operands.at(parts, part), roles);
      return;
    }
  }
  const Tensor left = operands.matrices(0, batch, rows, roles.summed);
  const Tensor right = operands.matrices(1, batch, roles.summed, columns);
  if (are_matrices && batch.size() <= 1) {
    Tensor result = operands.matrices(kResult, batch, rows, columns);
    return multiply_into(result, left, right);
  }
  c10::DimVector sizes(left.sizes());
  sizes.back() = right.size(-1);
  Tensor dense = left.new_empty(sizes, operands.result_dtype());
  multiply_into(dense, left, right);
  const Tensor result = operands.view(kResult, batch + rows + columns);
  result.copy_(dense.view(result.sizes()));
}

/// False, with nothing done, if the windows are not a convolution's.
bool convolve(Operands operands, Axes axes, const std::vector<Product::Window>& windows) {
  if (windows.empty() || windows.size() > kMostWindows) return false;
  const int input = static_cast<int>(windows[0].factor);
  const int weight = 1 - input;
  Axes places;
  Axes taps;
  Axes lines;
  c10::DimVector strides;
  c10::DimVector dilations;
  for (const Product::Window& window : windows) {
    const Axis place = std::exchange(axes[window.place], {});
    Axis tap = std::exchange(axes[window.tap], {});
    if (window.factor != input || window.stride <= 0 || window.dilation == 0 || place.extent == 1 ||
        tap.extent == 1 || place.strides[weight] != 0)
      return false;
    if (window.dilation < 0) {
      operands = operands.at(tap, tap.extent - 1);
      for (Word& stride : tap.strides) stride = -stride;
    }
    places.push_back(place);
    taps.push_back(tap);
    strides.push_back(window.stride);
    dilations.push_back(std::abs(window.dilation));
    lines.push_back({window.stride * (place.extent - 1) + dilations.back() * (tap.extent - 1) + 1});
    lines.back().strides[input] = place.strides[input] / window.stride;
  }
  const Roles roles(axes);
  // No convolution sums 16-bit factors into float32. TF32, which cuDNN takes by default, holds them exactly.
  const auto shaped = [&](int operand, const Axes& first, const Axes& second, const Axes& rest) {
    c10::DimVector sizes = {count_of(first), count_of(second)};
    for (const Axis& axis : rest) sizes.push_back(axis.extent);
    return operands.view(operand, first + second + rest).to(operands.result_dtype()).reshape(sizes);
  };
  const Axes outputs = roles.shared + roles.own[weight];
  const c10::DimVector none(windows.size(), 0);
  const Tensor made = at::convolution(shaped(input, roles.own[input], roles.shared + roles.summed, lines),
                                      shaped(weight, outputs, roles.summed, taps), std::nullopt, strides,
                                      none, dilations, /*transposed=*/false, none, count_of(roles.shared));
  const Tensor result = operands.view(kResult, roles.own[input] + outputs + places);
  result.copy_(made.view(result.sizes()));
  return true;
}

}  // namespace

void multiply(Product product, c10::Device device) {
  const c10::impl::ExcludeDispatchKeyGuard plain(c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                                 c10::autocast_dispatch_keyset);
  const Operands operands(product, device);
  Axes axes;
  for (const auto& [extent, of_factors, of_result] : product.dimensions)
    axes.push_back({extent, {of_factors[0], of_factors[1], of_result}});
  if (count_of(axes) == 0) {
    const Roles roles(axes);
    const Axes kept = roles.shared + roles.own[0] + roles.own[1];
    if (count_of(kept) > 0) operands.view(kResult, kept).zero_();
    return;
  }
  // With one place or one tap, a window is an axis like any other.
  std::erase_if(product.windows, [&](const Product::Window& window) {
    return axes[window.place].extent == 1 || axes[window.tap].extent == 1;
  });
  if (!convolve(operands, axes, product.windows)) multiply_matrices(operands, Roles(axes));
}

std::array<int, 11> product_settings() {
  at::Context& flags = at::globalContext();
  const auto as_ints = [](auto... settings) { return std::array{static_cast<int>(settings)...}; };
  return as_ints(flags.float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL),
                 flags.float32Precision(at::Float32Backend::CUDA, at::Float32Op::CONV),
                 at::NoTF32Guard::should_disable_tf32(), flags.allowFP16ReductionCuBLAS(),
                 flags.allowBF16ReductionCuBLAS(), flags.allowFP16AccumulationCuBLAS(),
                 flags.blasPreferredBackend(), flags.userEnabledCuDNN(), flags.benchmarkCuDNN(),
                 flags.deterministicCuDNN(), flags.deterministicAlgorithms());
}

}  // namespace rushlight::runtime::jit::gpu
