#include "codegen/cpu/support_library.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/TargetParser/Triple.h>

namespace rushlight::codegen {
namespace {

using llvm::Value;

/// Windows wants each page of a large frame touched in turn. MinGW and MSVC each have a function for that,
/// under different names. It is given the size in rax, and may change only r10, r11 and the flags.
constexpr const char* kStackProbe = R"(
  .text
rushlight_probe_stack:
  leaq 8(%rsp), %r10
  movq %rax, %r11
1:
  cmpq $4096, %r11
  jb 2f
  subq $4096, %r10
  subq $4096, %r11
  testb $0, (%r10)
  jmp 1b
2:
  subq %r11, %r10
  testb $0, (%r10)
  retq
)";

void probe_own_stack(llvm::Module& module) {
  module.appendModuleInlineAsm(kStackProbe);
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.addFnAttr("probe-stack", "rushlight_probe_stack");
    // Windows walks no frame that it has no table for.
    function.setUWTableKind(llvm::UWTableKind::Default);
  }
}

/// A product that has wrapped does not divide back.
void check_by_dividing(llvm::WithOverflowInst& multiply) {
  llvm::IRBuilder<> ir(&multiply);
  Value* a = multiply.getLHS();
  Value* b = multiply.getRHS();
  llvm::Type* type = a->getType();
  Value* product = ir.CreateMul(a, b);
  Value* is_zero = ir.CreateIsNull(a);
  Value* negates = multiply.isSigned() ? ir.CreateICmpEQ(a, llvm::Constant::getAllOnesValue(type))
                                       : llvm::ConstantInt::getFalse(is_zero->getType());
  Value* traps = ir.CreateOr(is_zero, negates);
  Value* divisor = ir.CreateSelect(traps, llvm::ConstantInt::get(type, 1), a);
  Value* quotient = multiply.isSigned() ? ir.CreateSDiv(product, divisor) : ir.CreateUDiv(product, divisor);
  Value* is_lowest = ir.CreateICmpEQ(b, llvm::ConstantInt::get(type, llvm::APInt::getSignMask(64)));
  Value* overflows = ir.CreateSelect(traps, ir.CreateAnd(negates, is_lowest), ir.CreateICmpNE(quotient, b));
  Value* both = ir.CreateInsertValue(llvm::PoisonValue::get(multiply.getType()), product, 0);
  multiply.replaceAllUsesWith(ir.CreateInsertValue(both, overflows, 1));
  multiply.eraseFromParent();
}

/// WebAssembly has no product of 128 bits.
void avoid_wide_products(llvm::Module& module) {
  for (llvm::Function& function : module) {
    for (llvm::User* user : llvm::make_early_inc_range(function.users())) {
      auto* call = llvm::dyn_cast<llvm::WithOverflowInst>(user);
      if (call != nullptr && call->getBinaryOp() == llvm::Instruction::Mul &&
          call->getLHS()->getType()->getScalarSizeInBits() == 64)
        check_by_dividing(*call);
    }
  }
}

}  // namespace

void avoid_support_library(llvm::Module& module) {
  const llvm::Triple triple(module.getTargetTriple());
  if (triple.isOSWindows()) probe_own_stack(module);
  if (triple.isWasm()) avoid_wide_products(module);
}

}  // namespace rushlight::codegen
