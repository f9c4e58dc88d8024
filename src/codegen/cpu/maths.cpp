#include "codegen/cpu/maths.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

namespace rushlight::codegen {
namespace {

using llvm::Value;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// What depends on the width of a float.
struct Format {
  int fraction_bits;
  int bias;
  /// ln 2, in a part with few enough bits to be multiplied exactly, and the rest.
  double ln2_high;
  double ln2_low;
  /// Beyond this, exp is 0 or infinity.
  double exp_limit;
  /// Where the series of log may stop.
  int log_terms;
};
constexpr Format kSingle = {23, 127, 0x1.62ep-1, 0x1.0bfbe8e7bcd5ep-15, 105, 4};
constexpr Format kDouble = {52, 1023, 0x1.62e42feep-1, 0x1.a39ef35793c76p-33, 746, 10};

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

class Maths {
 public:
  Maths(llvm::IRBuilder<>& ir, llvm::Type* type)
      : ir_(ir),
        type_(type),
        bits_type_(type->getWithNewType(ir.getIntNTy(type->getScalarSizeInBits()))),
        format_(type->getScalarType()->isFloatTy() ? kSingle : kDouble) {}

  Value* exp(Value* x) {
    const auto [biased, excess] =
        reduce(at_most(at_least(x, -format_.exp_limit), format_.exp_limit), 2 * format_.bias);
    // Two factors, so that results that are subnormal or overflow come out right.
    Value* half = ir_.CreateLShr(biased, 1);
    Value* scale = two_to(half);
    return ir_.CreateFMul(mul_add(excess, scale, scale), two_to(ir_.CreateSub(biased, half)));
  }

  /// It has no use for subnormal numbers, so one factor will do. That is halved, so as not to overflow early.
  Value* one_plus_exp(Value* x) {
    const auto [biased, excess] =
        reduce(at_most(at_least(x, -normal_limit()), overflow_limit()), format_.bias - 1);
    return mul_add(mul_add(excess, real(2), real(2)), two_to(biased), real(1));
  }

  Value* expm1(Value* x) {
    const auto [biased, excess] =
        reduce(at_most(at_least(x, -normal_limit()), overflow_limit()), format_.bias - 1);
    Value* scale = two_to(biased);
    Value* half = mul_add(scale, excess, ir_.CreateFSub(scale, real(0.5)));
    // Near zero the power is 1, and halving would cost a subnormal number its last bit.
    Value* result =
        ir_.CreateSelect(ir_.CreateFCmpOLT(abs(x), real(0.25)), excess, ir_.CreateFAdd(half, half));
    return ir_.CreateCopySign(result, x);
  }

  /// At the limit the exponent's bits are all 0, and so is the factor.
  Value* decay(Value* x) {
    const auto [biased, excess] = reduce(at_least(x, -format_.bias * std::numbers::ln2), format_.bias);
    Value* scale = two_to(biased);
    return mul_add(excess, scale, scale);
  }

  /// e / (e + 2) with e = expm1(2|x|), which does not cancel near zero.
  Value* tanh(Value* x) {
    Value* size = at_most(abs(x), 20);
    const auto [biased, excess] = reduce(ir_.CreateFAdd(size, size), format_.bias);
    Value* scale = two_to(biased);
    Value* e = mul_add(scale, excess, ir_.CreateFSub(scale, real(1)));
    return ir_.CreateCopySign(ir_.CreateFDiv(e, ir_.CreateFAdd(e, real(2))), x);
  }

  /// Past the end of the fit the ratio stands still, and x takes the result beyond 1.
  Value* rough_erf(Value* x) {
    Value* square = at_most(ir_.CreateFMul(x, x), kErfEnd * kErfEnd);
    Value* ratio = ir_.CreateFDiv(polynomial(square, kErfAbove), polynomial(square, kErfBelow));
    return at_most(at_least(ir_.CreateFMul(x, ratio), -1), 1);
  }

  /// With x = 2^k (1 + f) and s = f / (2 + f), log(1 + f) is 2 atanh(s), whose series is short.
  Value* log(Value* x) {
    Value* subnormal = ir_.CreateFCmpOLT(x, real(std::ldexp(1.0, 1 - format_.bias)));
    Value* normal = ir_.CreateSelect(subnormal, ir_.CreateFMul(x, real(0x1p64)), x);
    Value* power = ir_.CreateAShr(ir_.CreateSub(bits(normal), bits(real(std::numbers::sqrt2 / 2))),
                                  format_.fraction_bits);
    Value* mantissa = ir_.CreateSub(bits(normal), ir_.CreateShl(power, format_.fraction_bits));
    Value* f = ir_.CreateFSub(ir_.CreateBitCast(mantissa, type_), real(1));
    Value* k = ir_.CreateSIToFP(ir_.CreateTrunc(power, bits_type_->getWithNewBitWidth(32)), type_);
    k = ir_.CreateSelect(subnormal, ir_.CreateFSub(k, real(64)), k);

    Value* s = ir_.CreateFDiv(f, ir_.CreateFAdd(f, real(2)));
    Value* square = ir_.CreateFMul(s, s);
    std::vector<double> series;
    for (int n = 1; n <= format_.log_terms; ++n) series.push_back(2.0 / (2 * n + 1));
    Value* half_f2 = ir_.CreateFMul(ir_.CreateFMul(f, real(0.5)), f);
    Value* small = mul_add(s, mul_add(square, polynomial(square, series), half_f2),
                           ir_.CreateFMul(k, real(format_.ln2_low)));
    Value* result = mul_add(k, real(format_.ln2_high), ir_.CreateFAdd(ir_.CreateFSub(small, half_f2), f));

    result = ir_.CreateSelect(ir_.CreateFCmpOEQ(x, real(kInfinity)), x, result);
    result = ir_.CreateSelect(ir_.CreateFCmpOEQ(x, real(0)), real(-kInfinity), result);
    return ir_.CreateSelect(ir_.CreateFCmpULT(x, real(0)), llvm::ConstantFP::getNaN(type_), result);
  }

