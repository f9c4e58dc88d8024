#pragma once

#include "lowering/rules/rule.h"

// A tensor's place in autograd, as a whole method may ask for it and change it.

namespace rushlight::lowering {

/// `tensor.grad`, `tensor.is_leaf` or `tensor.data`. Empty for any other name.
std::optional<Operand> get_autograd_attribute(Tracer& tracer, const TensorRef& tensor, std::string_view name);
/// `tensor.grad = value`, or the same for `requires_grad` or `data`.
void set_attribute(Tracer& tracer, const TensorRef& tensor, std::string_view name, const Operand& value);
void set_requires_grad(Tracer& tracer, const TensorRef& tensor, bool wanted);
/// `tensor.detach_()` and `tensor.retain_grad()`.
Operand forget_history(const Call& call);
Operand retain_gradient(const Call& call);

/// Whether it is a parameter whose `grad` may hold what earlier calls added. A library does not keep that.
bool has_earlier_gradient(const Tracer& tracer, int storage);
/// Adds to the `grad` of a storage's tensor.
void accumulate_gradient(Tracer& tracer, int storage, Node* gradient);

}  // namespace rushlight::lowering
