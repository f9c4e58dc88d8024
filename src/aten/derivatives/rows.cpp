// What passes/batch_rows.h turns a loop over rows into. Any error here makes the loop run turn by turn.

#define AT_PER_OPERATOR_HEADERS
#include <ATen/MemoryOverlap.h>
#include <ATen/functorch/BatchedTensorImpl.h>
#include <ATen/functorch/TensorWrapper.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include "aten/levels.h"
#include "aten/tensor_arguments.h"
#include "passes/row_limits.h"

namespace rushlight::runtime {
namespace {

using at::Tensor;

constexpr int kDeepest = 2;

void demand(bool condition) {
  if (!condition) raise("RuntimeError", "these rows cannot be batched");
}

bool shares_memory(const Value& value, const Tensor& written, int depth = 0) {
  if (value.is(Kind::Tensor))
    return !value.as_tensor().has_storage() || value.as_tensor().is_alias_of(written);
  if (!value.is(kSequence)) return value.is(ir::kMutable | Kind::Function);
  return depth > kDeepest || std::ranges::any_of(value.as_sequence().items, [&](const Value& item) {
           return shares_memory(item, written, depth + 1);
         });
}

int64_t largest_in(const Value& value, int depth = 0) {
  int64_t largest = value.is(Kind::Tensor) ? value.as_tensor().numel() : 1;
  if (value.is(kSequence) && depth <= kDeepest) {
    for (const Value& item : value.as_sequence().items)
      largest = std::max(largest, largest_in(item, depth + 1));
  }
  return std::max<int64_t>(largest, 1);
}

/// functorch warns when it has no rule and loops, and a turn's own warnings would be too few.
struct NoWarnings final : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override { demand(false); }
};

/// (start, end, indexed, written, read). Gives where this batch stops.
Value enter(const Args& in) {
  const int64_t start = to_index(in[0]);
  const int64_t end = to_index(in[1]);
  const Tensors indexed = tensors_in(in[2]);
  const Tensors written = tensors_in(in[3]);
  demand(start >= 0 && end > start);
  // Autocast and a dispatch mode go by the operators that they see, and a batch calls others.
  const c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
  demand(keys.excluded_.isSupersetOf(c10::autocast_dispatch_keyset) &&
         !keys.included_.has(c10::DispatchKey::Python));
  int64_t row_elements = 1;
  for (const Tensors* tensors : {&indexed, &written}) {
    for (const Tensor& tensor : *tensors) {
      demand(tensor.defined() && tensor.dim() > 0 && tensor.size(0) >= end && tensor.has_storage());
      row_elements = std::max(row_elements, tensor.numel() / tensor.size(0));
    }
  }
  for (const Tensor& target : written) {
    const auto is_target = [&](const Tensor& other) { return other.is_alias_of(target); };
    demand(at::has_internal_overlap(target) == at::MemOverlap::No &&
           std::ranges::count_if(written, is_target) == 1);
    demand(!shares_memory(in[2], target) && !shares_memory(in[4], target));
  }
  const int64_t most =
      std::min(passes::kBatchElements / row_elements, passes::kBroadcastElements / largest_in(in[4]));
  demand(most > 1);
  const int64_t count = std::min(end - start, most);
  static NoWarnings no_warnings;
  enter_level(Transform::Rows, count);
  handle_warnings_in_level(no_warnings);
  return Value::of_int(start + count);
}

/// (tensor, start, stop)
Value row_of(const Args& in) {
  demand(in_rows());
  return Value::of_tensor(add_batch(tensor_in(in[0]).slice(0, to_index(in[1]), to_index(in[2]))));
}

/// (value, target). Every row's value, fit to be assigned to those rows of the target, if there is one.
Value collect(const Args& in) {
  demand(in_rows() && keeps_grad_mode() &&
         (in[0].is(Kind::Tensor) || (in[0].is(ir::kNumber) && !in[1].is(Kind::None))));
  if (!in[0].is(Kind::Tensor)) return in[0];
  Tensor each = in[0].as_tensor();
  if (!in[1].is(Kind::None)) {
    const c10::IntArrayRef sizes = tensor_in(in[1]).sizes().slice(1);
    while (each.dim() > std::ssize(sizes) && each.size(0) == 1) each = each.squeeze(0);
    each = each.expand(sizes);
  } else {
    // Joining them would keep that format.
    demand(each.suggest_memory_format() == at::MemoryFormat::Contiguous);
  }
  return Value::of_tensor(remove_batch(each));
}

void find_tensors(const Value& value, Tensors& found, int depth = 0) {
  if (value.is(Kind::Tensor)) found.push_back(value.as_tensor());
  if (!value.is(kSequence) || depth > kDeepest) return;
  for (const Value& item : value.as_sequence().items) find_tensors(item, found, depth + 1);
}

/// Takes an operator's operands. One with no dimensions has less say in the result's dtype, and is not
/// rounded to it, but a batch of them has a dimension.
Value check_dtypes(const Args& in) {
  Tensors tensors;
  for (const Value* value : in.values) find_tensors(*value, tensors);
  for (const Tensor& scalar : tensors) {
    if (scalar.dim() > 0) continue;
    for (const Tensor& other : tensors) {
      const auto [low, high] = std::minmax({scalar.scalar_type(), other.scalar_type()});
      const bool floats_win = (high == at::kFloat || high == at::kDouble) && c10::isIntegralType(low, false);
      demand(low == high || low == at::kBool || high == at::kBool || floats_win);
    }
  }
  return {};
}

/// Takes the operand of an operator whose batch picks one of several equal elements for the derivative.
Value check_no_derivative(const Args& in) {
  Tensor tensor = tensor_in(in[0]);
  while (const auto* batched = at::functorch::maybeGetBatchedImpl(tensor)) tensor = Tensor(batched->value());
  demand(at::functorch::maybeGetTensorWrapper(tensor) == nullptr && !tensor._fw_grad(0).defined() &&
         !(tensor.requires_grad() && c10::GradMode::is_enabled()));
  return {};
}

/// Takes the operands of a solve. functorch may take its batch for another of their dimensions, if a row has
/// several systems.
Value check_one_system(const Args& in) {
  for (const Value* value : in.values) demand(!value->is(Kind::Tensor) || value->as_tensor().dim() <= 2);
  return {};
}

Value refuse(const Args& /*in*/) {
  demand(false);
  return {};
}

/// Takes a list of runs of rows, and gives what `stack` would give for the rows.
Value stack_runs(const Args& in) {
  Tensors runs = tensors_in(in[0]);
  if (std::ranges::all_of(runs, [](const Tensor& run) { return run.size(0) == 1; })) {
    for (Tensor& run : runs) run = run.squeeze(0);
    return Value::of_tensor(at::stack(runs));
  }
  const Tensor joined = at::cat(runs);
  const bool is_plain = joined.suggest_memory_format() == at::MemoryFormat::Contiguous;
  return Value::of_tensor(is_plain ? joined : joined.clone(at::MemoryFormat::Contiguous));
}

/// Takes the count of levels to leave open.
Value leave(const Args& in) {
  unwind_levels(to_index(in[0]));
  return {};
}

}  // namespace

std::vector<Routine> row_builtins() {
  return {
      {"rows.depth", 0, 0, Kind::Int,
       [](const Args&) { return Value::of_int(static_cast<int64_t>(level_count())); }, ir::kAll},
      {"rows.enter", 5, 5, Kind::Int, enter, ir::kAll},
      {"rows.get", 3, 3, Kind::Tensor, row_of, ir::kAll},
      {"rows.collect", 2, 2, Kind::Tensor | ir::kNumber, collect, ir::kAll},
      {"rows.check_dtypes", 0, -1, Kind::None, check_dtypes, ir::kAll},
      {"rows.check_no_derivative", 1, 1, Kind::None, check_no_derivative, ir::kAll},
      {"rows.check_one_system", 0, -1, Kind::None, check_one_system, ir::kAll},
      {"rows.refuse", 0, 0, Kind::None, refuse, ir::kAll},
      {"rows.stack", 1, 1, Kind::Tensor, stack_runs, ir::kAll},
      {"rows.exit", 1, 1, Kind::None, leave, ir::kAll},
  };
}

}  // namespace rushlight::runtime
