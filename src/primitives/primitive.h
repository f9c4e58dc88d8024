#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

#include "kernel/abi.h"

// The vocabulary that tensor programs and loop programs share. The code generator includes this.

namespace rushlight::primitives {

/// In the order of type promotion, but for the two pairs that `promote` names. A float of 16 bits is computed
/// as a Float32, and then rounded.
enum class Element : uint8_t { Bool, UInt8, Int8, Int16, Int32, Int64, Float16, BFloat16, Float32, Float64 };

struct ElementInfo {
  /// Torch's name for the dtype.
  std::string_view name;
  int bytes;
};
inline constexpr ElementInfo kElements[] = {{"bool", 1},    {"uint8", 1},  {"int8", 1},    {"int16", 2},
                                            {"int32", 4},   {"int64", 8},  {"float16", 2}, {"bfloat16", 2},
                                            {"float32", 4}, {"float64", 8}};

constexpr const ElementInfo& info(Element element) { return kElements[static_cast<int>(element)]; }
constexpr bool is_float(Element element) { return element >= Element::Float16; }
constexpr bool is_narrow_float(Element element) { return is_float(element) && element < Element::Float32; }
/// The type that sums and formulas of several steps are worked out in.
constexpr Element working_type(Element element) {
  return is_narrow_float(element) ? Element::Float32 : element;
}
constexpr bool is_signed_int(Element element) { return element >= Element::Int8 && !is_float(element); }
/// `torch.promote_types`
constexpr Element promote(Element a, Element b) {
  if (a > b) return promote(b, a);
  if (a == Element::UInt8 && b == Element::Int8) return Element::Int16;
  return a == Element::Float16 && b == Element::BFloat16 ? Element::Float32 : b;
}

/// How narrow numbers stand side by side in 32 bits, for instructions that sum their products.
enum class DotForm : uint8_t {
  /// Two int16s.
  Pairs,
  /// Four int8s. Those on the left are not negative, so that no instruction saturates or minds their sign.
  Quads,
  /// The same with uint8s on the left, which only VNNI multiplies as fast.
  UnsignedQuads,
  /// Two bfloat16s. The sum is a float32.
  BFloat16Pairs,
};
constexpr int parts_in(DotForm form) {
  return form == DotForm::Quads || form == DotForm::UnsignedQuads ? 4 : 2;
}

using kernel::Status;
using kernel::Word;
constexpr Word to_word(double value) { return std::bit_cast<Word>(value); }
constexpr double to_real(Word word) { return std::bit_cast<double>(word); }

enum class Family : uint8_t { Source, Pointwise, Predicate, Movement, Whole, Transform, Control, Effect };

enum class Prim : uint8_t {
#define PRIM(enumerator, ...) enumerator,
#include "primitives/primitives.def"
#undef PRIM
};

/// Counts of operands: one or more, and any.
inline constexpr int kSome = -1;
inline constexpr int kAny = -2;

struct PrimInfo {
  std::string_view name;
  Family family;
  int cost;
  int operands;
};
inline constexpr PrimInfo kPrims[] = {
#define PRIM(enumerator, name, family, cost, operands, payload) {name, Family::family, cost, operands},
#include "primitives/primitives.def"
#undef PRIM
};

constexpr const PrimInfo& info(Prim prim) { return kPrims[static_cast<int>(prim)]; }
constexpr bool is_pointwise(Prim prim) {
  return info(prim).family == Family::Pointwise || info(prim).family == Family::Predicate;
}

constexpr bool is_procedure(Prim prim) { return prim >= Prim::Sort && prim <= Prim::Rotate; }
/// How many dimensions a procedure works on.
constexpr int own_rank(Prim procedure) { return procedure <= Prim::Recur ? 1 : 2; }
/// The longest that a Fourier may be.
inline constexpr int kLongestFourier = 32;
constexpr bool takes_operands(Prim prim, size_t count) {
  const int wanted = info(prim).operands;
  return wanted == kAny || (wanted == kSome ? count > 0 : count == static_cast<size_t>(wanted));
}

/// Whether a pointwise primitive has a meaning for operands of this type.
constexpr bool takes_element(Prim prim, Element element) {
  const bool needs_bits = prim == Prim::Not || (prim >= Prim::And && prim <= Prim::Nibble) ||
                          (prim >= Prim::AddOverflows && prim <= Prim::MulOverflows);
  const bool needs_floats = prim >= Prim::Exp && prim <= Prim::Softplus;
  return is_float(element) ? !needs_bits : !needs_floats;
}

/// Whether a reduction may fold elements of this type with it.
constexpr bool can_combine(Prim prim, Element element) {
  return (prim == Prim::Add || prim == Prim::Mul || prim == Prim::Max || prim == Prim::Min ||
          prim == Prim::And || prim == Prim::Or) &&
         takes_element(prim, element);
}

/// What a pointwise primitive gives for one element. `from` is the element type of the last operand.
Word fold(Prim prim, Element from, Element to, std::span<const Word> operands);

/// The value that leaves any other unchanged under `combine`.
Word identity_of(Prim combine, Element element);

}  // namespace rushlight::primitives
