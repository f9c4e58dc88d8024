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
  /// Where the series of exp and of log may stop.
  int exp_degree;
  int log_terms;
};
constexpr Format kSingle = {23, 127, 0x1.62ep-1, 0x1.0bfbe8e7bcd5ep-15, 105, 7, 4};
constexpr Format kDouble = {52, 1023, 0x1.62e42feep-1, 0x1.a39ef35793c76p-33, 746, 13, 10};

// Least-squares fits at Chebyshev nodes, lowest power first: erf(x) / x - 1 in x^2 on [0, 1], and
// log(erfc(x)) in x on [1, 4], weighted by erfc.
constexpr double kErfNearZero[] = {0.128379166,   -0.376126269,    0.112835975,   -0.0268543288,
                                   0.00518931194, -0.000801885499, 7.88249711e-05};
constexpr double kLogErfc[] = {-0.000341962343, -1.12708892,    -0.638142486, -0.103111457,
                               0.0218417071,    -0.00294894595, 0.00018655171};

class Maths {
 public:
  Maths(llvm::IRBuilder<>& ir, llvm::Type* type)
      : ir_(ir),
        type_(type),
        bits_type_(type->getWithNewType(ir.getIntNTy(type->getScalarSizeInBits()))),
        format_(type->getScalarType()->isFloatTy() ? kSingle : kDouble) {}

  Value* exp(Value* x) {
    const auto [power, excess] = reduce(at_most(at_least(x, -format_.exp_limit), format_.exp_limit));
    // Two factors, so that results that are subnormal or overflow come out right.
    Value* half = ir_.CreateAShr(power, 1);
    Value* scaled = ir_.CreateFMul(ir_.CreateFAdd(excess, real(1)), two_to(half));
    return ir_.CreateFMul(scaled, two_to(ir_.CreateSub(power, half)));
  }

  /// e / (e + 2) with e = expm1(2|x|), which does not cancel near zero.
  Value* tanh(Value* x) {
    Value* size = at_most(abs(x), 20);
    const auto [power, excess] = reduce(ir_.CreateFAdd(size, size));
    Value* scale = two_to(power);
    Value* e = mul_add(scale, excess, ir_.CreateFSub(scale, real(1)));
    return ir_.CreateCopySign(ir_.CreateFDiv(e, ir_.CreateFAdd(e, real(2))), x);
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
    const auto [power, excess] = reduce(polynomial(size, kLogErfc));
    Value* far = mul_add(ir_.CreateFSub(real(-1), excess), two_to(power), real(1));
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

  Value* two_to(Value* power) {
    Value* biased = ir_.CreateAdd(power, llvm::ConstantInt::get(bits_type_, format_.bias));
    return ir_.CreateBitCast(ir_.CreateShl(biased, format_.fraction_bits), type_);
  }

  /// The int n and the small e with exp(x) = 2^n (1 + e).
  std::pair<Value*, Value*> reduce(Value* x) {
    // Adding this rounds to an integer, and leaves it in the low bits.
    Value* shifter = real(std::ldexp(1.5, format_.fraction_bits));
    Value* shifted = mul_add(x, real(std::numbers::log2e), shifter);
    Value* n = ir_.CreateFSub(shifted, shifter);
    Value* r = mul_add(n, real(-format_.ln2_low), mul_add(n, real(-format_.ln2_high), x));
    std::vector<double> series = {0.5};
    for (int degree = 3; degree <= format_.exp_degree; ++degree) series.push_back(series.back() / degree);
    return {ir_.CreateSub(bits(shifted), bits(shifter)),
            mul_add(ir_.CreateFMul(r, r), polynomial(r, series), r)};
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
  return prim == Prim::Erf && x->getType()->getScalarType()->isFloatTy() ? maths.erf(x) : nullptr;
}

}  // namespace rushlight::codegen
