#pragma once

#include <ATen/core/ivalue.h>

#include <string>
#include <vector>

// The spelling of arguments and results on rushlight-run's command line and output.

namespace rushlight::run {

/// The path of an `.npy` file, or a JSON literal in which a string that ends in ".npy" is such a path.
/// `type` is the parameter's, and decides whether a string names a dtype or a device.
/// Tensors go to `device`.
c10::IValue parse_argument(const std::string& argument, const std::string& type, c10::Device device);

/// JSON in which the tensors are "0.npy", "1.npy"..., depth first. They are added to `tensors`.
std::string describe_result(const c10::IValue& result, std::vector<at::Tensor>& tensors);

}  // namespace rushlight::run
