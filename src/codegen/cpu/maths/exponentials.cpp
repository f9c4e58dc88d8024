#include <cmath>
#include <numbers>
#include <vector>

#include "codegen/cpu/maths/coefficients.h"
#include "codegen/cpu/maths/functions.h"

namespace rushlight::codegen::maths {
namespace {

// Least-squares fits at Chebyshev nodes, lowest power first: erf(x) / x - 1 in x^2 on [0, 1], and
// log(erfc(x)) in x on [1, 4], weighted by erfc.
constexpr double kErfNearZero[] = {0.128379166,   -0.376126269,    0.112835975,   -0.0268543288,
                                   0.00518931194, -0.000801885499, 7.88249711e-05};
constexpr double kLogErfc[] = {-0.000341962343, -1.12708892,    -0.638142486, -0.103111457,
                               0.0218417071,    -0.00294894595, 0.00018655171};

// Minimax fits, lowest power first: (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2, and erf(x) / x as a ratio of
// polynomials in x^2, up to where erf rounds to 1.
constexpr double kExpOfFloat[] = {0.49999994, 0.166665211, 0.041668389, 0.0083687352, 0.00138145592};
constexpr double kErfAbove[] = {1.12837911,    0.189668238,    0.052668184,
                                0.00373838912, 0.000285059941, 2.06641562e-06};
constexpr double kErfBelow[] = {1, 0.501421869, 0.113819465, 0.014914359, 0.00115738111, 3.82693142e-05};
constexpr double kErfEnd = 3.9;
/// Doubles take Taylor's series.
constexpr int kExpDegreeOfDouble = 13;

/// Beyond this, exp is 0 or infinity.
double limit_of(Number x) { return x.is_single() ? 105 : 746; }
Number within_limits(Number x) { return at_most(at_least(x, -limit_of(x)), limit_of(x)); }
/// The powers of two that `reduce` then gives are normal, even when halved.
Number within_normal_limits(Number x) {
  return at_most(at_least(x, (3 - x.bias()) * std::numbers::ln2), (x.bias() + 1.4) * std::numbers::ln2);
}

/// From an int whose low bits are the exponent's.
Number two_to(Number biased) { return from_bits(biased << biased.fraction_bits()); }

/// Adding this rounds to an integer, and leaves it in the low bits, with `bias` added.
Number shifter(Number x, int bias) { return x.like(std::ldexp(1.5, x.fraction_bits()) + bias); }

/// (exp(r) - 1 - r) / r^2
Number exp_tail(Number r, Number square) {
  if (r.is_single()) {
    // By pairs of terms, which wait less for each other than Horner's do.
    const auto pair = [&](size_t low) { return mul_add(r, kExpOfFloat[low + 1], r.like(kExpOfFloat[low])); };
    const Number high = mul_add(square, kExpOfFloat[4], pair(2));
    return mul_add(square, high, pair(0));
  }
  std::vector<double> series = {0.5};
  for (int degree = 3; degree <= kExpDegreeOfDouble; ++degree) series.push_back(series.back() / degree);
  return polynomial(r, series);
}

/// With exp(x) = 2^n (1 + e), an int whose low bits are n + bias, and the small e.
Pair reduce(Number x, int bias) {
  const Number shifted = mul_add(x, std::numbers::log2e, shifter(x, bias));
  const Number n = shifted - shifter(x, bias);
  const Sum ln2 = ln2_like(x);
  const Number r = mul_add(n, -ln2.low, mul_add(n, -ln2.high, x));
  const Number square = r * r;
  return {bits(shifted), mul_add(square, exp_tail(r, square), r)};
}

/// exp(x) 2^power, by two factors, so that results that are subnormal or overflow come out right.
Number scaled_exp(Number x, int power) {
  const auto [biased, excess] = reduce(x, 2 * x.bias() + power);
  const Number half = biased >> 1;
  const Number scale = two_to(half);
  return mul_add(excess, scale, scale) * two_to(biased - half);
}

Number half_exp(Number size) { return scaled_exp(at_most(size, limit_of(size)), -1); }

}  // namespace

Number exp(Number x) { return scaled_exp(within_limits(x), 0); }

/// It has no use for subnormal numbers, so one factor will do. That is halved, so as not to overflow early.
Number one_plus_exp(Number x) {
  const auto [biased, excess] = reduce(within_normal_limits(x), x.bias() - 1);
  return mul_add(mul_add(excess, 2, x.like(2)), two_to(biased), x.like(1));
}

Number expm1(Number x) {
  const auto [biased, excess] = reduce(within_normal_limits(x), x.bias() - 1);
  const Number scale = two_to(biased);
  const Number half = mul_add(scale, excess, scale - 0.5);
  // Near zero the power is 1, and halving would cost a subnormal number its last bit.
  return copysign(select(abs(x) < 0.25, excess, half + half), x);
}

/// At the limit the exponent's bits are all 0, and so is the factor.
Number decay(Number x) {
  const auto [biased, excess] = reduce(at_least(x, -x.bias() * std::numbers::ln2), x.bias());
  const Number scale = two_to(biased);
  return mul_add(excess, scale, scale);
}

Number sinh(Number x) {
  const Number size = abs(x);
  const Number half = half_exp(size);
  const Number near = odd_polynomial(size, size * size, x.pick(kSinhOfFloat, kSinhOfDouble));
  return copysign(select(size < 1, near, half - 0.25 / half), x);
}

Number cosh(Number x) {
  const Number half = half_exp(abs(x));
  return at_least(half + 0.25 / half, 1);
}

/// e / (e + 2) with e = expm1(2|x|), which does not cancel near zero.
Number tanh(Number x) {
  const Number size = at_most(abs(x), 20);
  const auto [biased, excess] = reduce(size + size, x.bias());
  const Number scale = two_to(biased);
  const Number e = mul_add(scale, excess, scale - 1);
  return copysign(e / (e + 2), x);
}

Number erf(Number x) {
  const Number size = at_most(abs(x), x.is_single() ? 4 : 6);
  const Number near =
      mul_add(size, polynomial(size * size, x.pick(kErfNearZero, kErfNearZeroOfDouble)), size);
  const auto [biased, excess] =
      reduce(x.is_single() ? polynomial(size, kLogErfc) : polynomial(size - 1, kLogErfcOfDouble), x.bias());
  const Number far = mul_add(-1 - excess, two_to(biased), x.like(1));
  return copysign(select(size > 1, far, near), x);
}

/// Past the end of the fit the ratio stands still, and x takes the result beyond 1.
Number rough_erf(Number x) {
  if (!x.is_single()) return erf(x);
  const Number square = at_most(x * x, kErfEnd * kErfEnd);
  const Number above = polynomial(square, kErfAbove);
  return at_most(at_least(x * (above / polynomial(square, kErfBelow)), -1), 1);
}

Number exp_of_sum(Sum x) {
  const Number high = within_limits(x.high);
  const Number low = select(high != x.high, 0, x.low);
  const Number shifted = mul_add(high, std::numbers::log2e, shifter(high, 2 * high.bias()));
  const Number n = shifted - shifter(high, 2 * high.bias());
  const Sum ln2 = ln2_like(high);
  // Where the second is the larger, both are too small for their rounding to count.
  const Sum r = exact_sum(mul_add(n, -ln2.high, high), mul_add(n, -ln2.low, low));
  const Number square = r.high * r.high;
  const Number tail = mul_add(square, exp_tail(r.high, square), mul_add(r.low, r.high, r.low));
  const Sum head = exact_sum(high.like(1), r.high);
  const Number half = bits(shifted) >> 1;
  return (head.high + (head.low + tail)) * two_to(half) * two_to(bits(shifted) - half);
}

Number exp2_for_float(Number x) {
  constexpr double kLimit = 200;
  const Number limited = at_most(at_least(x, -kLimit), kLimit);
  const Number shifted = limited + shifter(x, x.bias());
  const Number r = limited - (shifted - shifter(x, x.bias()));
  const Number scale = two_to(bits(shifted));
  return mul_add(polynomial(r, kExp2), r * scale, scale);
}

}  // namespace rushlight::codegen::maths
