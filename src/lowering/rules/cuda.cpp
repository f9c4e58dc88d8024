#include "lowering/rules/cuda.h"

#include "lowering/rules/complex.h"
#include "operators/table.h"
#include "operators/words.h"

namespace rushlight::lowering {
namespace {

constexpr const char* kLeft = "on a GPU it is left to the library";
constexpr const char* kOtherDtypes = "on a GPU it is left to the library for these dtypes";
constexpr const char* kOtherLayout =
    "on a GPU it is left to the library for these strides (such as channels-last)";
constexpr const char* kOtherForm = "on a GPU this form of the call is left to the library";

/// Whether the test holds for each tensor among the operands, those in sequences included.
bool all_tensors(std::span<const Operand> operands, const std::function<bool(const Tensor&)>& test) {
  return std::ranges::all_of(operands, [&](const Operand& one) {
    return (!one.tensor || test(*one.tensor)) && all_tensors(one.items, test);
  });
}

const TensorRef& first_of(const Call& call) { return tensor_of(call.arguments.front()); }

bool needs_no_grad(const Tracer& tracer, std::span<const Operand> operands) {
  return all_tensors(operands, [&](const Tensor& one) { return !tracer.requires_grad(one); });
}

bool are_wide(std::span<const Operand> operands) {
  return all_tensors(operands, [](const Tensor& one) { return !is_narrow_float(one.element); });
}

// --- What a call may have to meet. Each throws Unsupported.

void floats(const Call& call) {
  require(all_tensors(call.arguments, [](const Tensor& one) { return is_float(one.element); }), kOtherDtypes);
}

void no_16_bits(const Call& call) {
  const auto is_narrow_dtype = [](const Operand& one) {
    return one.kind == Kind::Dtype && one.text.ends_with("float16");
  };
  require(are_wide(call.arguments) && std::ranges::none_of(call.arguments, is_narrow_dtype), kOtherDtypes);
}

void one_dtype(const Call& call) {
  const Element element = first_of(call)->element;
  require(all_tensors(call.arguments, [&](const Tensor& one) { return one.element == element; }),
          kOtherDtypes);
}

void contiguous(const Call& call) {
  require(!first_of(call)->loose && is_contiguous(call.b, *first_of(call)), kOtherLayout);
}

void channels_first(const Call& call) {
  require(!is_channels_last(call.tracer, first_of(call)), kOtherLayout);
}

void batch_or_contiguous(const Call& call) {
  if (first_of(call)->rank() != 4) contiguous(call);
}

/// CUDA truncates the product with the number's reciprocal, which may be a whole step off.
void division(const Call& call) {
  require(call["rounding_mode"].text != "trunc" || call["other"].number == nullptr ||
              !is_float(result_type(call.tracer, std::span(call.arguments).first(2))),
          kOtherForm);
}

/// CUDA scales by the power of ten in 16 bits.
void rounding(const Call& call) {
  if (call.has("decimals")) no_16_bits(call);
}

/// For the derivative, CUDA does not round the bounds to 16 bits.
void bounds(const Call& call) {
  if (!needs_no_grad(call.tracer, call.arguments)) no_16_bits(call);
}

void padding(const Call& call) {
  if (call["mode"].text == "reflect" || call["mode"].text == "replicate") channels_first(call);
}

void plain_scatter(const Call& call) { require(!call.has("reduce"), kOtherForm); }

/// A lone target has a kernel of its own, which in some versions gives 0 for one that is ignored.
void batch_of_classes(const Call& call) { require(first_of(call)->rank() > 1, kOtherForm); }

/// Which library convolves decides whether channels stay last.
void convolution(const Call& call) {
  const TensorRef& weight = call.tensor("weight");
  require(!weight->loose && is_contiguous(call.b, *weight) && !is_channels_last(call.tracer, weight),
          kOtherLayout);
  const TensorRef& input = first_of(call);
  const TensorRef images = input->rank() < weight->rank() ? unsqueeze(call.tracer, input, 0) : input;
  require(!is_channels_last(call.tracer, images), kOtherLayout);
}

/// CUDA has one kernel for the gates. It wants both biases or neither, and no transform has a rule for it.
void gated_cell(const Call& call) {
  require(call.has("b_ih") == call.has("b_hh") && call.tracer.state.levels.empty(), kOtherForm);
  require(all_tensors({&call["hx"], 1}, [&](const Tensor& one) { return is_contiguous(call.b, one); }),
          kOtherLayout);
}

bool has_only_plain_attention(const Tracer& tracer) {
  constexpr unsigned kCudaKernels = 0b1111;
  return (tracer.state.switches.attention_kernels & kCudaKernels) == 1 ||
         type_of_device(tracer.device) != "cuda";
}

/// In 16 bits the card decides among three kernels. Two lay the result out like the query, and they differ on
/// a row that is wholly masked.
void attention(const Call& call) {
  const TensorRef& query = call.tensor("query");
  if (!is_narrow_float(query->element) || has_only_plain_attention(call.tracer)) return;
  require(!call.has("attn_mask") && query->rank() == 4, kOtherForm);
  Order order = order_like(call.tracer, query);
  Order wanted = {0, 2, 1, 3};
  for (Order* one : {&order, &wanted}) std::erase_if(*one, [&](int d) { return query->shape[d]->equals(1); });
  require(order == wanted, kOtherLayout);
}

struct Allowed {
  /// The first names of rows, separated by spaces.
  std::string_view names;
  std::vector<void (*)(const Call&)> conditions;
  /// What CUDA's kernel asserts, or Done for nothing.
  Status asserted = Status::Done;
};

/// An operator that is not here is left to libtorch. So is one whose rule calls such an operator, or makes
/// what lowering/gpu_limits.h refuses.
std::vector<Allowed> allowed_operators() {
  return {
      // Views, questions and conversions are the same code on every device.
      {"view view_as unflatten squeeze unsqueeze expand expand_as permute transpose t diagonal select slice "
       "narrow chunk split split_with_sizes unbind tensor_split unfold alias movedim adjoint linalg_diagonal "
       "hsplit vsplit dsplit as_strided detach requires_grad_ reshape reshape_as flatten broadcast_tensors "
       "meshgrid ravel positive atleast_1d atleast_2d atleast_3d size numel dim is_floating_point is_complex "
       "stride is_contiguous item element_size result_type promote_types to type_as type cpu bool byte char "
       "short int long half bfloat16 float double contiguous clone copy_ fill_ zero_"},
      {"zeros ones full empty arange eye tensor as_tensor scalar_tensor linspace logspace tril_indices "
       "triu_indices zeros_like ones_like full_like empty_like new_zeros new_ones new_full new_empty new "
       "new_tensor"},
      // In training these ask for the generator, which refuses.
      {"dropout dropout_ feature_dropout feature_dropout_ alpha_dropout alpha_dropout_ feature_alpha_dropout "
       "feature_alpha_dropout_"},

      // Pointwise operators.
      {"add sub mul true_divide floor_divide remainder fmod pow hypot rsub float_power logaddexp lerp "
       "addcmul "
       "addcdiv neg abs sign sgn copysign square reciprocal sqrt rsqrt deg2rad rad2deg floor ceil trunc frac "
       "maximum minimum fmax fmin heaviside clamp clamp_min clamp_max where masked_fill nan_to_num eq ne lt "
       "le "
       "gt ge bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift "
       "logical_and logical_or logical_xor logical_not isnan isinf isfinite isposinf isneginf signbit "
       "isclose"},
      {"exp expm1 log log1p log2 log10 exp2 logaddexp2 xlogy special_xlog1py erf sin cos tan asin acos atan "
       "atan2 sinh cosh tanh asinh acosh atanh erfc special_erfcx erfinv special_ndtr special_log_ndtr "
       "special_ndtri lgamma digamma mvlgamma i0 special_i0e special_i1 special_i1e sinc special_entr"},
      {"sigmoid relu relu6 hardsigmoid hardswish leaky_relu silu mish softplus elu selu celu hardshrink "
       "softshrink gelu glu prelu"},
      {"div", {division}},
      {"round", {rounding}},
      {"hardtanh", {bounds}},
      // CUDA rounds the one's threshold to 16 bits, and does not round the other's `eps`.
      {"threshold logit", {no_16_bits}},
      {"log_sigmoid", {contiguous}},

      // Copies.
      {"cat stack hstack vstack dstack column_stack block_diag cartesian_prod repeat tile repeat_interleave "
       "flip fliplr flipud rot90 narrow_copy sum_to_size constant_pad_nd reflection_pad1d reflection_pad2d "
       "reflection_pad3d replication_pad1d replication_pad2d replication_pad3d diag diag_embed diagflat "
       "fill_diagonal_ triu tril select_scatter slice_scatter diagonal_scatter fft_fftshift fft_ifftshift "
       "im2col col2im"},
      {"pad", {padding}},
      {"roll", {channels_first}},
      {"pixel_shuffle pixel_unshuffle", {contiguous, channels_first}},

      // Gathers and scatters. Not `take_along_dim`, which wraps any index around in some versions.
      {"index index_select embedding gather take one_hot index_fill index_put index_add index_copy "
       "scatter_add "
       "scatter_reduce",
       {},
       Status::BadIndex},
      {"scatter", {plain_scatter}, Status::BadIndex},
      {"searchsorted bucketize isin"},

      // Reductions.
      {"sum prod mean var std trace any all logsumexp diff softmax log_softmax trapezoid "
       "cumulative_trapezoid "
       "gradient nansum nanmean var_mean std_mean count_nonzero allclose equal is_nonzero _is_all_true "
       "_is_any_true amax amin argmax argmin max min aminmax linalg_vector_norm linalg_norm dist norm "
       "frobenius_norm linalg_matrix_norm cdist pairwise_distance cosine_similarity"},
      // CUDA keeps the running total in 16 bits.
      {"cumsum cumprod", {no_16_bits}},

      // Losses.
      {"mse_loss l1_loss smooth_l1_loss huber_loss binary_cross_entropy_with_logits kl_div "
       "poisson_nll_loss margin_ranking_loss hinge_embedding_loss cosine_embedding_loss triplet_margin_loss"},
      // Eager's exponential overflows early in float16.
      {"soft_margin_loss", {no_16_bits}},
      // CUDA's derivative has a least divisor, which is 0 in float16.
      {"binary_cross_entropy", {no_16_bits}, Status::BadValue},
      {"nll_loss_nd cross_entropy_loss", {batch_of_classes}, Status::BadIndex},

      // Products. cuBLAS has none of ints.
      {"outer kron"},
      {"matmul mm bmm mv dot vdot addmm linear einsum baddbmm addbmm addmv addr bilinear tensordot inner "
       "cross "
       "linalg_cross linalg_vecdot linalg_multi_dot linalg_matrix_power rnn_tanh_cell rnn_relu_cell",
       {floats}},
      {"lstm_cell gru_cell", {floats, gated_cell}},
      {"conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution",
       {no_16_bits, convolution}},
      {"scaled_dot_product_attention", {attention}},

      // Norms. Of these, CUDA takes parameters in a wider dtype only for `batch_norm`.
      {"batch_norm norm_except_dim _weight_norm"},
      {"layer_norm instance_norm", {one_dtype}},
      {"rms_norm", {one_dtype, contiguous}},
      {"group_norm", {one_dtype, channels_first}},

      // Pooling.
      {"max_pool2d avg_pool2d adaptive_avg_pool2d", {batch_or_contiguous}},
      {"max_pool1d max_pool3d avg_pool1d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool3d", {contiguous}},
  };
}

/// Under deterministic algorithms CUDA refuses some calls of these, or takes kernels that check otherwise.
constexpr std::string_view kChangedByDeterminism =
    "index_add index_copy scatter scatter_add scatter_reduce cumsum cumulative_trapezoid nll_loss_nd "
    "cross_entropy_loss";
/// The same, of their backward passes.
constexpr std::string_view kBackwardChangedByDeterminism =
    "pad reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d "
    "replication_pad3d max_pool3d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d";

using Index = std::unordered_map<std::string_view, Allowed>;

Index gather_allowed() {
  Index index;
  for (const Allowed& allowed : allowed_operators()) {
    for (const std::string_view name : operators::words_of(allowed.names)) {
      if (operators::row_of(name).first_name() != name || !index.emplace(name, allowed).second)
        throw std::logic_error(std::string(name) + " is allowed on a GPU, but has no row of its own");
    }
  }
  return index;
}

const Allowed* find_allowed(std::string_view rule) {
  // Never destroyed, since the thread that lowers may outlive the statics.
  static const Index& index = *new Index(gather_allowed());
  const auto found = index.find(rule);
  return found != index.end() ? &found->second : nullptr;
}

}  // namespace

void require_same_on_cuda(std::string_view rule, const Call& call) {
  const Allowed* allowed = find_allowed(rule);
  require(allowed != nullptr, kLeft);
  require(std::ranges::none_of(call.arguments, involves_complex), kOtherDtypes);
  for (const auto condition : allowed->conditions) condition(call);
}

void require_deterministic_on_cuda(const Tracer& tracer, const Spelling& call) {
  const auto is_among = [&](std::string_view names) {
    return std::ranges::count(operators::words_of(names), operators::row_of(call.name).first_name()) > 0;
  };
  require(!is_among(kChangedByDeterminism) &&
              (!is_among(kBackwardChangedByDeterminism) || needs_no_grad(tracer, call.arguments)),
          "on a GPU, deterministic algorithms leave it to the library");
}

void require_untouched_by_autocast(const Spelling& call) {
  using operators::Autocast;
  const operators::Row row = operators::row_of(call.name);
  if (row.result == operators::Result::First || row.fusion == operators::Fusion::Free) return;
  // Tensor.__rtruediv__ takes a reciprocal, which is widened.
  const bool inverts = call.is_syntax && row.first_name() == "div" && !call.arguments[0].tensor;
  const Autocast autocast = inverts ? Autocast::Widens : row.autocast;
  require(autocast == Autocast::Nothing || (autocast == Autocast::Widens && are_wide(call.arguments)),
          "autocast is on, and may change its dtypes");
}

bool cuda_asserts(std::string_view name, Status status) {
  const Allowed* allowed = find_allowed(operators::row_of(name).first_name());
  return allowed != nullptr && allowed->asserted == status;
}

bool cuda_fuses_attention(const Call& call) {
  constexpr unsigned kEfficientKernel = 0b100;
  constexpr int64_t kAlignment = 8;
  Builder& b = call.b;
  const Tensor& query = *call.tensor("query");
  if (query.element == Element::Float64 || has_only_plain_attention(call.tracer)) return false;
  // What every version of the memory-efficient kernel takes, on every card.
  require((call.tracer.state.switches.attention_kernels & kEfficientKernel) != 0 && query.rank() == 4 &&
              b.decide(b.eq(query.shape[1], call.tensor("key")->shape[1])),
          kOtherForm);
  for (const std::string_view name : {"query", "key", "value", "attn_mask"}) {
    if (!call.has(name)) continue;
    const Tensor& part = *call.tensor(name);
    require(!part.loose && b.decide(b.eq(part.strides.back(), b.integer(1))), kOtherLayout);
    Node* width = part.shape.back();
    require(name == "attn_mask"
                ? b.decide(b.eq(width, call.tensor("key")->shape[2]))
                : b.decide(b.eq(b.apply(Prim::Rem, {width, b.integer(kAlignment)}), b.integer(0))),
            kOtherForm);
  }
  return true;
}

}  // namespace rushlight::lowering
