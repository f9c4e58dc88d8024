// The operators that pack_convolutions.cpp puts in frozen programs. docs/format.md specifies them.

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/conv2d.h>

#include <c10/core/GradMode.h>
#include <c10/util/strides.h>
#include <torch/library.h>

#include <mutex>

namespace rushlight::freezing {
namespace {

using at::IntArrayRef;
using at::Tensor;

template <class... Arguments>
Tensor call(const c10::OperatorHandle& handle, const Arguments&... arguments) {
  torch::jit::Stack stack = {c10::IValue(arguments)...};
  handle.callBoxed(stack);
  return std::move(stack[0]).toTensor();
}

struct OneDnn {
  std::optional<c10::OperatorHandle> reorder =
      c10::Dispatcher::singleton().findOp({"mkldnn::_reorder_convolution_weight", ""});
  std::optional<c10::OperatorHandle> convolve =
      c10::Dispatcher::singleton().findOp({"mkldnn::_convolution_pointwise", ""});
};

const OneDnn& one_dnn() {
  static const OneDnn kOperators;
  return kOperators;
}

/// A float32 tensor in memory, with no derivative, transform or subclass to serve.
bool is_ordinary(const Tensor& tensor) {
  constexpr c10::DispatchKeySet kOrdinary({c10::DispatchKey::CPU, c10::DispatchKey::AutogradCPU,
                                           c10::DispatchKey::AutocastCPU, c10::DispatchKey::ADInplaceOrView});
  return tensor.scalar_type() == at::kFloat && kOrdinary.isSupersetOf(tensor.key_set()) &&
         tensor.numel() > 0 && !(tensor.requires_grad() && c10::GradMode::is_enabled()) &&
         !tensor._fw_grad(0).defined();
}

bool suits_one_dnn(const Tensor& input) {
  return is_ordinary(input) && input.dim() == 4 && at::globalContext().userEnabledMkldnn() &&
         c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutocastCPU);
}

bool is_channels_last(const Tensor& tensor) {
  return tensor.suggest_memory_format() == at::MemoryFormat::ChannelsLast;
}

/// Hangs on the weight, and so lives as long as it does.
class PackedWeight : public c10::BackendMeta {
 public:
  static c10::intrusive_ptr<PackedWeight> of(const Tensor& weight) {
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    c10::TensorImpl* owner = weight.unsafeGetTensorImpl();
    if (dynamic_cast<PackedWeight*>(owner->get_backend_meta()) == nullptr)
      owner->set_backend_meta(c10::make_intrusive<PackedWeight>());
    return c10::static_intrusive_pointer_cast<PackedWeight>(owner->get_backend_meta_intrusive_ptr());
  }

  /// A view of the weight does not inherit this.
  c10::intrusive_ptr<c10::BackendMeta> clone(
      const c10::intrusive_ptr<c10::BackendMeta>& /*self*/) const override {
    return nullptr;
  }

  /// The best layout depends on the input's size. Any layout gives the right answer, so a new size gets
  /// its own only when it comes twice running.
  template <class Pack>
  Tensor get(const Tensor& weight, int64_t groups, IntArrayRef size, const Pack& pack) {
    const std::scoped_lock lock(mutex_);
    const Source source{weight.const_data_ptr(), weight.is_inference() ? 0 : weight._version(), groups};
    if (source != source_ || (size != packed_for_ && size == last_size_)) {
      packed_ = pack();
      packed_for_ = size.vec();
      source_ = source;
    }
    last_size_.assign(size.begin(), size.end());
    return packed_;
  }

 private:
  using Source = std::tuple<const void*, int64_t, int64_t>;

  std::mutex mutex_;
  Tensor packed_;
  Source source_{};
  std::vector<int64_t> packed_for_;
  std::vector<int64_t> last_size_;
};

/// What is not is left to `aten::conv2d`, to raise its own error.
bool is_well_formed(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
                    IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, int64_t groups) {
  if (weight.dim() != 4 || stride.size() != 2 || padding.size() != 2 || dilation.size() != 2) return false;
  if (groups < 1 || weight.size(0) % groups != 0 || input.size(1) != weight.size(1) * groups) return false;
  if (bias && (bias->dim() != 1 || bias->size(0) != weight.size(0))) return false;
  for (const int axis : {0, 1}) {
    if (stride[axis] < 1 || padding[axis] < 0 || dilation[axis] < 1) return false;
    if (input.size(2 + axis) + (2 * padding[axis]) <= dilation[axis] * (weight.size(2 + axis) - 1))
      return false;
  }
  return true;
}

Tensor conv2d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
              IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, int64_t groups,
              bool any_layout) {
  const auto& [reorder, convolve] = one_dnn();
  const bool packs = reorder && convolve && suits_one_dnn(input) && is_ordinary(weight) &&
                     (!bias || is_ordinary(*bias)) &&
                     is_well_formed(input, weight, bias, stride, padding, dilation, groups) &&
                     (any_layout || is_channels_last(input) || is_channels_last(weight));
  if (!packs) return at::conv2d(input, weight, bias, stride, padding, dilation, groups);
  const Tensor packed = PackedWeight::of(weight)->get(weight, groups, input.sizes(), [&, &handle = *reorder] {
    return call(handle, weight, padding, stride, dilation, groups, input.sizes());
  });
  return call(*convolve, input, packed, bias, padding, stride, dilation, groups, "none",
              c10::List<std::optional<at::Scalar>>(), c10::IValue());
}

bool may_relayout(const Tensor& input) { return suits_one_dnn(input) && !is_channels_last(input); }

Tensor restore_layout(const Tensor& tensor, bool any_layout) {
  // `contiguous` would keep channels-last strides on dimensions of size 1.
  if (!any_layout || tensor.strides() == IntArrayRef(c10::contiguous_strides(tensor.sizes()))) return tensor;
  return tensor.clone(at::MemoryFormat::Contiguous);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(rushlight, library) {
  library.def(
      "conv2d(Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] dilation, int "
      "groups, bool any_layout) -> Tensor",
      conv2d);
  library.def("may_relayout(Tensor input) -> bool", may_relayout);
  library.def("restore_layout(Tensor(a) self, bool any_layout) -> Tensor(a)", restore_layout);
}

}  // namespace rushlight::freezing
