#include "lowering/saving.h"

namespace rushlight::autodiff {
namespace {

constexpr std::string_view kSavesNoFloats =
    " add sub subtract neg negative sum mean trace cumsum cat concat concatenate stack clone copy fill zero "
    "to "
    "type_as float double contiguous reshape flatten flip roll pad triu tril diag where masked_fill getitem "
    "setitem index "
    "index_select embedding scatter scatter_add repeat take_along_dim floor ceil trunc round sign ";
constexpr std::string_view kSavesResult =
    " relu tanh sigmoid exp expm1 sqrt rsqrt reciprocal tan softmax log_softmax ";
/// Each operand is saved for the derivative by another.
constexpr std::string_view kSavesOthers =
    " mul multiply div divide matmul mm bmm mv dot outer linear addmm einsum ";
constexpr std::string_view kSavesInputs =
    " abs square pow log log1p sin cos gelu silu softplus clamp clamp_min clamp_max leaky_relu hardtanh "
    "layer_norm "
    "batch_norm group_norm mse_loss gather index_add ";

}  // namespace

void note_saved(primitives::Tracer& tracer, std::string_view name, const primitives::Operand& result) {
  const auto tracked =
      std::ranges::count_if(tracer.reads, [](const auto& read) { return read.second->is_tracked(); });
  if (tracked == 0) return;
  if (name.ends_with('_')) name.remove_suffix(1);
  const auto is_in = [word = " " + std::string(name) + " "](std::string_view names) {
    return names.find(word) != std::string_view::npos;
  };
  const auto save = [&](int storage) {
    tracer.saved.insert(tracer.storages[storage].roots.begin(), tracer.storages[storage].roots.end());
  };
  const bool spares_inputs = is_in(kSavesNoFloats) || is_in(kSavesResult);
  for (const auto& [storage, value] : tracer.reads) {
    // The derivative by a divisor needs the divisor itself.
    const bool divides = name.starts_with("div") && storage != tracer.reads.front().first;
    const bool alone = is_in(kSavesOthers) && tracked == 1 && value->is_tracked() && !divides;
    if (!is_float(value->element) || !(spares_inputs || alone)) save(storage);
  }
  if (is_in(kSavesNoFloats) || is_in(kSavesOthers) || is_in(kSavesInputs)) return;
  if (result.tensor) save(result.tensor->storage);
  for (const primitives::Operand& item : result.items) {
    if (item.tensor) save(item.tensor->storage);
  }
}

}  // namespace rushlight::autodiff
