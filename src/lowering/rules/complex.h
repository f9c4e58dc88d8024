#pragma once

#include "lowering/rules/rule.h"

// Complex tensors, which exist only inside a region. Each is an Operand that is opaque for kComplex, whose
// two items are its *planes*: the views `real` and `imag` of one storage. A complex number has its parts for
// items.

namespace rushlight::lowering {

/// The real and the imaginary parts, as nodes of one shape.
struct Pair {
  Node* real = nullptr;
  Node* imaginary = nullptr;
};

Pair times(Builder& b, const Pair& x, const Pair& y);
inline Pair map_parts(const Pair& x, const std::function<Node*(Node*)>& change) {
  return {change(x.real), change(x.imaginary)};
}

/// The tensor itself if it is real, and else its real plane.
const TensorRef& real_plane(const Operand& tensor);
/// A real tensor has zeros for its imaginary parts.
Pair read_pair(Tracer& tracer, const Operand& tensor);
/// A new tensor. Its strides count complex elements.
Operand make_complex(Tracer& tracer, const Pair& value, Nodes strides);
/// `view_as_complex`, with no check of the strides.
Operand as_complex(Tracer& tracer, const TensorRef& pairs);

/// The `text` of a complex tensor that a signature describes, or a module keeps, as its `view_as_real`.
inline constexpr char kComplexPairs[] = "complex";
/// That view, with that text.
Operand as_kept_pairs(Tracer& tracer, const Operand& tensor);

/// Whether a tensor, a number or a dtype in it is complex.
bool involves_complex(const Operand& operand);
/// For a call that involves complex values, to a rule that knows only real ones.
Operand apply_to_complex(const Rule& rule, const Call& call);

Operand get_complex_item(Tracer& tracer, const Operand& tensor, const Operand& index);
void set_complex_item(Tracer& tracer, const Operand& tensor, const Operand& index, const Operand& value);
Operand get_complex_attribute(Tracer& tracer, const Operand& tensor, std::string_view name);
/// Python's arithmetic on numbers, of which one is complex. `name` is the operator's.
Operand complex_arithmetic(Tracer& tracer, std::string_view name, std::span<const Operand> numbers);

}  // namespace rushlight::lowering
