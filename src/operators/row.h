#pragma once

#include <cstdint>
#include <string_view>

// What is known of one operator, beyond its schema. This header is the specification of the rows in
// operators/rows, and tests/operators holds each row to what torch really does.
//
// The first value of each enum promises nothing, so a pass that asks for a fact stops at an operator whose
// row does not state it. Nothing is said of a call that passes `out`.

namespace rushlight::operators {

/// It gives a row its defaults, and its place in the manual.
enum class Family : uint8_t {
  Other,
  Pointwise,
  Reduction,
  Product,
  Algebra,
  Signal,
  View,
  Copy,
  Factory,
  Query
};

/// Mutation and aliasing. Schemas cannot be trusted here: `dropout` and `type_as` may return their input.
enum class Result : uint8_t {
  /// It may be an argument, or share memory with one.
  Unknown,
  /// New memory. No argument changes.
  New,
  /// It shares the memory of the first argument. No argument changes.
  View,
  /// The first argument, changed. The others are at most copied from. `row_of` says this of a spelling in
  /// place, so no row does.
  First,
  /// Ints that follow from the sizes of the first argument.
  Sizes,
  /// It follows from the rank, dtype and device of the first argument.
  Kind,
};

/// The strides of a result.
enum class Layout : uint8_t {
  Unknown,
  /// One tensor, contiguous for contiguous inputs and channels-last for channels-last ones, with the same
  /// numbers either way.
  Follows,
  /// Whatever the inputs' are.
  Contiguous,
};

/// The most that autograd keeps for the backward pass. Indices and masks may always be kept.
enum class Saves : uint8_t {
  InputsAndResult,
  Inputs,
  Result,
  /// Each operand, only for the derivative by another.
  Others,
  /// The same, but that the derivative by the divisor needs the divisor too.
  OthersAndDivisor,
  NoFloats,
};

/// The device of the result.
enum class Placement : uint8_t {
  /// That of its tensors, which must agree.
  Inputs,
  /// Its tensors need not agree: it copies between them, reads only their shapes, or treats each by itself.
  Apart,
  /// The one that its second argument names or is on.
  SecondArgument,
  /// The one that it is named after.
  OwnName,
  /// The thread's default, unless it is given one.
  Default,
};

/// What autocast does to it, on any device.
enum class Autocast : uint8_t {
  Unknown,
  Nothing,
  /// It may compute narrower floats in float32, and leaves float32 alone.
  Widens,
  /// It may compute float32 in a narrower type.
  Narrows,
};

/// Whether it gives each row of a batch what that row would get alone, or else raises.
enum class Batching : uint8_t {
  Unknown,
  Same,
  /// But for the derivative over a whole tensor: at a tie, a batch's goes to one element and eager's to all.
  SameButForTies,
  /// Only for a table that all rows share, with a plain gradient.
  SameForSharedTable,
};

/// Whether lowering/rules can spell it in primitives, and what that saves.
enum class Fusion : uint8_t {
  None,
  /// It computes no elements, so it is fused only along with others.
  Free,
  Computes,
  /// It is worth a kernel even alone.
  BeatsLibrary,
};

enum Trait : uint32_t {
  // Effects.
  /// It may write, or depend on hidden state, though its schema and tags show nothing.
  kHiddenEffects = 1U << 0,
  /// With `training` it changes its running statistics, whatever its Result says.
  kUpdatesInTraining = 1U << 1,
  /// In place it also changes another argument, or comes to share that one's memory.
  kReachesOthers = 1U << 2,
  /// It calls the function that is its last argument on each element.
  kCallsBack = 1U << 3,
  /// Its elements are left as the allocator gave them, unless algorithms are deterministic.
  kUninitialized = 1U << 4,

  // Results that may be undefined tensors, which Python sees as None.
  kFirstMayBeNone = 1U << 5,
  kRestMayBeNone = 1U << 6,

  // Freezing.
  /// It may be worked out ahead on constants: to move or cast its result is to move or cast its inputs.
  kFolds = 1U << 7,
  /// It begins (input, weight, bias), and each channel of its result is linear in one row of the weight.
  kLinearLayer = 1U << 8,

  // Autograd.
  /// Its result is a new tensor object, which can be made to require grad with no effect on its input.
  kNewVariable = 1U << 9,
  /// Its slope is flat or a step, but autograd takes that to depend on the input.
  kKinked = 1U << 10,
  /// Some of torch's higher derivatives of it take its statistics for constants.
  kConstantStatistics = 1U << 11,
  /// Some forms of the call save more than its Saves says, and its rule notes what.
  kSavesMoreByForm = 1U << 12,

  // Fusion.
  /// Its spelling in place is fused too, as the operator and then a write.
  kFusedInPlace = 1U << 13,

  // Placement.
  /// Its list may hold CPU tensors with no dimensions, as the operands of a pointwise operator may.
  kListTakesCpuScalars = 1U << 14,
  /// Its `targets` may stay on the CPU.
  kTargetsOnHost = 1U << 15,

  // torch's Python binding. All but the first hold only for the row's first name, as its aliases came later.
  /// A Python number may be passed for a tensor.
  kNumbersAsTensors = 1U << 16,
  /// So the overload for a Scalar is never picked.
  kHidesScalarOverload = 1U << 17,
  /// It has an old signature, in which `alpha`, `value` or `beta` stands before the tensor that it scales.
  kOldAlpha = 1U << 18,
  kOldValue = 1U << 19,
  kOldBeta = 1U << 20,
};

struct Row {
  /// Without "aten::", and separated by spaces. Those of a fused row are aliases, and share one rule.
  std::string_view names;
  Family family = Family::Other;
  Result result = Result::Unknown;
  Layout layout = Layout::Unknown;
  Saves saves = Saves::InputsAndResult;
  Placement placement = Placement::Inputs;
  Autocast autocast = Autocast::Unknown;
  Batching batching = Batching::Unknown;
  Fusion fusion = Fusion::None;
  uint32_t traits = 0;

  constexpr bool has(Trait trait) const { return (traits & trait) != 0; }
  constexpr std::string_view first_name() const { return names.substr(0, names.find(' ')); }
  /// Whether it reads no elements, and no strides.
  constexpr bool reads_only_metadata() const { return result == Result::Sizes || result == Result::Kind; }
};

}  // namespace rushlight::operators
