// The level of `torch.autograd.forward_ad`. libtorch has only one, whose number is 0.

#define AT_PER_OPERATOR_HEADERS
#include <ATen/ops/_make_dual.h>
#include <ATen/ops/_unpack_dual.h>
#include <c10/core/AutogradState.h>
#include <torch/csrc/autograd/forward_grad.h>

#include "aten/levels.h"
#include "aten/modes.h"
#include "aten/tensor_arguments.h"
#include "aten/thread_modes.h"

namespace rushlight::runtime {
namespace {

using torch::autograd::ForwardADLevel;

bool is_open() { return ForwardADLevel::try_get_by_idx(0) != nullptr; }

Value enter(const Args& /*in*/) {
  static const char key = 0;
  install_forward_rules();
  ForwardADLevel::get_next_idx();
  before_changing(&key, [] {
    return [] {
      if (is_open()) ForwardADLevel::release_idx(0);
    };
  });
  return {};
}

Value leave(const Args& /*in*/) {
  ForwardADLevel::release_idx(0);
  return {};
}

Value pack(const Args& in) {
  install_forward_rules();
  return Value::of_tensor(at::_make_dual(tensor_in(in[0]), tensor_in(in[1]), to_index(in[2])));
}

Value unpack_dual(const Args& in) {
  const auto [primal, tangent] = at::_unpack_dual(tensor_in(in[0]), to_index(in[1]));
  return Value::of_tuple({Value::of_tensor(primal), Value::of_tensor(tangent)});
}

void primal_and_tangent(const CallShape& /*call*/, CallSummary& summary) {
  summary.items = {Kind::Tensor, Kind::Tensor | Kind::None};
}

Value set_enabled(const Args& in) {
  static const char key = 0;
  before_changing(&key, [] {
    return [before = c10::AutogradState::get_tls_state().get_fw_grad_mode()] {
      c10::AutogradState::get_tls_state().set_fw_grad_mode(before);
    };
  });
  c10::AutogradState::get_tls_state().set_fw_grad_mode(to_bool(in[0]));
  return {};
}

}  // namespace

std::vector<Routine> dual_builtins() {
  return {
      {"torch.dual_level.enter", 0, 0, Kind::None, enter, ir::kAll},
      {"torch.dual_level.exit", 0, 0, Kind::None, leave, ir::kAll},
      {"torch.dual_level.pack", 3, 3, Kind::Tensor, pack, ir::kAll},
      {"torch.dual_level.unpack", 2, 2, Kind::Tuple, unpack_dual, ir::kAll, "", primal_and_tangent},
      {"torch.dual_level.is_open", 0, 0, Kind::Bool, [](const Args&) { return Value::of_bool(is_open()); },
       ir::kReads},
      {"torch._C._is_fwd_grad_enabled", 0, 0, Kind::Bool,
       [](const Args&) { return Value::of_bool(c10::AutogradState::get_tls_state().get_fw_grad_mode()); },
       ir::kReads},
      {"torch._C._set_fwd_grad_enabled", 1, 1, Kind::None, set_enabled, ir::kAll},
  };
}

}  // namespace rushlight::runtime
