#include "codegen/cpu/maths/number.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <cmath>
#include <ranges>

namespace rushlight::codegen::maths {
namespace {

using llvm::BasicBlock;
using llvm::CmpInst;
using llvm::Instruction;
using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

llvm::Type* type_of(Number x) { return x.value()->getType(); }
bool is_real(Number x) { return type_of(x)->isFPOrFPVectorTy(); }

llvm::Type* real_type(Number like, int width) {
  return type_of(like)->getWithNewType(width == 32 ? like.ir().getFloatTy() : like.ir().getDoubleTy());
}

Number binary(Instruction::BinaryOps operation, Number a, Number b) {
  return a.with(a.ir().CreateBinOp(operation, a.value(), b.value()));
}

Number compare(CmpInst::Predicate of_reals, CmpInst::Predicate of_ints, Number a, Number b) {
  return a.with(a.ir().CreateCmp(is_real(a) ? of_reals : of_ints, a.value(), b.value()));
}

Number unary(intrinsic::ID id, Number x) { return x.with(x.ir().CreateUnaryIntrinsic(id, x.value())); }

Number horner(Number x, Number sum, std::span<const double> lower) {
  for (double coefficient : std::views::reverse(lower)) sum = mul_add(sum, x, x.like(coefficient));
  return sum;
}

Value* any(Number condition) {
  return type_of(condition)->isVectorTy() ? condition.ir().CreateOrReduce(condition.value())
                                          : condition.value();
}

BasicBlock* new_block(llvm::IRBuilderBase& ir) {
  return BasicBlock::Create(ir.getContext(), "", ir.GetInsertBlock()->getParent());
}

/// `turn` gives the next value, and whether to go on with it. The result is the last.
Value* loop(llvm::IRBuilderBase& ir, Value* start,
            llvm::function_ref<std::pair<Value*, Value*>(Value*)> turn) {
  BasicBlock* before = ir.GetInsertBlock();
  BasicBlock* head = new_block(ir);
  ir.CreateBr(head);
  ir.SetInsertPoint(head);
  llvm::PHINode* value = ir.CreatePHI(start->getType(), 2);
  value->addIncoming(start, before);
  const auto [next, goes_on] = turn(value);
  value->addIncoming(next, ir.GetInsertBlock());
  BasicBlock* after = new_block(ir);
  ir.CreateCondBr(goes_on, head, after);
  ir.SetInsertPoint(after);
  return next;
}

}  // namespace

Number Number::like(double constant) const {
  if (is_real(*this)) return with(llvm::ConstantFP::get(value_->getType(), constant));
  return with(llvm::ConstantInt::get(value_->getType(), static_cast<int64_t>(constant), constant < 0));
}

int Number::width() const { return static_cast<int>(value_->getType()->getScalarSizeInBits()); }

Number operator+(Number a, Number b) {
  return binary(is_real(a) ? Instruction::FAdd : Instruction::Add, a, b);
}
Number operator-(Number a, Number b) {
  return binary(is_real(a) ? Instruction::FSub : Instruction::Sub, a, b);
}
Number operator*(Number a, Number b) {
  return binary(is_real(a) ? Instruction::FMul : Instruction::Mul, a, b);
}
Number operator/(Number a, Number b) { return binary(Instruction::FDiv, a, b); }
Number operator&(Number a, Number b) { return binary(Instruction::And, a, b); }
Number operator|(Number a, Number b) { return binary(Instruction::Or, a, b); }
Number operator^(Number a, Number b) { return binary(Instruction::Xor, a, b); }
Number operator<<(Number a, Number b) { return binary(Instruction::Shl, a, b); }
Number operator>>(Number a, Number b) { return binary(Instruction::LShr, a, b); }
Number operator<(Number a, Number b) { return compare(CmpInst::FCMP_OLT, CmpInst::ICMP_SLT, a, b); }
Number operator>(Number a, Number b) { return compare(CmpInst::FCMP_OGT, CmpInst::ICMP_SGT, a, b); }
Number operator>=(Number a, Number b) { return compare(CmpInst::FCMP_OGE, CmpInst::ICMP_SGE, a, b); }
Number operator==(Number a, Number b) { return compare(CmpInst::FCMP_OEQ, CmpInst::ICMP_EQ, a, b); }
Number operator!=(Number a, Number b) { return compare(CmpInst::FCMP_UNE, CmpInst::ICMP_NE, a, b); }
Number operator-(Number x) { return x.with(x.ir().CreateFNeg(x.value())); }
Number operator!(Number x) { return x.with(x.ir().CreateNot(x.value())); }

Number select(Number condition, Number if_so, Number if_not) {
  return if_so.with(if_so.ir().CreateSelect(condition.value(), if_so.value(), if_not.value()));
}

Number abs(Number x) { return unary(intrinsic::fabs, x); }
Number sqrt(Number x) { return unary(intrinsic::sqrt, x); }
Number copysign(Number x, Number sign) { return x.with(x.ir().CreateCopySign(x.value(), sign.value())); }

Number mul_add(Number a, Number b, Number c) {
  if (!a.fuses()) return a * b + c;
  return a.with(a.ir().CreateIntrinsic(intrinsic::fma, {type_of(a)}, {a.value(), b.value(), c.value()}));
}

Number polynomial(Number x, std::span<const double> coefficients) {
  constexpr size_t kLongestChain = 9;
  if (coefficients.size() <= kLongestChain)
    return horner(x, x.like(coefficients.back()), coefficients.first(coefficients.size() - 1));
  // The odd and the even terms do not wait for each other. The first few, whose rounding counts, come after.
  constexpr size_t kFirstFew = 3;
  std::vector<double> terms[2];
  for (size_t i = 0; double coefficient : coefficients.subspan(kFirstFew))
    terms[i++ % 2].push_back(coefficient);
  const Number square = x * x;
  const Number odd = polynomial(square, terms[1]);
  return horner(x, mul_add(odd, x, polynomial(square, terms[0])), coefficients.first(kFirstFew));
}

Number nearest(Number x) {
  if (x.rounds()) return unary(intrinsic::nearbyint, x);
  // From here on, all floats are integers.
  const double whole = std::ldexp(1.0, x.fraction_bits());
  return select(abs(x) < whole, copysign((abs(x) + whole) - whole, x), x);
}

Number floor(Number x) {
  if (x.rounds()) return unary(intrinsic::floor, x);
  const Number near = nearest(x);
  return near - select(near > x, 1, x.like(0));
}

Number ceil(Number x) { return x.rounds() ? unary(intrinsic::ceil, x) : -floor(-x); }
Number trunc(Number x) { return x.rounds() ? unary(intrinsic::trunc, x) : copysign(floor(abs(x)), x); }

Number bits(Number real) {
  llvm::Type* type = type_of(real)->getWithNewType(real.ir().getIntNTy(real.width()));
  return real.with(real.ir().CreateBitCast(real.value(), type));
}

Number from_bits(Number integer) {
  return integer.with(integer.ir().CreateBitCast(integer.value(), real_type(integer, integer.width())));
}

Number shift_with_sign(Number integer, int places) {
  return binary(Instruction::AShr, integer, integer.like(places));
}

Number to_real(Number x, int width) {
  llvm::Type* type = real_type(x, width);
  return x.with(is_real(x) ? x.ir().CreateFPCast(x.value(), type) : x.ir().CreateSIToFP(x.value(), type));
}

Number resize(Number integer, int width) {
  return integer.with(
      integer.ir().CreateZExtOrTrunc(integer.value(), type_of(integer)->getWithNewBitWidth(width)));
}

Number look_up(std::span<const uint32_t> table, Number index) {
  llvm::IRBuilderBase& ir = index.ir();
  llvm::Module& module = *ir.GetInsertBlock()->getModule();
  llvm::Constant* items =
      llvm::ConstantDataArray::get(ir.getContext(), llvm::ArrayRef(table.data(), table.size()));
  // Equal constants are one object.
  const auto made = llvm::find_if(module.globals(), [&](const llvm::GlobalVariable& one) {
    return one.hasInitializer() && one.getInitializer() == items;
  });
  llvm::GlobalVariable* array = made != module.global_end()
                                    ? &*made
                                    : new llvm::GlobalVariable(module, items->getType(), true,
                                                               llvm::GlobalValue::PrivateLinkage, items);
  Value* item = ir.CreateLoad(ir.getInt32Ty(), ir.CreateGEP(ir.getInt32Ty(), array, index.value()));
  return resize(index.with(item), index.width());
}

Sum exact_sum(Number large, Number small) {
  const Number high = large + small;
  return {high, (large - high) + small};
}

Sum halves(Number x) {
  const Number high = from_bits(bits(x) & -std::ldexp(1.0, x.fraction_bits() / 2 + 1));
  return {high, x - high};
}

/// Without a fused multiply-add, the last of the four products is rounded. That is beyond 100 bits of a
/// double.
Sum exact_product(Number a, Number b) {
  const Number high = a * b;
  if (a.fuses()) return {high, mul_add(a, b, -high)};
  const Sum x = halves(a);
  const Sum y = halves(b);
  return {high, (((x.high * y.high - high) + x.high * y.low) + x.low * y.high) + x.low * y.low};
}

Pair unless(Number rare, const Pair& usual, const std::function<Pair()>& otherwise) {
  constexpr uint32_t kOdds = 1000;
  llvm::IRBuilderBase& ir = rare.ir();
  BasicBlock* before = ir.GetInsertBlock();
  BasicBlock* inside = new_block(ir);
  BasicBlock* after = new_block(ir);
  ir.CreateCondBr(any(rare), inside, after, llvm::MDBuilder(ir.getContext()).createBranchWeights(1, kOdds));
  ir.SetInsertPoint(inside);
  const Pair other = otherwise();
  const Pair mixed = {select(rare, other.first, usual.first), select(rare, other.second, usual.second)};
  BasicBlock* end = ir.GetInsertBlock();
  ir.CreateBr(after);
  ir.SetInsertPoint(after);
  const auto join = [&](Number skipped, Number taken) {
    llvm::PHINode* value = ir.CreatePHI(type_of(skipped), 2);
    value->addIncoming(skipped.value(), before);
    value->addIncoming(taken.value(), end);
    return skipped.with(value);
  };
  return {join(usual.first, mixed.first), join(usual.second, mixed.second)};
}

Pair lane_by_lane(Number x, const std::function<Pair(Number)>& function) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type_of(x));
  if (vector == nullptr) return function(x);
  llvm::IRBuilderBase& ir = x.ir();
  BasicBlock& entry = ir.GetInsertBlock()->getParent()->getEntryBlock();
  const auto array_of = [&](llvm::Type* element) {
    return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(vector->getWithNewType(element));
  };
  llvm::Type* element = vector->getElementType();
  Value* inputs = array_of(element);
  ir.CreateStore(x.value(), inputs);
  std::vector<llvm::AllocaInst*> outputs;
  loop(ir, ir.getInt32(0), [&](Value* lane) {
    const auto [first, second] =
        function(x.with(ir.CreateLoad(element, ir.CreateGEP(element, inputs, lane))));
    for (const Number& result : {first, second}) {
      outputs.push_back(array_of(type_of(result)));
      ir.CreateStore(result.value(), ir.CreateGEP(type_of(result), outputs.back(), lane));
    }
    Value* next = ir.CreateAdd(lane, ir.getInt32(1));
    return std::pair(next, ir.CreateICmpULT(next, ir.getInt32(vector->getNumElements())));
  });
  const auto whole = [&](llvm::AllocaInst* array) {
    return x.with(ir.CreateLoad(array->getAllocatedType(), array));
  };
  return {whole(outputs[0]), whole(outputs[1])};
}

Number repeat(Number start, const std::function<Number(Number)>& condition,
              const std::function<Number(Number)>& step) {
  return start.with(loop(start.ir(), start.value(), [&](Value* value) {
    const Number now = start.with(value);
    const Number next = select(condition(now), step(now), now);
    return std::pair(next.value(), any(condition(next)));
  }));
}

}  // namespace rushlight::codegen::maths
