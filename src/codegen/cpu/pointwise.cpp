#include "codegen/cpu/pointwise.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

#include <cmath>

#include "codegen/cpu/maths/functions.h"
#include "codegen/cpu/narrow_floats.h"

namespace rushlight::codegen {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

namespace {

/// A longer function is called, with so many registers of lanes at once, which wait less than one does.
constexpr unsigned kRegistersInCall = 2;

// clang-format off
maths::Number formula(Prim prim, maths::Number a, maths::Number b) {
  switch (prim) {
    case Prim::Floor: return floor(a);
    case Prim::Ceil: return ceil(a);
    case Prim::Trunc: return trunc(a);
    case Prim::Round: return nearest(a);
    case Prim::Rem: return fmod(a, b);
    case Prim::Exp: return exp(a);
    case Prim::Expm1: return expm1(a);
    case Prim::Log: return log(a);
    case Prim::Log1p: return log1p(a);
    case Prim::Log2: return log2(a);
    case Prim::Log10: return log10(a);
    case Prim::Pow: return pow(a, b);
    case Prim::Erf: return erf(a);
    case Prim::Sin: return sin(a);
    case Prim::Cos: return cos(a);
    case Prim::Tan: return tan(a);
    case Prim::Asin: return asin(a);
    case Prim::Acos: return acos(a);
    case Prim::Atan: return atan(a);
    case Prim::Atan2: return atan2(a, b);
    case Prim::Sinh: return sinh(a);
    case Prim::Cosh: return cosh(a);
    case Prim::Tanh: return tanh(a);
    case Prim::Decay: return decay(a);
    case Prim::RoughErf: return rough_erf(a);
    default: throw std::runtime_error(std::string(info(prim).name) + " does not take floats");
  }
}
// clang-format on

bool is_long(Prim prim, const llvm::Type& type) {
  if (prim == Prim::Erf || prim == Prim::RoughErf) return type.getScalarType()->isDoubleTy();
  return prim == Prim::Rem || prim == Prim::Pow || (prim >= Prim::Sin && prim <= Prim::Cosh);
}

/// Whether a result of 16 bits may be a float that those do not hold.
bool needs_rounding(Prim prim, Element from) {
  if (prim == Prim::Cast) return info(from).bytes > 1;
  return !(prim >= Prim::Neg && prim <= Prim::Round) && !(prim >= Prim::Max && prim <= Prim::CopySign);
}

unsigned lanes_of(const llvm::Type& type) {
  return type.isVectorTy() ? llvm::cast<llvm::FixedVectorType>(type).getNumElements() : 1;
}

}  // namespace

llvm::Type* type_of(llvm::LLVMContext& context, Element element, int lanes) {
  llvm::Type* type = llvm::Type::getIntNTy(context, element == Element::Bool ? 1 : 8 * info(element).bytes);
  if (working_type(element) == Element::Float32) type = llvm::Type::getFloatTy(context);
  if (element == Element::Float64) type = llvm::Type::getDoubleTy(context);
  return lanes == 1 ? type : llvm::FixedVectorType::get(type, lanes);
}

Value* Pointwise::apply(Prim prim, Element from, Element to, std::span<Value* const> operands) {
  if (prim == Prim::Item) return operands[0];
  if (prim == Prim::Where) return ir_.CreateSelect(operands[0], operands[1], operands[2]);
  if (is_narrow_float(to)) {
    const NarrowFloats narrow(ir_, set_, to);
    if (from == Element::Float64) return narrow.round_double(operands[0]);
    Value* wide = apply(prim, from, Element::Float32, operands);
    return needs_rounding(prim, from) ? narrow.round(wide) : wide;
  }
  if (prim == Prim::Cast) return cast(operands[0], from, to);
  if (is_float(from)) return on_floats(prim, operands);
  return on_integers(prim, is_signed_int(from), operands.front(), operands.back());
}

/// The int64 then fits a double, and still rounds to the same float.
Value* Pointwise::round_to_odd(Value* x) {
  const maths::Number whole(ir_, set_.arithmetic, x);
  const maths::Number odd = (whole | ((whole & 0x7ff) + 0x7ff)) & -0x800;
  return select((whole > 0x1p53) | (whole < -0x1p53), odd, whole).value();
}

Value* Pointwise::cast(Value* x, Element from, Element to) {
  llvm::Type* source = x->getType();
  llvm::Type* type = source->getWithNewType(type_of(ir_.getContext(), to, 1));
  Value* zero = llvm::Constant::getNullValue(source);
  if (to == Element::Bool) return is_float(from) ? ir_.CreateFCmpUNE(x, zero) : ir_.CreateICmpNE(x, zero);
  if (!is_float(from)) {
    if (!is_float(to)) return ir_.CreateIntCast(x, type, is_signed_int(from));
    if (from == Element::Int64 && to == Element::Float32 && source->isVectorTy() && set_.converts_by_doubles)
      x = round_to_odd(x);
    return is_signed_int(from) ? ir_.CreateSIToFP(x, type) : ir_.CreateUIToFP(x, type);
  }
  if (is_float(to)) return ir_.CreateFPCast(x, type);
  // Out of range is poison to LLVM. Eager gives what x86 gives, the lowest int.
  // It takes a byte from an int64, but that of a float too large for an int32 is 0 either way.
  const int bits = to == Element::Int64 || (to == Element::UInt8 && from == Element::Float64) ? 64 : 32;
  llvm::Type* wide = type->getWithNewBitWidth(bits);
  Value* limit = llvm::ConstantFP::get(source, std::ldexp(1.0, bits - 1));
  Value* fits = ir_.CreateFCmpOLT(ir_.CreateUnaryIntrinsic(intrinsic::fabs, x), limit);
  Value* lowest = llvm::ConstantInt::get(wide, llvm::APInt::getSignedMinValue(bits));
  return ir_.CreateTrunc(ir_.CreateSelect(fits, ir_.CreateFPToSI(x, wide), lowest), type);
}

// clang-format off
Value* Pointwise::on_integers(Prim prim, bool is_signed, Value* a, Value* b) {
  llvm::Type* type = a->getType();
  const auto number = [&](uint64_t value) { return llvm::ConstantInt::get(type, value); };
  const auto overflows = [&](intrinsic::ID id) { return ir_.CreateExtractValue(ir_.CreateBinaryIntrinsic(id, a, b), 1); };
  const auto count = [&] { return ir_.CreateAnd(b, number(type->getScalarSizeInBits() - 1)); };
  switch (prim) {
    case Prim::Neg: return ir_.CreateNeg(a);
    case Prim::Abs: return is_signed ? ir_.CreateBinaryIntrinsic(intrinsic::abs, a, ir_.getFalse()) : a;
    case Prim::Not: return ir_.CreateNot(a);
    case Prim::Add: return ir_.CreateAdd(a, b);
    case Prim::Sub: return ir_.CreateSub(a, b);
    case Prim::Mul: return ir_.CreateMul(a, b);
    case Prim::Max: return ir_.CreateBinaryIntrinsic(is_signed ? intrinsic::smax : intrinsic::umax, a, b);
    case Prim::Min: return ir_.CreateBinaryIntrinsic(is_signed ? intrinsic::smin : intrinsic::umin, a, b);
    case Prim::And: return ir_.CreateAnd(a, b);
    case Prim::Or: return ir_.CreateOr(a, b);
    case Prim::Xor: return ir_.CreateXor(a, b);
    case Prim::ShiftLeft: return ir_.CreateShl(a, count());
    case Prim::ShiftRight: return is_signed ? ir_.CreateAShr(a, count()) : ir_.CreateLShr(a, count());
    case Prim::Nibble: {
      const unsigned spare = type->getScalarSizeInBits() - 4;
      return ir_.CreateAShr(ir_.CreateShl(a, ir_.CreateSub(number(spare), ir_.CreateShl(ir_.CreateAnd(b, 1), 2))), spare);
    }
    case Prim::Eq: return ir_.CreateICmpEQ(a, b);
    case Prim::Ne: return ir_.CreateICmpNE(a, b);
    case Prim::Lt: return is_signed ? ir_.CreateICmpSLT(a, b) : ir_.CreateICmpULT(a, b);
    case Prim::Le: return is_signed ? ir_.CreateICmpSLE(a, b) : ir_.CreateICmpULE(a, b);
    case Prim::AddOverflows: return overflows(intrinsic::sadd_with_overflow);
    case Prim::SubOverflows: return overflows(intrinsic::ssub_with_overflow);
    case Prim::MulOverflows: return overflows(intrinsic::smul_with_overflow);
    case Prim::Div:
    case Prim::Rem: break;
    default: throw std::runtime_error(std::string(info(prim).name) + " does not take ints");
  }
  // Neither 0 nor -1 may reach the divider, which traps.
  Value* divisor = ir_.CreateSelect(ir_.CreateICmpEQ(b, number(0)), number(1), b);
  if (!is_signed) return prim == Prim::Div ? ir_.CreateUDiv(a, divisor) : ir_.CreateURem(a, divisor);
  Value* negates = ir_.CreateICmpEQ(b, llvm::Constant::getAllOnesValue(type));
  divisor = ir_.CreateSelect(negates, number(1), divisor);
  if (prim == Prim::Rem) return ir_.CreateSRem(a, divisor);
  return ir_.CreateSelect(negates, ir_.CreateNeg(a), ir_.CreateSDiv(a, divisor));
}

Value* Pointwise::on_floats(Prim prim, std::span<Value* const> operands) {
  Value* a = operands.front();
  Value* b = operands.back();
  // Of 0 and -0, eager keeps the first.
  const auto b_if = [&](Value* wins) { return ir_.CreateSelect(ir_.CreateFCmpUNO(b, b), b, ir_.CreateSelect(wins, b, a)); };
  switch (prim) {
    case Prim::Neg: return ir_.CreateFNeg(a);
    case Prim::Abs: return ir_.CreateUnaryIntrinsic(intrinsic::fabs, a);
    case Prim::Sqrt: return ir_.CreateUnaryIntrinsic(intrinsic::sqrt, a);
    case Prim::Add: return ir_.CreateFAdd(a, b);
    case Prim::Sub: return ir_.CreateFSub(a, b);
    case Prim::Mul: return ir_.CreateFMul(a, b);
    case Prim::Div: return ir_.CreateFDiv(a, b);
    case Prim::MulAdd: return ir_.CreateIntrinsic(intrinsic::fmuladd, {a->getType()}, {a, operands[1], b});
    case Prim::Max: return b_if(ir_.CreateFCmpOGT(b, a));
    case Prim::Min: return b_if(ir_.CreateFCmpOLT(b, a));
    case Prim::CopySign: return ir_.CreateCopySign(a, b);
    case Prim::Eq: return ir_.CreateFCmpOEQ(a, b);
    case Prim::Ne: return ir_.CreateFCmpUNE(a, b);
    case Prim::Lt: return ir_.CreateFCmpOLT(a, b);
    case Prim::Le: return ir_.CreateFCmpOLE(a, b);
    default: break;
  }
  // A lone double may be a Python float, whose functions are the C library's to the last bit.
  if (a->getType()->isDoubleTy() && prim >= Prim::Exp && prim <= Prim::Tanh && set_.has_accurate_c_library)
    return call_library(prim, operands);
  return is_long(prim, *a->getType()) ? call_own(prim, operands) : formula(prim, {ir_, set_.arithmetic, a}, {ir_, set_.arithmetic, b}).value();
}
// clang-format on

Value* Pointwise::one_plus_exp(Value* x) { return maths::one_plus_exp({ir_, set_.arithmetic, x}).value(); }

Value* Pointwise::call_library(Prim prim, std::span<Value* const> operands) {
  const std::vector<llvm::Type*> types(operands.size(), ir_.getDoubleTy());
  const llvm::FunctionCallee function = ir_.GetInsertBlock()->getModule()->getOrInsertFunction(
      info(prim).name, llvm::FunctionType::get(types[0], types, false));
  llvm::CallInst* result = ir_.CreateCall(function, {operands.data(), operands.size()});
  result->setDoesNotAccessMemory();
  result->setDoesNotThrow();
  result->addFnAttr(llvm::Attribute::NoBuiltin);
  return result;
}

llvm::Function* Pointwise::own_function(Prim prim, llvm::Type* type) {
  llvm::Module& module = *ir_.GetInsertBlock()->getModule();
  const std::string name = std::string(info(prim).name) + ".f" + std::to_string(type->getScalarSizeInBits()) +
                           "x" + std::to_string(lanes_of(*type)) + "." + set_.cpu;
  if (llvm::Function* made = module.getFunction(name)) return made;
  const std::vector<llvm::Type*> types(info(prim).operands, type);
  llvm::Function* function = set_.new_function(module, llvm::FunctionType::get(type, types, false), name);
  function->setDoesNotAccessMemory();
  function->setWillReturn();
  llvm::IRBuilder<> ir(llvm::BasicBlock::Create(module.getContext(), "", function));
  ir.CreateRet(formula(prim, {ir, set_.arithmetic, function->getArg(0)},
                       {ir, set_.arithmetic, function->getArg(types.size() - 1)})
                   .value());
  return function;
}

Value* Pointwise::call_own(Prim prim, std::span<Value* const> operands) {
  llvm::Type* type = operands[0]->getType();
  const unsigned most = kRegistersInCall * 8 * set_.vector_bytes / type->getScalarSizeInBits();
  if (lanes_of(*type) <= most)
    return ir_.CreateCall(own_function(prim, type), {operands.data(), operands.size()});
  std::vector<Value*> results;
  for (unsigned first = 0; first < lanes_of(*type); first += most) {
    std::vector<Value*> parts;
    for (Value* operand : operands)
      parts.push_back(ir_.CreateShuffleVector(operand, llvm::createSequentialMask(first, most, 0)));
    results.push_back(call_own(prim, parts));
  }
  return llvm::concatenateVectors(ir_, results);
}

}  // namespace rushlight::codegen
