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
    llvm::Type* type = sum->getType();
    for (const unsigned shift : {0, 16}) {
      const auto part = [&](Value* words) {
        return ir_.CreateTrunc(ir_.CreateLShr(words, shift), type->getWithNewBitWidth(16));
      };
      sum = ir_.CreateAdd(
          sum, is_vector_ && set_.triple.isAArch64()
                   ? ir_.CreateIntrinsic(type, intrinsic::aarch64_neon_smull, {part(left), part(right)})
                   : ir_.CreateMul(ir_.CreateSExt(part(left), type), ir_.CreateSExt(part(right), type)));
    }
    return sum;
  }

  Value* quads(Value* sum, Value* left, Value* right) {
    if (is_vector_ && set_.has_vnni) return call(kVnniQuads[width_], {sum, left, right});
    // It saturates only if a byte on the left is over 127.
    if (is_vector_ && set_.triple.isX86() && set_.vector_bytes > 16)
      return pairs(sum, call(kX86Bytes[width_], {left, right}),
                   llvm::ConstantInt::get(left->getType(), 0x10001));
    return signed_quads(sum, left, right);
  }

  Value* signed_quads(Value* sum, Value* left, Value* right) {
    if (is_vector_ && set_.has_arm_dots)
      return ir_.CreateIntrinsic(sum->getType(), intrinsic::aarch64_neon_sdot,
                                 {sum, as_parts(ir_, right, 1), as_parts(ir_, left, 1)});
    for (const int first_bit : {0, 8})
      sum = pairs(sum, take_field(ir_, left, 2, first_bit, 8), take_field(ir_, right, 2, first_bit, 8));
    return sum;
  }

  Value* unsigned_quads(Value* sum, Value* left, Value* right) {
    if (is_vector_ && set_.has_vnni) return quads(sum, left, right);
    if (is_vector_ && set_.has_arm_dots) {
      // Its dot product is of signed bytes, in which the top bit counts -128 and not 128.
      Value* tops = ir_.CreateAnd(left, 0x80808080);
      Value* negated = signed_quads(ir_.CreateNeg(sum), tops, right);
      return signed_quads(ir_.CreateNeg(negated), ir_.CreateXor(left, tops), right);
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

using Form = Value* (Dots::*)(Value*, Value*, Value*);

Value* by_registers(llvm::IRBuilder<>& ir, const InstructionSet& set, Form form, Value* sum, Value* left,
                    Value* right) {
  const unsigned lanes = lanes_of(sum);
  const unsigned most = set.vector_bytes / 4;
  if (lanes <= most) return (Dots(ir, set, lanes).*form)(sum, left, right);
  std::vector<Value*> sums;
  for (unsigned first = 0; first < lanes; first += most) {
    const auto piece = [&](Value* whole) {
      Value* each = llvm::getSplatValue(whole);
      return each != nullptr ? ir.CreateVectorSplat(most, each)
                             : ir.CreateShuffleVector(whole, llvm::createSequentialMask(first, most, 0));
    };
    sums.push_back(by_registers(ir, set, form, piece(sum), piece(left), piece(right)));
  }
  return llvm::concatenateVectors(ir, sums);
}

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
  // In the order of DotForm.
  constexpr Form kForms[] = {&Dots::pairs, &Dots::quads, &Dots::unsigned_quads, &Dots::bfloat16_pairs};
  return by_registers(ir, set, kForms[static_cast<int>(form)], sum, left, right);
}

Value* digits_of(llvm::IRBuilder<>& ir, Value* first, Value* second, bool are_high) {
  Value* both = ir.CreateInsertElement(ir.CreateVectorSplat(2, first), second, 1);
  Value* numbers = as_parts(ir, both, 2);
  // A negative low digit borrows from the high one.
  if (are_high) numbers = ir.CreateAdd(numbers, llvm::ConstantInt::get(numbers->getType(), 128));
  std::vector<int> places = {0, 4, 2, 6, 0, 4, 2, 6};
  for (int& place : places) place += are_high ? 1 : 0;
  Value* digits = ir.CreateShuffleVector(as_parts(ir, ir.CreateBitCast(numbers, both->getType()), 1), places);
  return ir.CreateExtractElement(ir.CreateBitCast(digits, both->getType()), uint64_t{0});
}

Value* add_signed_quads(llvm::IRBuilder<>& ir, const InstructionSet& set, Value* sum, Value* left,
                        Value* right) {
  if (sum->getType()->isVectorTy()) left = ir.CreateVectorSplat(lanes_of(sum), left);
  return by_registers(ir, set, &Dots::signed_quads, sum, left, right);
}

}  // namespace rushlight::codegen
