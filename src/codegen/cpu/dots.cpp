#include "codegen/cpu/dots.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsWebAssembly.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <bit>

namespace rushlight::codegen {
namespace {

using llvm::Value;
using primitives::DotForm;
namespace intrinsic = llvm::Intrinsic;

constexpr unsigned kFewestLanes = 4;
// For 4, 8 and 16 lanes.
constexpr intrinsic::ID kX86Pairs[] = {intrinsic::x86_sse2_pmadd_wd, intrinsic::x86_avx2_pmadd_wd,
                                       intrinsic::x86_avx512_pmaddw_d_512};
constexpr intrinsic::ID kX86Bytes[] = {intrinsic::x86_ssse3_pmadd_ub_sw_128, intrinsic::x86_avx2_pmadd_ub_sw,
                                       intrinsic::x86_avx512_pmaddubs_w_512};
constexpr intrinsic::ID kVnniQuads[] = {intrinsic::x86_avx512_vpdpbusd_128,
                                        intrinsic::x86_avx512_vpdpbusd_256,
                                        intrinsic::x86_avx512_vpdpbusd_512};
constexpr intrinsic::ID kVnniPairs[] = {intrinsic::x86_avx512_vpdpwssd_128,
                                        intrinsic::x86_avx512_vpdpwssd_256,
                                        intrinsic::x86_avx512_vpdpwssd_512};
constexpr intrinsic::ID kBFloat16Pairs[] = {intrinsic::x86_avx512bf16_dpbf16ps_128,
                                            intrinsic::x86_avx512bf16_dpbf16ps_256,
                                            intrinsic::x86_avx512bf16_dpbf16ps_512};

unsigned lanes_of(const Value* value) {
  const auto* type = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return type != nullptr ? type->getNumElements() : 1;
}

Value* as_parts(llvm::IRBuilder<>& ir, Value* words, int part_bytes) {
  return ir.CreateBitCast(
      words, llvm::FixedVectorType::get(ir.getIntNTy(8 * part_bytes), lanes_of(words) * 4 / part_bytes));
}

/// For at most one register of lanes.
class Dots {
 public:
  Dots(llvm::IRBuilder<>& ir, const InstructionSet& set, unsigned lanes)
      : ir_(ir),
        set_(set),
        is_vector_(lanes >= kFewestLanes),
        width_(is_vector_ ? std::countr_zero(lanes / kFewestLanes) : 0) {}

  Value* pairs(Value* sum, Value* left, Value* right) {
    if (is_vector_ && set_.has_vnni) return call(kVnniPairs[width_], {sum, left, right});
    if (is_vector_ && set_.triple.isX86())
      return kept_whole(ir_.CreateAdd(sum, call(kX86Pairs[width_], {left, right})));
    if (is_vector_ && set_.triple.isWasm())
      return ir_.CreateAdd(sum, call(intrinsic::wasm_dot, {left, right}));
    for (const unsigned shift : {0, 16}) {
      const auto part = [&](Value* words) {
        llvm::Type* type = words->getType();
        return ir_.CreateSExt(ir_.CreateTrunc(ir_.CreateLShr(words, shift), type->getWithNewBitWidth(16)),
                              type);
      };
      sum = ir_.CreateAdd(sum, ir_.CreateMul(part(left), part(right)));
    }
    return sum;
  }

  Value* quads(Value* sum, Value* left, Value* right) {
    if (is_vector_ && set_.has_vnni) return call(kVnniQuads[width_], {sum, left, right});
    if (is_vector_ && set_.has_arm_dots)
      return ir_.CreateIntrinsic(sum->getType(), intrinsic::aarch64_neon_sdot,
                                 {sum, as_parts(ir_, right, 1), as_parts(ir_, left, 1)});
    // It saturates only if a byte on the left is over 127.
    if (is_vector_ && set_.triple.isX86() && set_.vector_bytes > 16)
      return pairs(sum, call(kX86Bytes[width_], {left, right}),
                   llvm::ConstantInt::get(left->getType(), 0x10001));
    for (const int first_bit : {0, 8})
      sum = pairs(sum, take_field(ir_, left, 2, first_bit, 8), take_field(ir_, right, 2, first_bit, 8));
    return sum;
  }

