#include "codegen/cpu/memory.h"

#include <llvm/Analysis/VectorUtils.h>

#include <bit>

#include "codegen/cpu/narrow_floats.h"

namespace rushlight::codegen {
namespace {

using llvm::Value;

/// Up to this stride, a wide access and a shuffle beat a gather or scatter.
constexpr int64_t kWidestShuffledStride = 4;
constexpr int kMostScalarisedLanes = 8;

/// Stores `value`, or loads if it is null.
class Transfer {
 public:
  Transfer(llvm::IRBuilder<>& ir, const InstructionSet& set, const Access& access, Value* value)
      : ir_(ir),
        set_(set),
        access_(access),
        value_(value),
        element_(type_in_memory(ir.getContext(), access.element, 1)),
        whole_(type_in_memory(ir.getContext(), access.element, access.lanes)),
        align_(info(access.element).bytes),
        address_(ir.CreateGEP(element_, access.base, access.offset)) {}

  Value* run() {
    using Masks = InstructionSet::Masks;
    if (access_.lanes == 1) return contiguous(element_, address_, value_, nullptr);
    const bool is_even = !address_->getType()->isVectorTy() && !access_.stride->getType()->isVectorTy();
    const int64_t stride = is_even ? constant_of(access_.stride).value_or(0) : 0;
    const bool has_masks = set_.masks == Masks::Free || (set_.masks == Masks::Words && align_.value() >= 4);
    // AVX2's masked stores are slow, and the next load cannot be served from one.
    if (stride == 1 && access_.count != nullptr && constant_of(access_.count) && set_.masks != Masks::Free)
      return in_pieces(*constant_of(access_.count));
    if (stride == 1 && (has_masks || access_.count == nullptr))
      return contiguous(whole_, address_, value_, access_.mask);
    if (stride > 1 && stride <= kWidestShuffledStride && set_.masks == Masks::Free && align_.value() >= 4)
      return shuffled(stride);
    if (is_even && (!has_masks || (access_.count == nullptr && access_.lanes <= kMostScalarisedLanes)))
      return one_by_one();
    return scattered(has_masks);
  }

 private:
  Value* contiguous(llvm::Type* type, Value* address, Value* data, Value* mask) {
    if (data != nullptr)
      return mask != nullptr ? static_cast<Value*>(ir_.CreateMaskedStore(data, address, align_, mask))
                             : ir_.CreateAlignedStore(data, address, align_);
    if (mask == nullptr) return ir_.CreateAlignedLoad(type, address, align_);
    return ir_.CreateMaskedLoad(type, address, align_, mask, llvm::Constant::getNullValue(type));
  }

  Value* all_lanes() const {
    return llvm::Constant::getAllOnesValue(type_of(ir_.getContext(), Element::Bool, access_.lanes));
  }
  Value* active() const { return access_.mask != nullptr ? access_.mask : all_lanes(); }

  /// Each is as long as a power of two.
  Value* in_pieces(int64_t count) {
    Value* result = llvm::Constant::getNullValue(whole_);
    for (int64_t first = 0; first < count;) {
      const auto length = static_cast<unsigned>(std::bit_floor<uint64_t>(count - first));
      llvm::Type* type = llvm::FixedVectorType::get(element_, length);
      Value* place = ir_.getInt64(first);
      Value* piece =
          contiguous(type, ir_.CreateGEP(element_, address_, place),
                     value_ != nullptr ? ir_.CreateExtractVector(type, value_, place) : nullptr, nullptr);
      if (value_ == nullptr) result = ir_.CreateInsertVector(whole_, result, piece, place);
      first += length;
    }
    return result;
  }

  Value* shuffled(int64_t stride) {
    const int lanes = access_.lanes;
    std::vector<int> spread(lanes * stride, lanes);
    for (int lane = 0; lane < lanes; ++lane) spread[lane * stride] = lane;
    const auto widen = [&](Value* x) {
      return ir_.CreateShuffleVector(x, llvm::Constant::getNullValue(x->getType()), spread);
    };
    Value* wide = contiguous(llvm::FixedVectorType::get(element_, spread.size()), address_,
                             value_ != nullptr ? widen(value_) : nullptr, widen(active()));
    return value_ != nullptr ? wide : ir_.CreateShuffleVector(wide, llvm::createStrideMask(0, stride, lanes));
  }

  /// LLVM would branch for each lane. Here the idle ones go to the last active one's place, and are stored
  /// before it.
  Value* one_by_one() {
    const std::optional<int64_t> known =
        access_.count != nullptr ? constant_of(access_.count) : access_.lanes;
    const int64_t count = known.value_or(access_.lanes);
    Value* result = llvm::Constant::getNullValue(whole_);
    for (int64_t turn = 0; turn < count; ++turn) {
      const int64_t lane = known || value_ == nullptr ? turn : count - 1 - turn;
      Value* index = ir_.getInt64(lane);
      if (!known && lane > 0)
        index = ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, index,
                                          ir_.CreateSub(access_.count, ir_.getInt64(1)));
      Value* item =
          contiguous(element_, ir_.CreateGEP(element_, address_, ir_.CreateMul(access_.stride, index)),
                     value_ != nullptr ? ir_.CreateExtractElement(value_, lane) : nullptr, nullptr);
      if (value_ == nullptr) result = ir_.CreateInsertElement(result, item, lane);
    }
    return result;
  }

  Value* scattered(bool has_masks) {
    const int lanes = access_.lanes;
    Value* stride = access_.stride;
    Value* steps =
        ir_.CreateMul(lane_numbers(ir_.getInt64Ty(), lanes),
                      stride->getType()->isVectorTy() ? stride : ir_.CreateVectorSplat(lanes, stride));
    Value* addresses = ir_.CreateGEP(element_, address_, steps);
    if (value_ != nullptr) return ir_.CreateMaskedScatter(value_, addresses, align_, active());
    Value* zeros = llvm::Constant::getNullValue(whole_);
    if (has_masks || access_.mask == nullptr)
      return ir_.CreateMaskedGather(whole_, addresses, align_, active(), zeros);
    Value* first = ir_.CreateShuffleVector(addresses, std::vector<int>(lanes, 0));
    return ir_.CreateMaskedGather(whole_, ir_.CreateSelect(access_.mask, addresses, first), align_,
                                  all_lanes(), zeros);
  }

  llvm::IRBuilder<>& ir_;
  const InstructionSet& set_;
  const Access& access_;
  Value* const value_;
  llvm::Type* const element_;
  llvm::Type* const whole_;
  const llvm::Align align_;
  Value* const address_;
};

}  // namespace

Value* load(llvm::IRBuilder<>& ir, const InstructionSet& set, const Access& access) {
  Value* value = Transfer(ir, set, access, nullptr).run();
  if (access.element == Element::Bool) return ir.CreateIsNotNull(value);
  return is_narrow_float(access.element) ? NarrowFloats(ir, set, access.element).from_bits(value) : value;
}

Value* store(llvm::IRBuilder<>& ir, const InstructionSet& set, const Access& access, Value* value) {
  if (is_narrow_float(access.element)) value = NarrowFloats(ir, set, access.element).to_bits(value);
  llvm::Type* stored = type_in_memory(ir.getContext(), access.element, access.lanes);
  return Transfer(ir, set, access, ir.CreateZExtOrBitCast(value, stored)).run();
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
  if (is_narrow_float(element)) return value->getWithNewType(llvm::Type::getInt16Ty(context));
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
