#include "aten/default_device.h"

#include <algorithm>
#include <vector>

namespace rushlight::runtime {
namespace {

thread_local std::vector<std::optional<c10::Device>> devices;

/// Those of torch/utils/_device.py.
constexpr std::string_view kFactories[] = {"arange",
                                           "asarray",
                                           "as_tensor",
                                           "bartlett_window",
                                           "blackman_window",
                                           "empty",
                                           "empty_permuted",
                                           "empty_quantized",
                                           "empty_strided",
                                           "eye",
                                           "fft_fftfreq",
                                           "fft_rfftfreq",
                                           "full",
                                           "hamming_window",
                                           "hann_window",
                                           "kaiser_window",
                                           "linspace",
                                           "logspace",
                                           "ones",
                                           "rand",
                                           "randint",
                                           "randn",
                                           "randperm",
                                           "range",
                                           "scalar_tensor",
                                           "sparse_bsc_tensor",
                                           "sparse_bsr_tensor",
                                           "sparse_compressed_tensor",
                                           "sparse_coo_tensor",
                                           "sparse_csc_tensor",
                                           "sparse_csr_tensor",
                                           "tensor",
                                           "tril_indices",
                                           "triu_indices",
                                           "zeros"};

}  // namespace

std::optional<c10::Device> default_device() { return devices.empty() ? std::nullopt : devices.back(); }
void push_default_device(std::optional<c10::Device> device) { devices.push_back(device); }
size_t default_device_depth() { return devices.size(); }
void unwind_default_devices(size_t depth) { devices.resize(std::min(depth, devices.size())); }

bool follows_default_device(std::string_view name) {
  return name.starts_with("aten::") && std::ranges::count(kFactories, name.substr(6)) > 0;
}

}  // namespace rushlight::runtime
