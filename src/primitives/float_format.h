#pragma once

#include <cmath>

#include "primitives/primitive.h"

namespace rushlight::primitives {

/// The numbers that a type of float holds.
struct FloatFormat {
  /// In binary, with the leading one.
  int digits;
  int highest_exponent;

  double epsilon() const { return std::ldexp(1.0, 1 - digits); }
  double largest() const { return std::ldexp(2 - epsilon(), highest_exponent); }
  double least_normal() const { return std::ldexp(1.0, 1 - highest_exponent); }
  /// It holds every int up to this one.
  int64_t highest_int() const { return int64_t{1} << digits; }
};

constexpr FloatFormat format_of(Element element) {
  if (element == Element::Float16) return {11, 15};
  if (element == Element::BFloat16) return {8, 127};
  return element == Element::Float32 ? FloatFormat{24, 127} : FloatFormat{53, 1023};
}

}  // namespace rushlight::primitives
