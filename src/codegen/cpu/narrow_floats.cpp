#include "codegen/cpu/narrow_floats.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>

// A bfloat16 is the upper half of a float. A float16 has 3 bits of exponent less than a float, and 13 of
// fraction. Where no instruction converts one, LLVM would call libgcc, so formulas do it. They make no
// subnormal float, which the thread may be set to flush.

namespace rushlight::codegen {
namespace {

using llvm::Value;
using maths::Number;
using Conversions = InstructionSet::HalfConversions;

constexpr int kSpareFraction = 13;
/// The difference between the two biases, in the place of a float's exponent.
constexpr double kRebias = (127 - 15) << 23;
constexpr double kLeastNormal = 0x1p-14;

Number widen_float16(Number half) {
  const Number size = half & 0x7fff;
  const Number normal = (size << kSpareFraction) + kRebias;
  // A subnormal is read as if it had a leading one, which is then taken off.
  const Number subnormal = bits(from_bits(normal + (1 << 23)) - kLeastNormal);
  const Number wide = select(size < 0x400, subnormal, select(size > 0x7bff, normal + kRebias, normal));
  return from_bits(wide | ((half ^ size) << 16));
}

Number narrow_float16(Number x) {
  const Number size = abs(x);
  const Number normal = bits(size) - kRebias;
  const Number large = select(size < 0x1p16, normal, normal - kRebias) >> kSpareFraction;
  // The last place of 0.5 is that of a subnormal float16.
  const Number subnormal = bits(size + 0.5) & 0x3ff;
  return select(size < kLeastNormal, subnormal, large) | ((bits(x) >> 16) & 0x8000);
}

/// A sum rounds it, with a power of two whose last place is that of the result.
Number round_to_float16(Number x) {
  constexpr double kLeastInfinite = 65520;
  const Number size = abs(x);
  const Number power = at_least(from_bits(bits(x) & 0x7f800000), kLeastNormal) * (1 << kSpareFraction);
  return copysign(select(size >= kLeastInfinite, maths::kInfinity, (size + power) - power), x);
}

Number round_to_bfloat16(Number x) {
  const Number raised = bits(x) + ((bits(x) >> 16) & 1) + 0x7fff;
  return from_bits(select(x != x, 0x7fc00000, raised) & -0x10000);  // NOLINT(misc-redundant-expression)
}

unsigned lanes_of(const Value* x) {
  return llvm::cast<llvm::FixedVectorType>(x->getType())->getNumElements();
}

}  // namespace

Value* NarrowFloats::from_bits(Value* bits) const {
  if (is_bfloat16_) return maths::from_bits(resize(number(bits), 32) << 16).value();
  if (set_.half_conversions == Conversions::None) return widen_float16(resize(number(bits), 32)).value();
  llvm::Type* type = bits->getType();
  return ir_.CreateFPExt(ir_.CreateBitCast(bits, type->getWithNewType(ir_.getHalfTy())),
                         type->getWithNewType(ir_.getFloatTy()));
}

Value* NarrowFloats::to_bits(Value* x) const {
  if (is_bfloat16_) return resize(bits(number(x)) >> 16, 16).value();
  if (set_.half_conversions == Conversions::None) return resize(narrow_float16(number(x)), 16).value();
  const auto* widened = llvm::dyn_cast<llvm::FPExtInst>(x);
  if (widened == nullptr) return convert(x);
  return ir_.CreateBitCast(widened->getOperand(0), x->getType()->getWithNewType(ir_.getInt16Ty()));
}

Value* NarrowFloats::round(Value* x) const {
  if (is_bfloat16_) return round_to_bfloat16(number(x)).value();
  return set_.half_conversions == Conversions::None ? round_to_float16(number(x)).value()
                                                    : from_bits(convert(x));
}

/// It first becomes a float with 12 bits of fraction, the last of which is set if any after it were. So it is
/// in effect rounded once.
Value* NarrowFloats::round_double(Value* x) const {
  constexpr double kDropped = 0x1p40 - 1;
  const Number all = bits(number(x));
  const Number odd = (all | ((all & kDropped) + kDropped)) & -0x1p40;
  return round(to_real(maths::from_bits(odd), 32).value());
}

Value* NarrowFloats::convert(Value* x) const {
  llvm::Type* type = x->getType();
  if (set_.half_conversions == Conversions::Native) {
    return ir_.CreateBitCast(ir_.CreateFPTrunc(x, type->getWithNewType(ir_.getHalfTy())),
                             type->getWithNewType(ir_.getInt16Ty()));
  }
  // Given `fptrunc`, LLVM would move the arithmetic before it into float16, and then do that lane by lane.
  if (!type->isVectorTy()) return ir_.CreateExtractElement(convert(ir_.CreateVectorSplat(4, x)), uint64_t{0});
  const unsigned lanes = lanes_of(x);
  const unsigned width = lanes <= 4 ? 4 : lanes <= 8 || set_.vector_bytes < 64 ? 8 : 16;
  Value* to_nearest = ir_.getInt32(0);
  std::vector<Value*> parts;
  for (unsigned first = 0; first < lanes; first += width) {
    const unsigned count = std::min(width, lanes - first);
    Value* part = ir_.CreateShuffleVector(x, llvm::createSequentialMask(first, count, width - count));
    if (width == 16) {
      Value* unused = llvm::Constant::getNullValue(part->getType()->getWithNewType(ir_.getInt16Ty()));
      part = ir_.CreateIntrinsic(llvm::Intrinsic::x86_avx512_mask_vcvtps2ph_512, {},
                                 {part, to_nearest, unused, ir_.getInt16(0xffff)});
    } else {
      part = ir_.CreateIntrinsic(
          width == 8 ? llvm::Intrinsic::x86_vcvtps2ph_256 : llvm::Intrinsic::x86_vcvtps2ph_128, {},
          {part, to_nearest});
    }
    parts.push_back(ir_.CreateShuffleVector(part, llvm::createSequentialMask(0, count, 0)));
  }
  return parts.size() == 1 ? parts[0] : llvm::concatenateVectors(ir_, parts);
}

}  // namespace rushlight::codegen
