#pragma once

#include <algorithm>
#include <cmath>
#include <compare>
#include <cstdint>
#include <optional>
#include <utility>

#include "ir/op.h"

// What the IR's arithmetic means on Python's ints and floats. The passes fold literals with it, and the run
// time adds the other kinds of value and the exceptions. It is in line, for the interpreter's speed.

namespace rushlight::ir {

/// Whether the operation gives a bool for two bools.
constexpr bool keeps_bools(Op op) { return op == Op::BitAnd || op == Op::BitOr || op == Op::BitXor; }

/// Whether a comparison holds of two values that stand in this order.
constexpr bool holds(Op comparison, std::partial_ordering order) {
  switch (comparison) {
    case Op::Eq:
      return std::is_eq(order);
    case Op::Ne:
      return std::is_neq(order);
    case Op::Lt:
      return std::is_lt(order);
    case Op::Le:
      return std::is_lteq(order);
    case Op::Gt:
      return std::is_gt(order);
    default:
      return std::is_gteq(order);
  }
}

/// Empty where Python would raise, or give a float, or an int that does not fit.
inline std::optional<int64_t> int_arithmetic(Op op, int64_t a, int64_t b) {
  int64_t result = 0;
  switch (op) {
    case Op::Add:
      return __builtin_add_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case Op::Sub:
      return __builtin_sub_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case Op::Mul:
      return __builtin_mul_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case Op::FloorDiv:
      if (b == 0 || (b == -1 && a == INT64_MIN)) return std::nullopt;
      return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    case Op::Mod:
      if (b == 0) return std::nullopt;
      result = b == -1 ? 0 : a % b;
      return result != 0 && (result < 0) != (b < 0) ? result + b : result;
    case Op::Pow:
      if (b < 0) return std::nullopt;
      for (result = 1; b > 0; b /= 2) {
        if (b % 2 == 1 && __builtin_mul_overflow(result, a, &result)) return std::nullopt;
        if (b > 1 && __builtin_mul_overflow(a, a, &a)) return std::nullopt;
      }
      return result;
    case Op::LShift:
      if (b < 0 || (a != 0 && (b > 63 || (a << b) >> b != a))) return std::nullopt;
      return a == 0 ? 0 : a << b;
    case Op::RShift:
      return b < 0 ? std::nullopt : std::optional(a >> std::min<int64_t>(b, 63));
    case Op::BitAnd:
      return a & b;
    case Op::BitOr:
      return a | b;
    case Op::BitXor:
      return a ^ b;
    default:
      return std::nullopt;
  }
}

/// The quotient and remainder, as CPython's float_divmod rounds them. `b` is not zero.
inline std::pair<double, double> float_divmod(double a, double b) {
  double remainder = std::fmod(a, b);
  double quotient = (a - remainder) / b;
  if (remainder == 0) {
    remainder = std::copysign(0.0, b);
  } else if ((b < 0) != (remainder < 0)) {
    remainder += b;
    quotient -= 1;
  }
  if (quotient == 0) return {std::copysign(0.0, a / b), remainder};
  const double floored = std::floor(quotient);
  return {quotient - floored > 0.5 ? floored + 1 : floored, remainder};
}

/// Empty where Python would raise, and for a power, which may be complex.
inline std::optional<double> float_arithmetic(Op op, double a, double b) {
  switch (op) {
    case Op::Add:
      return a + b;
    case Op::Sub:
      return a - b;
    case Op::Mul:
      return a * b;
    case Op::TrueDiv:
      return b == 0 ? std::nullopt : std::optional(a / b);
    case Op::FloorDiv:
      return b == 0 ? std::nullopt : std::optional(float_divmod(a, b).first);
    case Op::Mod:
      return b == 0 ? std::nullopt : std::optional(float_divmod(a, b).second);
    default:
      return std::nullopt;
  }
}

}  // namespace rushlight::ir
