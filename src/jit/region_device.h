#pragma once

#include <c10/core/Device.h>

#include "interpreter/code.h"
#include "jit/environment.h"

// A region has its tensors on one device, which is chosen before it is lowered.

namespace rushlight::runtime::jit {

struct RegionDevice {
  /// That of the first tensor or factory from the head on, if it is a GPU, and else the CPU.
  static RegionDevice choose(const ir::Node& head, const Frame& frame, const Environment& environment);

  /// Whether the choice would be the same for this frame.
  bool would_be_chosen(const Frame& frame) const;

  c10::Device device = c10::kCPU;
  /// Whether the name of its type, with no index, means it.
  bool is_current = true;
  /// If not, there has been no choice.
  bool fuses_on_gpus = false;
  /// The register, or the complement of the slot, whose value has decided, and the device of that.
  std::optional<std::pair<int, c10::Device>> witness;
};

}  // namespace rushlight::runtime::jit
