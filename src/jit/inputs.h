#pragma once

#include <c10/util/SmallVector.h>

#include "interpreter/code.h"
#include "jit/environment.h"
#include "lowering/inputs.h"

// A frame's values as a region's inputs: described to lowering once, and checked against that on each call.

namespace rushlight::runtime::jit {

using kernel::Word;

/// The signature of the values that a frame has now. A backward pass has its cotangents in the registers
/// after the function's own.
class FrameSignature final : public lowering::Signature {
 public:
  FrameSignature(const Frame& frame, const Environment& environment);

  lowering::ValueForm describe(const lowering::Source& source, std::span<const int> path) const override;

 private:
  const Frame& frame_;
};

/// An input, with what else a call must have in common with the one that was lowered.
struct Input : lowering::Input {
  /// Its register, or -1 for a slot or an item.
  int in_register = -1;
  const ir::Class* type = nullptr;
  c10::DispatchKeySet keys;
  c10::ScalarType dtype = c10::ScalarType::Undefined;
  bool requires_grad = false;
  /// The value itself, where that is what the region was lowered for: a str, a dtype, a frozen tensor.
  Value exact;
  const void* frozen_data = nullptr;
};

/// For a region that has just been lowered from this frame.
std::vector<Input> inputs_like(std::span<const lowering::Input> lowered, const Frame& frame);

/// The value of each input in one call.
using Found = c10::SmallVector<const Value*, 32>;

/// Whether the frame's values are as `inputs` describe. If so they are in `found` and `words`.
bool gather(std::span<const Input> inputs, const Frame& frame, Found& found, Word* words);
/// Whether a tensor that must stand apart shares memory with another.
bool has_overlap(std::span<const Input> inputs, const Found& found);

}  // namespace rushlight::runtime::jit
