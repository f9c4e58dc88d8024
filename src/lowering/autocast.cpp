#include "lowering/autocast.h"

#include "lowering/rules/rule.h"
#include "operators/table.h"
#include "operators/words.h"

namespace rushlight::lowering {
namespace {

// A row's Autocast is the most that any device does. These are torch's lists for the CPU.
constexpr std::string_view kNarrowed =
    "_addmm_activation _convolution _native_multi_head_attention addbmm addmm baddbmm bmm conv1d conv2d "
    "conv3d "
    "conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d linalg_matmul linalg_vecdot linear matmul "
    "mm prelu "
    "scaled_dot_product_attention";
constexpr std::string_view kWidened =
    "adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d binary_cross_entropy "
    "binary_cross_entropy_with_logits "
    "cdist cholesky_inverse cholesky_solve cosine_embedding_loss cross_entropy_loss ctc_loss "
    "fake_quantize_per_tensor_affine fft_fft fft_fft2 fft_fftn fft_hfft fft_ifft fft_ifft2 fft_ifftn "
    "fft_ihfft "
    "fft_irfft fft_irfft2 fft_irfftn fft_rfft fft_rfft2 fft_rfftn fractional_max_pool2d "
    "fractional_max_pool3d "
    "geqrf grid_sampler grid_sampler_2d grid_sampler_3d hinge_embedding_loss huber_loss inverse kl_div "
    "l1_loss "
    "linalg_cholesky linalg_cholesky_ex linalg_cond linalg_eig linalg_eigh linalg_eigvals linalg_eigvalsh "
    "linalg_householder_product linalg_inv linalg_inv_ex linalg_lstsq linalg_matrix_rank linalg_qr "
    "linalg_solve "
    "linalg_svd linalg_svdvals linalg_tensorinv linalg_tensorsolve lu_solve margin_ranking_loss max_pool3d "
    "max_unpool2d max_unpool3d mse_loss multi_margin_loss multilabel_margin_loss nanquantile nll_loss "
    "nll_loss2d "
    "nll_loss_nd orgqr ormqr pinverse poisson_nll_loss polar prod quantile reflection_pad1d reflection_pad2d "
    "replication_pad1d replication_pad2d replication_pad3d smooth_l1_loss soft_margin_loss stft svd trace "
    "triangular_solve triplet_margin_loss view_as_complex";

bool lists(std::string_view names, std::string_view name) {
  return std::ranges::count(operators::words_of(names), name) > 0;
}

void cast_all(Tracer& tracer, std::vector<Operand>& operands, const std::string& dtype) {
  for (Operand& operand : operands) {
    cast_all(tracer, operand.items, dtype);
    if (operand.tensor && working_type(operand.tensor->element) == Element::Float32)
      operand = Operators{tracer}("to", operand, Operand::of(Kind::Dtype, dtype));
  }
}

/// Eager takes an einsum to `bmm` if its two operands share an index that is summed.
bool is_matrix_product(const Spelling& einsum) {
  const std::string& equation = einsum.arguments[0].text;
  const size_t comma = equation.find(',');
  const size_t arrow = equation.find("->");
  if (std::ranges::count(equation, ',') != 1 || arrow == std::string::npos) return false;
  return std::ranges::any_of(equation.substr(0, comma), [&](char index) {
    return std::isalpha(static_cast<unsigned char>(index)) != 0 && equation.find(index, comma) < arrow &&
           equation.find(index, arrow) == std::string::npos;
  });
}

/// Whether nothing that eager computes it with is on either list.
bool is_left_alone(const Spelling& call) {
  using operators::Autocast;
  using operators::Family;
  const operators::Row row = operators::row_of(call.name);
  const auto is_narrow = [](const Operand& one) {
    return one.tensor && is_narrow_float(one.tensor->element);
  };
  const auto is_mode = [](const Operand& one) { return one.text == "reflect" || one.text == "replicate"; };
  if (call.name == "pad")
    return std::ranges::none_of(call.arguments, is_narrow) || std::ranges::none_of(call.arguments, is_mode);
  if (row.autocast != Autocast::Unknown) return row.autocast != Autocast::Narrows;
  return operators::is_in_place(call.name) || (row.family != Family::Product && row.family != Family::Other);
}

}  // namespace

Operand decompose_with_autocast(Tracer& tracer, Spelling call) {
  const Switches& switches = tracer.state.switches;
  if (!switches.autocasts.contains(tracer.device) || std::ranges::count(call.keywords, "out") > 0)
    return decompose(tracer, std::move(call));
  if (lists(kNarrowed, call.name) || (call.name == "einsum" && is_matrix_product(call))) {
    cast_all(tracer, call.arguments, switches.autocast_dtypes.at(tracer.device));
  } else if (lists(kWidened, call.name)) {
    cast_all(tracer, call.arguments, "float32");
  } else {
    require(is_left_alone(call), "it is not decomposed under autocast");
  }
  return decompose(tracer, std::move(call));
}

std::optional<Operand> lower_autocast_builtin(Tracer& tracer, std::string_view name,
                                              std::span<const Operand> inputs) {
  if (!tracer.is_whole || !name.starts_with("torch.") || name.find("autocast") == std::string_view::npos)
    return std::nullopt;
  Builder& b = tracer.builder;
  Switches& switches = tracer.state.switches;
  const std::string device =
      !inputs.empty() && inputs[0].is(Kind::Str | Kind::Device) ? inputs[0].text : "cuda";
  const auto truth = [&](bool holds) { return Operand::of(b.boolean(holds)); };
  const auto given_flag = [&] {
    require(inputs.back().kind == Kind::Bool, kUnknownForm);
    return b.decide(inputs.back().number);
  };
  if (name == "torch.is_autocast_enabled") return truth(switches.autocasts.contains(device));
  if (name == "torch.is_autocast_cpu_enabled") return truth(switches.autocasts.contains("cpu"));
  if (name == "torch._C._is_any_autocast_enabled") return truth(!switches.autocasts.empty());
  if (name == "torch.is_autocast_cache_enabled") return truth(switches.caches_casts);
  if (name == "torch.autocast_increment_nesting") return Operand::of(b.integer(++switches.autocast_nesting));
  if (name == "torch.autocast_decrement_nesting") return Operand::of(b.integer(--switches.autocast_nesting));
  if (name == "torch.get_autocast_dtype") {
    require(switches.autocast_dtypes.contains(device), "it is for another device");
    return Operand::of(Kind::Dtype, switches.autocast_dtypes.at(device));
  }
  if (name == "torch.set_autocast_enabled") {
    switches.autocasts.erase(device);
    if (given_flag()) switches.autocasts.insert(device);
  } else if (name == "torch.set_autocast_dtype") {
    switches.autocast_dtypes[device] = inputs[1].text;
  } else if (name == "torch.set_autocast_cache_enabled") {
    switches.caches_casts = given_flag();
  } else if (name != "torch.clear_autocast_cache") {
    return std::nullopt;
  }
  return Operand();
}

}  // namespace rushlight::lowering
