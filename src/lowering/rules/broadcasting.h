#pragma once

#include <functional>
#include <span>

#include "lowering/rules/rule.h"

namespace rushlight::lowering {

/// The element type that an operator computes in, given that of its operands.
enum class Takes : uint8_t {
  Any,
  /// Not bools.
  Numbers,
  /// Not floats.
  Bits,
  Floats,
  /// Any, with ints and bools made floats.
  AsFloats,
  /// The same, but not floats of 16 bits.
  AsWideFloats,
  AsBools,
};

/// What eager makes of the operands that are Python numbers. Only a tensor has a say in the result's strides.
enum class Numbers : uint8_t { AreTensors, AreSettings };

/// Its second argument is the operands, in one shape and element type.
using Formula = std::function<Node*(const Call&, const Nodes&)>;

/// The first `conditions` operands are bool tensors that take no part in promotion.
Operand broadcast_and_apply(const Call& call, std::span<const Operand> operands, Takes takes,
                            const Formula& formula, Numbers numbers = Numbers::AreTensors,
                            size_t conditions = 0);

/// A number that eager converts to the tensors' dtype `own`, in the type that they are worked out in.
Node* rounded_setting(const Call& call, std::string_view name, Element own, double otherwise);

Operand made_contiguous(const Call& call, const Operand& result);

}  // namespace rushlight::lowering