  Value* erf(Value* x) {
    Value* size = at_most(abs(x), 4);
    Value* near = mul_add(size, polynomial(ir_.CreateFMul(size, size), kErfNearZero), size);
    const auto [biased, excess] = reduce(polynomial(size, kLogErfc), format_.bias);
    Value* far = mul_add(ir_.CreateFSub(real(-1), excess), two_to(biased), real(1));
    return ir_.CreateCopySign(ir_.CreateSelect(ir_.CreateFCmpOGT(size, real(1)), far, near), x);
  }

 private:
  Value* real(double value) { return llvm::ConstantFP::get(type_, value); }
  Value* bits(Value* x) { return ir_.CreateBitCast(x, bits_type_); }
  Value* abs(Value* x) { return ir_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x); }
  // A NaN passes through both.
  Value* at_most(Value* x, double limit) {
    return ir_.CreateSelect(ir_.CreateFCmpOLT(real(limit), x), real(limit), x);
  }
  Value* at_least(Value* x, double limit) {
    return ir_.CreateSelect(ir_.CreateFCmpOGT(real(limit), x), real(limit), x);
  }
  Value* mul_add(Value* a, Value* b, Value* c) {
    return ir_.CreateIntrinsic(llvm::Intrinsic::fmuladd, {type_}, {a, b, c});
  }

  Value* polynomial(Value* x, llvm::ArrayRef<double> coefficients) {
    Value* sum = real(coefficients.back());
    for (double coefficient : llvm::reverse(coefficients.drop_back()))
      sum = mul_add(sum, x, real(coefficient));
    return sum;
  }

  /// The powers of two that `reduce` then gives are normal, even when halved.
  double normal_limit() const { return (format_.bias - 3) * std::numbers::ln2; }
  double overflow_limit() const { return (format_.bias + 1.4) * std::numbers::ln2; }

  /// From an int whose low bits are the exponent's.
  Value* two_to(Value* biased) {
    return ir_.CreateBitCast(ir_.CreateShl(biased, format_.fraction_bits), type_);
  }

  /// With exp(x) = 2^n (1 + e), an int whose low bits are n + bias, and the small e.
  std::pair<Value*, Value*> reduce(Value* x, int bias) {
    // Adding this rounds to an integer, and leaves it in the low bits.
    Value* shifter = real(std::ldexp(1.5, format_.fraction_bits) + bias);
    Value* shifted = mul_add(x, real(std::numbers::log2e), shifter);
    Value* n = ir_.CreateFSub(shifted, shifter);
    Value* r = mul_add(n, real(-format_.ln2_low), mul_add(n, real(-format_.ln2_high), x));
    Value* square = ir_.CreateFMul(r, r);
    if (&format_ == &kSingle) {
      // By pairs of terms, which wait less for each other than Horner's do.
      const auto pair = [&](size_t low) {
        return mul_add(r, real(kExpOfFloat[low + 1]), real(kExpOfFloat[low]));
      };
      Value* high = mul_add(square, real(kExpOfFloat[4]), pair(2));
      return {bits(shifted), mul_add(square, mul_add(square, high, pair(0)), r)};
    }
    std::vector<double> series = {0.5};
    for (int degree = 3; degree <= kExpDegreeOfDouble; ++degree) series.push_back(series.back() / degree);
    return {bits(shifted), mul_add(square, polynomial(r, series), r)};
  }

  llvm::IRBuilder<>& ir_;
  llvm::Type* type_;
  llvm::Type* bits_type_;
  const Format& format_;
};

}  // namespace

Value* inline_function(llvm::IRBuilder<>& ir, primitives::Prim prim, Value* x) {
  using primitives::Prim;
  Maths maths(ir, x->getType());
  if (prim == Prim::Exp) return maths.exp(x);
  if (prim == Prim::Log) return maths.log(x);
  if (prim == Prim::Tanh) return maths.tanh(x);
  if (prim == Prim::Expm1) return maths.expm1(x);
  if (prim == Prim::Decay) return maths.decay(x);
  if (!x->getType()->getScalarType()->isFloatTy()) return nullptr;
  return prim == Prim::Erf ? maths.erf(x) : prim == Prim::RoughErf ? maths.rough_erf(x) : nullptr;
}

Value* one_plus_exp(llvm::IRBuilder<>& ir, Value* x) { return Maths(ir, x->getType()).one_plus_exp(x); }

}  // namespace rushlight::codegen
