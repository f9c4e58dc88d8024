#include <cmath>

#include "codegen/cpu/maths/functions.h"

namespace rushlight::codegen::maths {
namespace {

/// The greatest power of two that is no more than a normal number, or 0 for a subnormal one.
Number leading_bit(Number x) { return from_bits(bits(x) & bits(x.like(kInfinity))); }

/// For a quotient so short that each step is exact. One that has been rounded up leaves a negative rest.
Number divide_once(Number x, Number divisor) {
  const Number quotient = trunc(x / divisor);
  const Sum parts = halves(divisor);
  const Number rest =
      x.fuses() ? mul_add(-quotient, divisor, x) : (x - quotient * parts.high) - quotient * parts.low;
  return select(rest < 0, rest + divisor, rest);
}

}  // namespace

/// Long division, which is exact. Most quotients take one step.
Number fmod(Number x, Number y) {
  const Number divisor = abs(y);
  const Number normal = select(divisor < 1, divisor * 0x1p64, divisor);
  const Number mantissa = from_bits(bits(normal) - bits(leading_bit(normal)) + bits(x.like(1)));
  const int digits = (x.fuses() ? x.fraction_bits() : x.fraction_bits() / 2) - 1;
  const Number start = select((abs(x) < kInfinity) & (divisor > 0), abs(x), x.like(kNaN));
  const Number rest = repeat(
      start, [&](Number left) { return left >= divisor; },
      [&](Number left) {
        const Number scaled = mantissa * (leading_bit(left) * std::ldexp(1.0, -digits));
        return divide_once(left, select(scaled > divisor, scaled, divisor));
      });
  return copysign(rest, x);
}

}  // namespace rushlight::codegen::maths
