#include "runtime/thread_modes.h"

#include <c10/core/GradMode.h>

#include "runtime/tensors/autocast.h"
#include "runtime/tensors/modes.h"

namespace rushlight::runtime {
namespace {

namespace autocast = at::autocast;

int autocast_nesting() {
  autocast::increment_nesting();
  return autocast::decrement_nesting();
}

struct DeviceAutocast {
  explicit DeviceAutocast(c10::DeviceType of)
      : device(of), enabled(autocast::is_autocast_enabled(of)), dtype(autocast::get_autocast_dtype(of)) {}

  void restore() const {
    autocast::set_autocast_enabled(device, enabled);
    autocast::set_autocast_dtype(device, dtype);
  }

  c10::DeviceType device;
  bool enabled;
  c10::ScalarType dtype;
};

}  // namespace

bool changes_thread_modes(const ir::Module& module) {
  bool found = false;
  for (const ir::Function& function : module.functions) {
    ir::walk(*function.body, [&](const ir::Node& node) {
      if (node.op != ir::Op::Builtin) return;
      const std::string& name = node.get("name").text;
      found = found || name == "torch._C._set_grad_enabled" || name == "torch.set_autocast_enabled" ||
              name == "torch.inference_mode.enter";
    });
  }
  return found;
}

Value restoring_thread_modes(const std::function<Value()>& call) {
  const bool grad_enabled = c10::GradMode::is_enabled();
  const bool cache_enabled = autocast::is_autocast_cache_enabled();
  const int nesting = autocast_nesting();
  const size_t inference_depth = inference_mode_depth();
  const DeviceAutocast devices[] = {DeviceAutocast(c10::kCPU), DeviceAutocast(c10::kCUDA),
                                    DeviceAutocast(c10::kMPS), DeviceAutocast(c10::kXPU)};
  try {
    return call();
  } catch (...) {
    unwind_inference_modes(inference_depth);
    c10::GradMode::set_enabled(grad_enabled);
    autocast::set_autocast_cache_enabled(cache_enabled);
    for (const DeviceAutocast& device : devices) device.restore();
    while (autocast_nesting() > nesting) {
      if (autocast::decrement_nesting() == 0) autocast::clear_cache();
    }
    throw;
  }
}

}  // namespace rushlight::runtime
