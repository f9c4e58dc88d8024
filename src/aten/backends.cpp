// The flags of `torch.backends`, under the names that torch's Python binding gives their getters and setters.
// A flag that this release of torch lacks keeps its default, so that a file from a later one still runs.

#include <ATen/Context.h>
#include <torch/csrc/autograd/anomaly_mode.h>

#include <array>

#include "aten/convert.h"
#include "aten/modes.h"
#include "aten/thread_modes.h"
#include "values/error.h"
#include "values/python.h"

namespace rushlight::runtime {
namespace {

using at::Context;
using at::Float32Backend;
using at::Float32Op;
using at::Float32Precision;
using torch::autograd::AnomalyMode;

const std::string& to_text(const Value& value) {
  if (!value.is(Kind::Str)) raise("TypeError", "expected a str, but got " + type_name(value));
  return value.as_str();
}

template <auto kGet>
Value get_flag(const Args& /*in*/) {
  return Value::of_bool((at::globalContext().*kGet)());
}

/// For a flag whose getter gives all that its setter changes.
template <auto kGet, auto kSet>
Value set_flag(const Args& in) {
  static const char key = 0;
  before_changing(&key,
                  [] { return [old = (at::globalContext().*kGet)()] { (at::globalContext().*kSet)(old); }; });
  if constexpr (std::is_same_v<decltype((at::globalContext().*kGet)()), int>) {
    (at::globalContext().*kSet)(static_cast<int>(to_index(in[0])));
  } else {
    (at::globalContext().*kSet)(to_bool(in[0]));
  }
  return {};
}

/// So that a flag which nothing uses is not read.
void only_reads(const CallShape& call, CallSummary& summary) {
  if (call.arguments.empty()) summary.effects = ir::kReads;
}

template <auto kGet, auto kSet>
void add_flag(std::vector<Routine>& routines, std::string_view getter, std::string_view setter) {
  routines.push_back({getter, 0, 0, Kind::Bool, get_flag<kGet>, ir::kReads, "", only_reads});
  routines.push_back({setter, 1, 1, Kind::None, set_flag<kGet, kSet>, ir::kWrites});
}

// --- Attention.

std::vector<int64_t> attention_order() {
  std::vector<int64_t> order;
  for (const at::SDPBackend backend : at::globalContext().sDPPriorityOrder())
    order.push_back(static_cast<int64_t>(backend));
  return order;
}

Value set_attention_order(const Args& in) {
  static const char key = 0;
  before_changing(&key,
                  [] { return [old = attention_order()] { at::globalContext().setSDPPriorityOrder(old); }; });
  at::globalContext().setSDPPriorityOrder(to_ints(Value::of_tuple(items_of(in[0]))));
  return {};
}

// --- The precision of float32, which an old and a new set of flags both control.

/// What was set, and not what is inherited from a wider setting.
template <class Flags>
Float32Precision own_precision(const Flags& flags, Float32Backend backend, Float32Op op) {
  if constexpr (requires { flags.rawFloat32Precision(backend, op); }) {
    return flags.rawFloat32Precision(backend, op);
  } else {
    return flags.float32Precision(backend, op);
  }
}

template <class Precision = Float32Precision>
Precision precision_named(const std::string& name, bool raw) {
  if (!raw || name != "default") return at::str2precision(name);
  if constexpr (requires { Precision::DEFAULT; }) {
    return Precision::DEFAULT;
  } else {
    return Precision::TF32;
  }
}

std::string matmul_precision() {
  constexpr std::array kNames = {"highest", "high", "medium"};
  return kNames.at(static_cast<size_t>(at::globalContext().float32MatmulPrecision()));
}

/// An old getter raises where the new flags contradict it.
template <class Get>
auto if_consistent(const Get& get) -> std::optional<decltype(get())> {
  try {
    return get();
  } catch (const c10::Error&) {
    return std::nullopt;
  }
}

std::function<void()> save_precisions() {
  std::vector<std::tuple<Float32Backend, Float32Op, Float32Precision>> saved;
  for (const auto backend : {Float32Backend::GENERIC, Float32Backend::CUDA, Float32Backend::MKLDNN}) {
    for (const auto op : {Float32Op::ALL, Float32Op::CONV, Float32Op::RNN, Float32Op::MATMUL}) {
      if (backend != Float32Backend::GENERIC || op == Float32Op::ALL)
        saved.emplace_back(backend, op, own_precision(at::globalContext(), backend, op));
    }
  }
  return [saved, matmul = if_consistent(matmul_precision),
          cudnn = if_consistent([] { return at::globalContext().allowTF32CuDNN(); })] {
    // These write to the new flags too, so they go first.
    if (matmul) at::globalContext().setFloat32MatmulPrecision(*matmul);
    if (cudnn) at::globalContext().setAllowTF32CuDNN(*cudnn);
    for (const auto& [backend, op, precision] : saved)
      at::globalContext().setFloat32Precision(backend, op, precision);
  };
}

Context& precisions_to_change() {
  static const char key = 0;
  before_changing(&key, save_precisions);
  return at::globalContext();
}

bool is_raw(const Args& in, size_t place) {
  const Value* raw = in.find(place, "raw");
  return raw != nullptr && truth(*raw);
}

Value get_precision(const Args& in) {
  const Float32Backend backend = at::str2backend(to_text(in[0]));
  const Float32Op op = at::str2op(to_text(in[1]));
  const Context& flags = at::globalContext();
  if (!is_raw(in, 2)) return Value::of_str(at::precision2str(flags.float32Precision(backend, op)));
  const Float32Precision own = own_precision(flags, backend, op);
  return Value::of_str(own == precision_named("default", true) ? "default" : at::precision2str(own));
}

Value set_precision(const Args& in) {
  precisions_to_change().setFloat32Precision(at::str2backend(to_text(in[0])), at::str2op(to_text(in[1])),
                                             precision_named(to_text(in[2]), is_raw(in, 3)));
  return {};
}

template <auto kSet>
Value allow_tf32(const Args& in) {
  (precisions_to_change().*kSet)(to_bool(in[0]));
  return {};
}

// --- The rest.

constexpr std::array<std::string_view, 3> kDepthwiseKernels = {"auto", "cudnn", "native"};

template <class Flags>
Value get_depthwise_kernel(Flags& flags) {
  size_t number = 0;
  if constexpr (requires { flags.cudnnDepthwiseKernel(); })
    number = static_cast<size_t>(flags.cudnnDepthwiseKernel());
  return Value::of_str(std::string(kDepthwiseKernels.at(number)));
}

template <class Flags>
Value set_depthwise_kernel(Flags& flags, const std::string& name) {
  const auto* found = std::ranges::find(kDepthwiseKernels, name);
  if (found == kDepthwiseKernels.end()) raise("RuntimeError", "Unknown cuDNN depthwise kernel: " + name);
  if constexpr (requires { flags.cudnnDepthwiseKernel(); }) {
    static const char key = 0;
    const auto old = flags.cudnnDepthwiseKernel();
    before_changing(&key, [&] { return [&flags, old] { flags.setCuDNNDepthwiseKernel(old); }; });
    flags.setCuDNNDepthwiseKernel(static_cast<decltype(old)>(found - kDepthwiseKernels.begin()));
  }
  return {};
}

Value set_anomaly_mode(const Args& in) {
  static const char key = 0;
  before_changing(&key, [] {
    return [enabled = AnomalyMode::is_enabled(), checks = AnomalyMode::should_check_nan()] {
      AnomalyMode::set_enabled(enabled, checks);
    };
  });
  const Value* checks = in.find(1, "check_nan");
  AnomalyMode::set_enabled(to_bool(in[0]), checks == nullptr || to_bool(*checks));
  return {};
}

void holds_ints(const CallShape& /*call*/, CallSummary& summary) { summary.element = Kind::Int; }

}  // namespace

std::vector<Routine> backend_builtins() {
  using ir::kReads;
  using ir::kWrites;
  constexpr Kind kBool = Kind::Bool;
  constexpr Kind kNone = Kind::None;
  std::vector<Routine> all = {
      {"torch._C._get_sdp_priority_order", 0, 0, Kind::List,
       [](const Args&) { return Value::of_list(items_of(of_ints(attention_order()))); }, kReads, "",
       holds_ints},
      {"torch._C._set_sdp_priority_order", 1, 1, kNone, set_attention_order, kWrites},
      {"torch._C._get_fp32_precision_getter", 2, 3, Kind::Str, get_precision, kReads, "raw"},
      {"torch._C._set_fp32_precision_setter", 3, 4, kNone, set_precision, kWrites, "raw"},
      {"torch._C._get_float32_matmul_precision", 0, 0, Kind::Str,
       [](const Args&) { return Value::of_str(matmul_precision()); }, kReads},
      {"torch._C._set_float32_matmul_precision", 1, 1, kNone,
       [](const Args& in) {
         precisions_to_change().setFloat32MatmulPrecision(to_text(in[0]));
         return Value();
       },
       kWrites},
      {"torch._C._get_cudnn_allow_tf32", 0, 0, kBool,
       [](const Args&) { return Value::of_bool(at::globalContext().allowTF32CuDNN()); }, kReads},
      {"torch._C._set_cudnn_allow_tf32", 1, 1, kNone, allow_tf32<&Context::setAllowTF32CuDNN>, kWrites},
      {"torch._C._get_cublas_allow_tf32", 0, 0, kBool, get_flag<&Context::allowTF32CuBLAS>, kReads},
      {"torch._C._set_cublas_allow_tf32", 1, 1, kNone, allow_tf32<&Context::setAllowTF32CuBLAS>, kWrites},
      // This flag exists only where torch was built for Intel's GPUs.
      {"torch._C._get_onednn_allow_tf32", 0, 0, kBool | kNone,
       [](const Args& in) {
         return at::detail::getXPUHooks().isBuilt() ? get_flag<&Context::allowTF32OneDNN>(in) : Value();
       },
       kReads},
      {"torch._C._set_onednn_allow_tf32", 1, 1, kNone,
       [](const Args& in) {
         return at::detail::getXPUHooks().isBuilt()
                    ? set_flag<&Context::allowTF32OneDNN, &Context::setAllowTF32OneDNN>(in)
                    : Value();
       },
       kWrites},
      {"torch._C._cuda_get_cudnn_benchmark_limit", 0, 0, Kind::Int,
       [](const Args&) { return Value::of_int(at::globalContext().benchmarkLimitCuDNN()); }, kReads},
      {"torch._C._cuda_set_cudnn_benchmark_limit", 1, 1, kNone,
       set_flag<&Context::benchmarkLimitCuDNN, &Context::setBenchmarkLimitCuDNN>, kWrites},
      {"torch._C._get_cudnn_depthwise_kernel", 0, 0, Kind::Str,
       [](const Args&) { return get_depthwise_kernel(at::globalContext()); }, kReads},
      {"torch._C._set_cudnn_depthwise_kernel", 1, 1, kNone,
       [](const Args& in) { return set_depthwise_kernel(at::globalContext(), to_text(in[0])); }, kWrites},
      {"torch._C.is_anomaly_enabled", 0, 0, kBool,
       [](const Args&) { return Value::of_bool(AnomalyMode::is_enabled()); }, kReads},
      {"torch._C.is_anomaly_check_nan_enabled", 0, 0, kBool,
       [](const Args&) { return Value::of_bool(AnomalyMode::should_check_nan()); }, kReads},
      {"torch._C.set_anomaly_enabled", 1, 2, kNone, set_anomaly_mode, kWrites, "check_nan"},
  };
#define FLAG(getter, setter, get, set) \
  add_flag<&Context::get, &Context::set>(all, "torch._C._get_" getter, "torch._C._set_" setter)
  FLAG("cudnn_enabled", "cudnn_enabled", userEnabledCuDNN, setUserEnabledCuDNN);
  FLAG("cudnn_benchmark", "cudnn_benchmark", benchmarkCuDNN, setBenchmarkCuDNN);
  FLAG("cudnn_deterministic", "cudnn_deterministic", deterministicCuDNN, setDeterministicCuDNN);
  FLAG("miopen_immediate", "miopen_immediate", immediateMiopen, setImmediateMiopen);
  FLAG("mkldnn_enabled", "mkldnn_enabled", userEnabledMkldnn, setUserEnabledMkldnn);
  FLAG("mkldnn_deterministic", "mkldnn_deterministic", deterministicMkldnn, setDeterministicMkldnn);
  FLAG("nnpack_enabled", "nnpack_enabled", userEnabledNNPACK, setUserEnabledNNPACK);
  FLAG("math_sdp_enabled", "sdp_use_math", userEnabledMathSDP, setSDPUseMath);
  FLAG("flash_sdp_enabled", "sdp_use_flash", userEnabledFlashSDP, setSDPUseFlash);
  FLAG("mem_efficient_sdp_enabled", "sdp_use_mem_efficient", userEnabledMemEfficientSDP,
       setSDPUseMemEfficient);
  FLAG("cudnn_sdp_enabled", "sdp_use_cudnn", userEnabledCuDNNSDP, setSDPUseCuDNN);
  FLAG("overrideable_sdp_enabled", "sdp_use_overrideable", userEnabledOverrideableSDP, setSDPUseOverrideable);
  FLAG("math_sdp_allow_fp16_bf16_reduction", "math_sdp_allow_fp16_bf16_reduction",
       allowFP16BF16ReductionMathSDP, setAllowFP16BF16ReductionMathSDP);
  FLAG("cublas_allow_fp16_accumulation", "cublas_allow_fp16_accumulation", allowFP16AccumulationCuBLAS,
       setAllowFP16AccumulationCuBLAS);
#undef FLAG
  return all;
}

}  // namespace rushlight::runtime
