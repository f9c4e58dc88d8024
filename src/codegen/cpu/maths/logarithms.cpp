// With x = 2^k (1 + f) and s = f / (2 + f), log(1 + f) is 2 atanh(s), whose series is short.

#include <cmath>
#include <numbers>
#include <vector>

#include "codegen/cpu/maths/coefficients.h"
#include "codegen/cpu/maths/functions.h"

namespace rushlight::codegen::maths {
namespace {

/// k and f, with 1 + f within a factor of sqrt(2) of 1.
Pair split(Number x) {
  const Number subnormal = x < std::ldexp(1.0, 1 - x.bias());
  const Number normal = bits(select(subnormal, x * 0x1p64, x));
  const Number power = shift_with_sign(normal - bits(x.like(std::numbers::sqrt2 / 2)), x.fraction_bits());
  const Number f = from_bits(normal - (power << x.fraction_bits())) - 1;
  const Number k = to_real(resize(power, 32), x.width());
  return {select(subnormal, k - 64, k), f};
}

/// log(1 + f) - f + extra
Number log_tail(Number f, Number extra) {
  const Number s = f / (f + 2);
  const Number square = s * s;
  std::vector<double> series;
  for (int n = 1; n <= (f.is_single() ? 4 : 10); ++n) series.push_back(2.0 / (2 * n + 1));
  const Number half_square = f * 0.5 * f;
  return mul_add(s, mul_add(square, polynomial(square, series), half_square), extra) - half_square;
}

/// The logarithm of x, given what it is where x is positive and finite.
Number with_edges(Number x, Number logarithm) {
  return select(!(x >= 0), kNaN, select(x == 0, -kInfinity, select(x == kInfinity, x, logarithm)));
}

/// log(1 + f) times a constant in two parts, plus `extra`.
Number scaled_log(Number f, std::span<const double> factor, Number extra) {
  return mul_add(f, factor[0], mul_add(log_tail(f, f.like(0)), factor[0], mul_add(f, factor[1], extra)));
}

/// To about 66 bits, since a power multiplies its error by up to 700.
Sum precise_log(Number x) {
  const auto [k, f] = split(x);
  const Sum divisor = exact_sum(x.like(2), f);
  const Number inverse = 1 / divisor.high;
  const Number s = f * inverse;
  const Sum undone = exact_product(s, divisor.high);
  const Number error_of_s = (((f - undone.high) - undone.low) - s * divisor.low) * inverse;

  const Sum square = exact_product(s, s);
  const Number z = square.high;
  const Sum cube = exact_product(z, s);
  const Sum factor = exact_sum(x.like(kTwoThirds[0]), z * polynomial(z, kLogTail));
  const Sum tail = exact_product(cube.high, factor.high);
  Number low = mul_add(cube.high, factor.low + kTwoThirds[1], tail.low);
  low = mul_add(mul_add(square.low, s, cube.low), factor.high, low);
  // The derivative of the series is 2 / (1 - z).
  low = mul_add(error_of_s + error_of_s, mul_add(z, z + 1, x.like(1)), low);

  const Sum ln2 = ln2_like(x);
  const Sum series = exact_sum(s + s, tail.high);
  const Sum whole = exact_sum(k * ln2.high, series.high);
  return exact_sum(whole.high, mul_add(k, ln2.low, (low + series.low) + whole.low));
}

/// Floats are raised in doubles.
Number positive_power(Number x, Number y) {
  if (x.is_single()) {
    const auto [k, narrow_f] = split(x);
    const Number f = to_real(narrow_f, 64);
    const Number s = f / (f + 2);
    const Number logarithm = mul_add(s, polynomial(s * s, kLog2Ratio), to_real(with_edges(x, k), 64));
    return to_real(exp2_for_float(to_real(y, 64) * logarithm), 32);
  }
  const Sum logarithm = precise_log(x);
  const Sum product = exact_product(y, with_edges(x, logarithm.high));
  return exp_of_sum({product.high, mul_add(y, logarithm.low, product.low)});
}

}  // namespace

Number log(Number x) {
  const auto [k, f] = split(x);
  const Sum ln2 = ln2_like(x);
  return with_edges(x, mul_add(k, ln2.high, log_tail(f, k * ln2.low) + f));
}

/// What the rounding of 1 + x has lost goes in by the derivative.
Number log1p(Number x) {
  const Number sum = x + 1;
  const auto [k, f] = split(sum);
  const Sum ln2 = ln2_like(x);
  const Number tail = log_tail(f, mul_add(k, ln2.low, (x - (sum - 1)) / sum));
  return copysign(with_edges(sum, mul_add(k, ln2.high, tail + f)), x);
}

Number log2(Number x) {
  const auto [k, f] = split(x);
  return with_edges(x, k + scaled_log(f, x.pick(kLog2OfEInFloats, kLog2OfEInDoubles), x.like(0)));
}

Number log10(Number x) {
  const auto [k, f] = split(x);
  const std::span<const double> of_two = x.pick(kLog10Of2InShortFloats, kLog10Of2InShortDoubles);
  const Number rest = scaled_log(f, x.pick(kLog10OfEInFloats, kLog10OfEInDoubles), k * of_two[1]);
  return with_edges(x, mul_add(k, of_two[0], rest));
}

Number pow(Number x, Number y) {
  const Number is_one = (y == 0) | (x == 1) | ((x == -1) & (abs(y) == kInfinity));
  const Number size = select(is_one, 1, positive_power(abs(x), y));
  const Number is_whole = nearest(y) == y;
  const Number is_odd = is_whole & (nearest(y * 0.5) != y * 0.5);
  return select((x < 0) & (x > -kInfinity) & !is_whole, kNaN, select(is_odd, copysign(size, x), size));
}

}  // namespace rushlight::codegen::maths
