#pragma once

#include "codegen/cpu/maths/number.h"

// The functions of C's maths library, for floats and doubles. docs/speed.md has their error bounds. A lane's
// result never depends on its neighbours.

namespace rushlight::codegen::maths {

// --- exponentials.cpp
Number exp(Number x);
Number expm1(Number x);
/// The denominator of a sigmoid, in fewer steps than its parts take.
Number one_plus_exp(Number x);
Number decay(Number x);
Number sinh(Number x);
Number cosh(Number x);
Number tanh(Number x);
Number erf(Number x);
Number rough_erf(Number x);
/// Of doubles. It is close enough before its last rounding that a result which is a double comes out exactly.
Number exp_of_sum(Sum x);
/// Of doubles, to about 29 bits, and only as far as the range of floats goes.
Number exp2_for_float(Number x);

// --- logarithms.cpp
Number log(Number x);
Number log1p(Number x);
Number log2(Number x);
Number log10(Number x);
Number pow(Number x, Number y);

// --- trigonometry.cpp
Number sin(Number x);
Number cos(Number x);
Number tan(Number x);
Number asin(Number x);
Number acos(Number x);
Number atan(Number x);
Number atan2(Number y, Number x);

// --- remainder.cpp
Number fmod(Number x, Number y);

/// ln 2, in a part with few enough bits to be multiplied exactly by an exponent, and the rest.
inline Sum ln2_like(Number x) {
  if (x.is_single()) return {x.like(0x1.62ep-1), x.like(0x1.0bfbe8e7bcd5ep-15)};
  return {x.like(0x1.62e42feep-1), x.like(0x1.a39ef35793c76p-33)};
}

/// x + x^3 p(x^2)
inline Number odd_polynomial(Number x, Number square, std::span<const double> coefficients) {
  return mul_add(x * square, polynomial(square, coefficients), x);
}

}  // namespace rushlight::codegen::maths
