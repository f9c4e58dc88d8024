#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <utility>

// Arithmetic that writes LLVM's instructions, so that a function reads as its formula does.

namespace llvm {
class IRBuilderBase;
class Value;
}  // namespace llvm

namespace rushlight::codegen::maths {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// What the processor has instructions for.
struct Arithmetic {
  /// A multiply-add that rounds once.
  bool fuses = false;
  /// `floor` and the like.
  bool rounds = true;
};

/// A float, a signed int or a bool, or a vector of them. A comparison with a NaN is false, but for `!=`.
class Number {
 public:
  Number(llvm::IRBuilderBase& ir, Arithmetic arithmetic, llvm::Value* value)
      : ir_(&ir), arithmetic_(arithmetic), value_(value) {}

  llvm::IRBuilderBase& ir() const { return *ir_; }
  llvm::Value* value() const { return value_; }
  Number with(llvm::Value* value) const { return {*ir_, arithmetic_, value}; }
  /// A constant of this type.
  Number like(double constant) const;

  /// Of one lane, in bits.
  int width() const;
  bool is_single() const { return width() == 32; }
  bool fuses() const { return arithmetic_.fuses; }
  bool rounds() const { return arithmetic_.rounds; }
  int fraction_bits() const { return is_single() ? 23 : 52; }
  int bias() const { return is_single() ? 127 : 1023; }
  /// The constants for floats of this width.
  std::span<const double> pick(std::span<const double> single, std::span<const double> wide) const {
    return is_single() ? single : wide;
  }

 private:
  llvm::IRBuilderBase* ir_;
  Arithmetic arithmetic_;
  llvm::Value* value_;
};

#define RUSHLIGHT_OPERATOR(sign)                                               \
  Number operator sign(Number a, Number b);                                    \
  inline Number operator sign(Number a, double b) { return a sign a.like(b); } \
  inline Number operator sign(double a, Number b) { return b.like(a) sign b; }
RUSHLIGHT_OPERATOR(+)
RUSHLIGHT_OPERATOR(-)
RUSHLIGHT_OPERATOR(*)
RUSHLIGHT_OPERATOR(/)
RUSHLIGHT_OPERATOR(&)
RUSHLIGHT_OPERATOR(|)
RUSHLIGHT_OPERATOR(^)
RUSHLIGHT_OPERATOR(<<)
// It shifts zeros in.
RUSHLIGHT_OPERATOR(>>)
RUSHLIGHT_OPERATOR(<)
RUSHLIGHT_OPERATOR(>)
RUSHLIGHT_OPERATOR(>=)
RUSHLIGHT_OPERATOR(==)
RUSHLIGHT_OPERATOR(!=)
#undef RUSHLIGHT_OPERATOR
Number operator-(Number x);
Number operator!(Number x);

Number select(Number condition, Number if_so, Number if_not);
inline Number select(Number condition, double if_so, Number if_not) {
  return select(condition, if_not.like(if_so), if_not);
}
// A NaN passes through both.
inline Number at_most(Number x, double limit) { return select(limit < x, limit, x); }
inline Number at_least(Number x, double limit) { return select(limit > x, limit, x); }

Number abs(Number x);
Number sqrt(Number x);
/// With the sign of `sign`.
Number copysign(Number x, Number sign);
Number mul_add(Number a, Number b, Number c);
inline Number mul_add(Number a, double b, Number c) { return mul_add(a, a.like(b), c); }
/// The lowest power comes first.
Number polynomial(Number x, std::span<const double> coefficients);

Number floor(Number x);
Number ceil(Number x);
Number trunc(Number x);
/// Halves go to the even neighbour.
Number nearest(Number x);

Number bits(Number real);
Number from_bits(Number integer);
Number shift_with_sign(Number integer, int places);
/// The value of a float or an int, as a float of this width.
Number to_real(Number x, int width);
/// An int's low bits, or it with zeros above.
Number resize(Number integer, int width);
/// For a scalar index. The item is as wide as that.
Number look_up(std::span<const uint32_t> table, Number index);

/// A float, and a much smaller one to be added to it.
struct Sum {
  Number high;
  Number low;
};
/// `large` is 0, or its exponent is no less than that of `small`.
Sum exact_sum(Number large, Number small);
/// The first part has at most half the bits, so that a product of two such is exact.
Sum halves(Number x);
Sum exact_product(Number a, Number b);

using Pair = std::pair<Number, Number>;
/// `usual`, but for the lanes that are `rare`. The code for those is run only if there are any.
Pair unless(Number rare, const Pair& usual, const std::function<Pair()>& otherwise);
/// Loops over the lanes of x, with code for one.
Pair lane_by_lane(Number x, const std::function<Pair(Number)>& function);
/// Steps each lane on until its condition fails.
Number repeat(Number start, const std::function<Number(Number)>& condition,
              const std::function<Number(Number)>& step);

}  // namespace rushlight::codegen::maths
