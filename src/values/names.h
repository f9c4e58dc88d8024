#pragma once

#include <string>
#include <string_view>

#include "values/value.h"

namespace rushlight::runtime {

inline constexpr ir::Type kNamedByTorch = Kind::Dtype | Kind::Device | Kind::Layout | Kind::MemoryFormat;

/// Torch's name for a value of those kinds, without "torch.": "float32", "cuda:0", "strided".
std::string torch_name(const Value& value);
/// The reverse. Raises for a name that this torch does not have.
Value value_named(Kind kind, std::string_view name);

/// A device, or the str or int that stands for one.
c10::Device to_device(const Value& value);
/// The same, for a device that is about to get a tensor. See `prepare_device`.
c10::Device ready_device(const Value& value);

}  // namespace rushlight::runtime
