#pragma once

#include <c10/core/DeviceType.h>
#include <c10/core/ScalarType.h>

// From ATen/autocast_mode.h, which includes every operator and takes half a minute to compile.
namespace at::autocast {
bool is_autocast_enabled(c10::DeviceType device_type);
void set_autocast_enabled(c10::DeviceType device_type, bool enabled);
c10::ScalarType get_autocast_dtype(c10::DeviceType device_type);
void set_autocast_dtype(c10::DeviceType device_type, c10::ScalarType dtype);
bool is_autocast_cache_enabled();
void set_autocast_cache_enabled(bool enabled);
int increment_nesting();
int decrement_nesting();
void clear_cache();
}  // namespace at::autocast
