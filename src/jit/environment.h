#pragma once

#include <c10/core/Device.h>
#include <c10/core/DispatchKeySet.h>
#include <c10/core/ScalarType.h>

#include "lowering/signature.h"

namespace rushlight::runtime::jit {

/// The state of the thread and the process that operators depend on. A kernel runs only in the one that it
/// was lowered in.
struct Environment {
  c10::DispatchKeySet included;
  c10::DispatchKeySet excluded;
  c10::ScalarType default_dtype = c10::ScalarType::Float;
  bool grad_enabled = false;
  bool hooks_saved_tensors = false;
  bool has_default_device = false;
  c10::Device default_device = c10::kCPU;
  bool is_deterministic = false;
  bool fills_empty = false;
  uint8_t attention_kernels = 0;
  bool detects_anomalies = false;
  bool has_replaced_kernels = false;

  static Environment current();
  /// Why operators do not have their plain meaning on that device, or null.
  const char* obstacle(c10::Device device) const;
  /// `is_current` says whether the name of the device's type means it.
  lowering::Modes modes(c10::Device device, bool is_current) const;
  bool operator==(const Environment&) const = default;
};

/// The host says whether a kernel of ATen's has been replaced, which the dispatcher cannot be asked.
void set_kernels_replaced(bool replaced);

c10::ScalarType dtype_of(primitives::Element element);
std::optional<primitives::Element> element_of(c10::ScalarType dtype);

}  // namespace rushlight::runtime::jit
