#pragma once

#include <span>
#include <string>

#include "primitives/primitive.h"

// Scalars in CUDA C++, in the names of prelude.h. Each operand is a name or a literal.

namespace rushlight::codegen::gpu {

using primitives::Element;
using primitives::Prim;

/// The C++ type of an element in a register, and in memory.
std::string type_of(Element element);
std::string stored_type_of(Element element);
std::string from_stored(Element element, const std::string& stored);
std::string to_stored(Element element, const std::string& value);

std::string literal(Element element, primitives::Word value);
/// In quotes, whatever bytes it has.
std::string string_literal(std::string_view text);
/// A pointwise primitive, for a variable of the type of `to`. `from` is the element of its last operand.
std::string formula(Prim prim, Element from, Element to, std::span<const std::string> operands);

}  // namespace rushlight::codegen::gpu
