#pragma once

#include "lowering/rules/rule.h"
#include "lowering/rules/twister.h"

// What the rules that draw random numbers share: which generator, and which element gets which number.

namespace rushlight::lowering {

/// Draws a row of numbers.
using Sampler = std::function<Node*(Twister&, Amount)>;

/// A value of this shape, whose elements are drawn in this order. `generator` is None for the default one.
Node* draw(Tracer& tracer, const Operand& generator, const Shape& shape, const Order& order,
           const Sampler& sampler);
/// The same for a tensor that is filled in place, which eager goes through in the order of its memory.
Node* draw_for(Tracer& tracer, const Operand& generator, const TensorRef& tensor, const Sampler& sampler);
Sampler uniform_sampler(Element element);

/// Bools for `tensor.bernoulli_(chance)`, where that is a Float64 scalar.
Node* draw_bernoulli(Tracer& tracer, const Operand& generator, const TensorRef& tensor, Node* chance);
/// Float64s for `tensor.exponential_()`.
Node* draw_exponential(Tracer& tracer, const Operand& generator, const TensorRef& tensor);

/// `dropout` in training, of a row-major value inside another operator. It is in training.cpp.
Node* dropped_out(Tracer& tracer, Node* x, const Operand& chance);

/// For a built-in that makes, seeds, saves or restores a generator in a whole method. Empty for any other.
std::optional<Operand> lower_generator_builtin(Tracer& tracer, std::string_view name,
                                               std::span<const Operand> inputs);

}  // namespace rushlight::lowering
