// An angle is taken as n quarter turns and a rest of at most an eighth, for which short polynomials do. The
// rest may be 60 bits smaller than the angle, so the larger that is, the more of pi it takes.

#include <cmath>
#include <numbers>
#include <vector>

#include "codegen/cpu/maths/coefficients.h"
#include "codegen/cpu/maths/functions.h"

namespace rushlight::codegen::maths {
namespace {

/// The digits of 2 / pi, of 32 bits each, that a huge angle is multiplied by.
constexpr int kDigits = 6;
constexpr double kDigitMask = 0xffffffff;

/// Payne and Hanek's way, for one double. With x = m 2^e, the bits of 2 / pi before the one for 2^(1 - e) add
/// only whole turns, so the product is taken with those from there on.
Pair reduce_huge(Number x) {
  const Number mantissa = (bits(x) & (0x1p52 - 1)) | 0x1p52;
  const Number first_bit = at_least(((bits(x) >> 52) & 0x7ff) - (x.bias() + 52 - 62), 0);
  std::vector<Number> digits;
  Number carry = mantissa.like(0);
  for (int place = kDigits - 1; place >= 0; --place) {
    const Number index = (first_bit >> 5) + place;
    const Number both = (look_up(kTwoOverPi, index) << 32) | look_up(kTwoOverPi, index + 1);
    const Number factor = (both << (first_bit & 31)) >> 32;
    const Number product = (mantissa & kDigitMask) * factor;
    const Number sum = (product & kDigitMask) + carry;
    digits.insert(digits.begin(), sum & kDigitMask);
    carry = (sum >> 32) + (product >> 32) + (mantissa >> 32) * factor;
  }

  // The first digit has the quarter turns in its top two bits.
  const Number turns = (digits[0] + 0x1p29) >> 30;
  Sum rest = {to_real(digits[0] - (turns << 30), 64), x.like(0)};
  for (int place = 1; place < 4; ++place) {
    const Sum more = exact_sum(rest.high, to_real(digits[place], 64) * std::ldexp(1.0, -32 * place));
    rest = {more.high, rest.low + more.low};
  }
  const Sum angle = exact_product(rest.high, x.like(kHalfPiInDoubles[0]));
  const Number low =
      mul_add(rest.low, kHalfPiInDoubles[0], mul_add(rest.high, kHalfPiInDoubles[1], angle.low));
  return {(angle.high + low) * 0x1p-30, turns};
}

/// Cody and Waite's way, with pi / 2 in parts.
Pair reduce_by(std::span<const double> parts, Number x) {
  const Number shifter = x.like(std::ldexp(1.5, x.fraction_bits()));
  const Number shifted = mul_add(x, 2 * std::numbers::inv_pi, shifter);
  const Number turns = shifted - shifter;
  for (double part : parts) x = mul_add(turns, -part, x);
  return {x, bits(shifted)};
}

/// For an angle that is not negative: the rest, and an int whose low bits are those of n.
Pair reduce(Number x) {
  if (x.is_single()) {
    const auto as_double = [&] {
      const auto [rest, turns] = reduce(to_real(x, 64));
      return Pair(to_real(rest, 32), resize(turns, 32));
    };
    return x.fuses() ? unless(x > 0x1p17, reduce_by(kHalfPiInFloats, x), as_double) : as_double();
  }
  const Pair usual = x.fuses() ? reduce_by(kHalfPiInDoubles, x) : reduce_by(kHalfPiInShortDoubles, x);
  return unless((x > (x.fuses() ? 0x1p44 : 0x1p20)) & (x < kInfinity), usual,
                [&] { return lane_by_lane(x, reduce_huge); });
}

/// The sine and the cosine of a rest.
Pair of_rest(Number r) {
  const Number square = r * r;
  return {odd_polynomial(r, square, r.pick(kSinOfFloat, kSinOfDouble)),
          mul_add(square, polynomial(square, r.pick(kCosOfFloat, kCosOfDouble)), r.like(1))};
}

/// Negated where the top bit of that int is set.
Number flipped(Number x, Number top) { return from_bits(bits(x) ^ (top & bits(x.like(-0.0)))); }

Number sine_of(Number rest, Number turns) {
  const auto [sine, cosine] = of_rest(rest);
  return flipped(select((turns & 1) == 0, sine, cosine), turns << (rest.width() - 2));
}

/// `turns` is 0, 1 or 2.
Number add_quarter_turns(Number angle, Number turns) {
  const std::span<const double> half_pi = angle.pick(kHalfPiInFloats, kHalfPiInDoubles);
  return mul_add(turns, half_pi[0], mul_add(turns, half_pi[1], angle));
}

/// Whether |x| is over 1/2. If it is, acos |x| goes with that, and else asin |x|.
Pair arc_of(Number x) {
  const Number size = abs(x);
  const Number is_far = size > 0.5;
  const Number square = select(is_far, mul_add(size, -0.5, x.like(0.5)), size * size);
  const Number arc =
      odd_polynomial(select(is_far, sqrt(square), size), square, x.pick(kAsinOfFloat, kAsinOfDouble));
  return {is_far, select(is_far, arc + arc, arc)};
}

/// Of a ratio up to 1.
Number small_atan(Number ratio) {
  return odd_polynomial(ratio, ratio * ratio, ratio.pick(kAtanOfFloat, kAtanOfDouble));
}

}  // namespace

Number sin(Number x) {
  const auto [rest, turns] = reduce(abs(x));
  return flipped(sine_of(rest, turns), bits(x));
}

Number cos(Number x) {
  const auto [rest, turns] = reduce(abs(x));
  return sine_of(rest, turns + 1);
}

Number tan(Number x) {
  const auto [rest, turns] = reduce(abs(x));
  const auto [sine, cosine] = of_rest(rest);
  const Number is_even = (turns & 1) == 0;
  return flipped(select(is_even, sine, -cosine) / select(is_even, cosine, sine), bits(x));
}

Number asin(Number x) {
  const auto [is_far, arc] = arc_of(x);
  return copysign(select(is_far, add_quarter_turns(-arc, x.like(1)), arc), x);
}

Number acos(Number x) {
  const auto [is_far, arc] = arc_of(x);
  const Number angle = copysign(arc, x);
  return add_quarter_turns(select(is_far, angle, -angle),
                           select(is_far, select(x < 0, 2, x.like(0)), x.like(1)));
}

Number atan(Number x) {
  const Number size = abs(x);
  const Number is_steep = size > 1;
  const Number angle = small_atan(select(is_steep, 1 / size, size));
  return copysign(select(is_steep, add_quarter_turns(-angle, x.like(1)), angle), x);
}

Number atan2(Number y, Number x) {
  const Number is_steep = abs(y) > abs(x);
  const Number less = abs(select(is_steep, x, y));
  const Number more = abs(select(is_steep, y, x));
  // Two zeros count as flat, and two infinities as a diagonal.
  const Number ratio = select(less == more, select(more == 0, 0, x.like(1)), less / more);
  const Number angle = copysign(small_atan(ratio), x);
  const Number turns = select(is_steep, 1, select(bits(x) < 0, 2, x.like(0)));
  return copysign(add_quarter_turns(select(is_steep, -angle, angle), turns), y);
}

}  // namespace rushlight::codegen::maths
