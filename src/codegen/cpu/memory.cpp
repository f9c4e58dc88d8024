#include "codegen/cpu/memory.h"

#include <llvm/Analysis/VectorUtils.h>

namespace rushlight::codegen {
namespace {

using llvm::Value;

/// Up to this stride, a wide access and a shuffle beat a gather or scatter.
constexpr int64_t kWidestShuffledStride = 4;
constexpr int kMostScalarisedLanes = 8;

/// Stores `value`, or loads if it is null.
Value* transfer(llvm::IRBuilder<>& ir, const InstructionSet& set, const Access& access, Value* value) {
  const int lanes = access.lanes;
  llvm::Type* element = type_in_memory(ir.getContext(), access.element, 1);
  llvm::Type* whole = type_in_memory(ir.getContext(), access.element, lanes);
  const llvm::Align align(info(access.element).bytes);
  const auto contiguous = [&](llvm::Type* type, Value* address, Value* data, Value* mask) -> Value* {
    if (data != nullptr)
      return mask != nullptr ? static_cast<Value*>(ir.CreateMaskedStore(data, address, align, mask))
                             : ir.CreateAlignedStore(data, address, align);
    if (mask == nullptr) return ir.CreateAlignedLoad(type, address, align);
    return ir.CreateMaskedLoad(type, address, align, mask, llvm::Constant::getNullValue(type));
  };
  Value* address = ir.CreateGEP(element, access.base, access.offset);
  if (lanes == 1) return contiguous(element, address, value, nullptr);

  const int64_t stride = address->getType()->isVectorTy() ? 0 : constant_of(access.stride).value_or(0);
  if (stride == 1) return contiguous(whole, address, value, access.mask);
  Value* active = access.mask != nullptr
                      ? access.mask
                      : llvm::Constant::getAllOnesValue(type_of(ir.getContext(), Element::Bool, lanes));
  const bool cheap_masks = set.masks == InstructionSet::Masks::Free;
  if (stride > 1 && stride <= kWidestShuffledStride && cheap_masks && align.value() >= 4) {
    std::vector<int> spread(lanes * stride, lanes);
    for (int lane = 0; lane < lanes; ++lane) spread[lane * stride] = lane;
    const auto widen = [&](Value* x) {
      return ir.CreateShuffleVector(x, llvm::Constant::getNullValue(x->getType()), spread);
    };
    Value* wide = contiguous(llvm::FixedVectorType::get(element, spread.size()), address,
                             value != nullptr ? widen(value) : nullptr, widen(active));
    return value != nullptr ? wide : ir.CreateShuffleVector(wide, llvm::createStrideMask(0, stride, lanes));
  }
  Value* steps = ir.CreateMul(
      lane_numbers(ir.getInt64Ty(), lanes),
      access.stride->getType()->isVectorTy() ? access.stride : ir.CreateVectorSplat(lanes, access.stride));
  const bool is_even = !address->getType()->isVectorTy() && !access.stride->getType()->isVectorTy();
  if (is_even && access.mask == nullptr && lanes <= kMostScalarisedLanes) {
    Value* result = llvm::PoisonValue::get(whole);
    for (int lane = 0; lane < lanes; ++lane) {
      Value* place = ir.CreateGEP(element, address, ir.CreateMul(access.stride, ir.getInt64(lane)));
      Value* item = contiguous(element, place,
                               value != nullptr ? ir.CreateExtractElement(value, lane) : nullptr, nullptr);
      if (value == nullptr) result = ir.CreateInsertElement(result, item, lane);
    }
    return result;
  }
  Value* addresses = ir.CreateGEP(element, address, steps);
  if (value != nullptr) return ir.CreateMaskedScatter(value, addresses, align, active);
  return ir.CreateMaskedGather(whole, addresses, align, active, llvm::Constant::getNullValue(whole));
}

}  // namespace

// A bfloat16 is the upper half of the float that stands for it.

Value* load(llvm::IRBuilder<>& ir, const InstructionSet& set, const Access& access) {
  Value* value = transfer(ir, set, access, nullptr);
  if (access.element == Element::Bool) return ir.CreateIsNotNull(value);
  if (access.element != Element::BFloat16) return value;
  Value* bits =
      ir.CreateShl(ir.CreateZExt(value, type_of(ir.getContext(), Element::Int32, access.lanes)), 16);
  return ir.CreateBitCast(bits, type_of(ir.getContext(), Element::Float32, access.lanes));
}

Value* store(llvm::IRBuilder<>& ir, const InstructionSet& set, const Access& access, Value* value) {
  llvm::Type* stored = type_in_memory(ir.getContext(), access.element, access.lanes);
  if (access.element != Element::BFloat16)
    return transfer(ir, set, access, ir.CreateZExtOrBitCast(value, stored));
  Value* bits = ir.CreateBitCast(value, type_of(ir.getContext(), Element::Int32, access.lanes));
  return transfer(ir, set, access, ir.CreateTrunc(ir.CreateLShr(bits, 16), stored));
}

Value* prefetch(llvm::IRBuilder<>& ir, Element element, Value* base, Value* offset) {
  constexpr int kSecondCache = 2;
  Value* address = ir.CreateGEP(type_in_memory(ir.getContext(), element, 1), base, offset);
  // For reading, and of data.
  return ir.CreateIntrinsic(llvm::Intrinsic::prefetch, {ir.getPtrTy()},
                            {address, ir.getInt32(0), ir.getInt32(kSecondCache), ir.getInt32(1)});
}

llvm::Type* type_in_memory(llvm::LLVMContext& context, Element element, int lanes) {
  llvm::Type* value = type_of(context, element, lanes);
  if (element == Element::BFloat16) return value->getWithNewType(llvm::Type::getInt16Ty(context));
  return element == Element::Bool ? value->getWithNewType(llvm::Type::getInt8Ty(context)) : value;
}

Value* lane_numbers(llvm::Type* element, int lanes) {
  std::vector<llvm::Constant*> numbers;
  for (int lane = 0; lane < lanes; ++lane) numbers.push_back(llvm::ConstantInt::get(element, lane));
  return llvm::ConstantVector::get(numbers);
}

std::optional<int64_t> constant_of(Value* value) {
  const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(value);
  return constant != nullptr ? std::optional(constant->getSExtValue()) : std::nullopt;
}

}  // namespace rushlight::codegen
