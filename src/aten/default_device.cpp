#include "aten/default_device.h"

#include <algorithm>
#include <vector>

#include "operators/table.h"

namespace rushlight::runtime {
namespace {

thread_local std::vector<std::optional<c10::Device>> devices;

}  // namespace

std::optional<c10::Device> default_device() { return devices.empty() ? std::nullopt : devices.back(); }
void push_default_device(std::optional<c10::Device> device) { devices.push_back(device); }
size_t default_device_depth() { return devices.size(); }
void unwind_default_devices(size_t depth) { devices.resize(std::min(depth, devices.size())); }

bool follows_default_device(std::string_view name) {
  return operators::row_of_qualified(name).placement == operators::Placement::Default;
}

}  // namespace rushlight::runtime
