#include "aten/thread_modes.h"

#include <c10/core/GradMode.h>

#include <algorithm>
#include <ranges>

#include "aten/autocast.h"
#include "aten/default_device.h"
#include "aten/modes.h"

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

class SavedModes;
thread_local SavedModes* innermost = nullptr;

class SavedModes {
 public:
  SavedModes() : outer_(std::exchange(innermost, this)) {}
  SavedModes(const SavedModes&) = delete;
  SavedModes& operator=(const SavedModes&) = delete;
  ~SavedModes() { innermost = outer_; }

  void note(const void* key, const std::function<std::function<void()>()>& save) {
    if (std::ranges::count(undo_, key, &Undo::first) > 0) return;
    undo_.emplace_back(key, save());
    if (outer_ != nullptr) outer_->note(key, save);
  }

  void restore() const {
    for (const Undo& undo : std::views::reverse(undo_)) undo.second();
    unwind_default_devices(device_depth_);
    unwind_inference_modes(inference_depth_);
    c10::GradMode::set_enabled(grad_enabled_);
    autocast::set_autocast_cache_enabled(cache_enabled_);
    for (const DeviceAutocast& device : devices_) device.restore();
    while (autocast_nesting() > nesting_) {
      if (autocast::decrement_nesting() == 0) autocast::clear_cache();
    }
  }

 private:
  using Undo = std::pair<const void*, std::function<void()>>;

  SavedModes* outer_;
  std::vector<Undo> undo_;
  bool grad_enabled_ = c10::GradMode::is_enabled();
  bool cache_enabled_ = autocast::is_autocast_cache_enabled();
  int nesting_ = autocast_nesting();
  size_t inference_depth_ = inference_mode_depth();
  size_t device_depth_ = default_device_depth();
  DeviceAutocast devices_[5] = {DeviceAutocast(c10::kCPU), DeviceAutocast(c10::kCUDA),
                                DeviceAutocast(c10::kMPS), DeviceAutocast(c10::kXPU),
                                DeviceAutocast(c10::kPrivateUse1)};
};

}  // namespace

bool changes_thread_modes(const ir::Module& module) {
  bool found = false;
  for (const ir::Function& function : module.functions) {
    ir::walk(*function.body, [&](const ir::Node& node) {
      if (node.op != ir::Op::Builtin || (node.effects & ir::kWrites) == 0) return;
      const std::string& name = node.get("name").text;
      found = found || name.starts_with("torch.") || name.starts_with("library.");
    });
  }
  return found;
}

Value restoring_thread_modes(const std::function<Value()>& call) {
  SavedModes saved;  // NOLINT(misc-const-correctness): `before_changing` adds to it.
  try {
    return call();
  } catch (...) {
    saved.restore();
    throw;
  }
}

std::shared_ptr<void> keep_thread_modes() {
  return std::shared_ptr<SavedModes>(new SavedModes, [](const SavedModes* saved) {
    saved->restore();
    delete saved;
  });
}

void before_changing(const void* key, const std::function<std::function<void()>()>& save) {
  if (innermost != nullptr) innermost->note(key, save);
}

}  // namespace rushlight::runtime