  Value* unsigned_quads(Value* sum, Value* left, Value* right) {
    if (is_vector_ && set_.has_vnni) return quads(sum, left, right);
    if (is_vector_ && set_.has_arm_dots) {
      // Its dot product is of signed bytes, in which the top bit counts -128 and not 128.
      Value* tops = ir_.CreateAnd(left, 0x80808080);
      Value* negated = quads(ir_.CreateNeg(sum), tops, right);
      return quads(ir_.CreateNeg(negated), ir_.CreateXor(left, tops), right);
    }
    for (const int first_bit : {0, 8})
      sum = pairs(sum, ir_.CreateAnd(ir_.CreateLShr(left, first_bit), 0x00ff00ff),
                  take_field(ir_, right, 2, first_bit, 8));
    return sum;
  }

  Value* bfloat16_pairs(Value* sum, Value* left, Value* right) {
    if (is_vector_ && set_.has_bfloat16_dots) return call(kBFloat16Pairs[width_], {sum, left, right});
    for (const int first_bit : {16, 0}) {
      sum = ir_.CreateIntrinsic(
          intrinsic::fmuladd, {sum->getType()},
          {take_bfloat16(ir_, left, first_bit), take_bfloat16(ir_, right, first_bit), sum});
    }
    return sum;
  }

 private:
  /// LLVM would otherwise turn a run of additions into a tree, whose partial sums do not fit the registers.
  Value* kept_whole(Value* sum) {
    llvm::FunctionType* type = llvm::FunctionType::get(sum->getType(), {sum->getType()}, false);
    llvm::CallInst* same =
        ir_.CreateCall(llvm::InlineAsm::get(type, "", "=v,0", /*hasSideEffects=*/false), {sum});
    same->setDoesNotAccessMemory();
    same->setDoesNotThrow();
    return same;
  }

  /// The operands are taken as whatever vectors it is declared with, which differs between versions of LLVM.
  Value* call(intrinsic::ID id, std::vector<Value*> operands) {
    llvm::FunctionType* type = intrinsic::getType(ir_.getContext(), id);
    for (unsigned i = 0; i < operands.size(); ++i)
      operands[i] = ir_.CreateBitCast(operands[i], type->getParamType(i));
    return ir_.CreateIntrinsic(type->getReturnType(), id, operands);
  }

  llvm::IRBuilder<>& ir_;
  const InstructionSet& set_;
  const bool is_vector_;
  const int width_;
};

}  // namespace

Value* take_field(llvm::IRBuilder<>& ir, Value* words, int part_bytes, int first_bit, int bits) {
  const int spare = 8 * part_bytes - bits;
  Value* field = ir.CreateAShr(ir.CreateShl(as_parts(ir, words, part_bytes), spare - first_bit), spare);
  return ir.CreateBitCast(field, words->getType());
}

Value* take_bfloat16(llvm::IRBuilder<>& ir, Value* words, int first_bit) {
  return ir.CreateBitCast(ir.CreateAnd(ir.CreateShl(words, 16 - first_bit), 0xffff0000),
                          words->getType()->getWithNewType(ir.getFloatTy()));
}

Value* add_dots(llvm::IRBuilder<>& ir, const InstructionSet& set, DotForm form, Value* sum, Value* left,
                Value* right) {
  const unsigned lanes = lanes_of(sum);
  const unsigned most = set.vector_bytes / 4;
  if (lanes <= most) {
    Dots dots(ir, set, lanes);
    if (form == DotForm::Pairs) return dots.pairs(sum, left, right);
    if (form == DotForm::UnsignedQuads) return dots.unsigned_quads(sum, left, right);
    return form == DotForm::Quads ? dots.quads(sum, left, right) : dots.bfloat16_pairs(sum, left, right);
  }
  std::vector<Value*> sums;
  for (unsigned first = 0; first < lanes; first += most) {
    const auto piece = [&](Value* whole) {
      Value* each = llvm::getSplatValue(whole);
      return each != nullptr ? ir.CreateVectorSplat(most, each)
                             : ir.CreateShuffleVector(whole, llvm::createSequentialMask(first, most, 0));
    };
    sums.push_back(add_dots(ir, set, form, piece(sum), piece(left), piece(right)));
  }
  return llvm::concatenateVectors(ir, sums);
}

}  // namespace rushlight::codegen
