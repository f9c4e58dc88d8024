#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace rushlight::ir {

/// What a value is at run time. Every value has exactly one kind.
enum class Kind : uint8_t {
  None,
  Bool,
  Int,
  Float,
  Complex,
  Str,
  Ellipsis,
  Dtype,
  Device,
  Layout,
  MemoryFormat,
  /// The content of a variable that has not been assigned.
  Unbound,
  Tensor,
  Tuple,
  List,
  Dict,
  Set,
  Slice,
  Function,
  /// An instance of a class in the module's table, an exception or a box.
  Object,
};
inline constexpr int kKindCount = static_cast<int>(Kind::Object) + 1;

/// The name in the text form: "None", "bool", "int", "Tensor", "tuple", "dtype"...
std::string_view kind_name(Kind kind);

/// The set of kinds that a value may have. The empty set is the type of a value that is never made.
class Type {
 public:
  constexpr Type() = default;
  constexpr Type(Kind kind) : bits_(1U << static_cast<int>(kind)) {}  // NOLINT(*-explicit-*)

  /// Every kind but Unbound.
  static constexpr Type any() { return from_bits((1U << kKindCount) - 1).without(Kind::Unbound); }
  static constexpr Type from_bits(uint32_t bits) {
    Type type;
    type.bits_ = bits;
    return type;
  }

  constexpr uint32_t bits() const { return bits_; }
  constexpr bool never() const { return bits_ == 0; }
  constexpr bool may_be(Type other) const { return (bits_ & other.bits_) != 0; }
  constexpr bool within(Type other) const { return (bits_ & ~other.bits_) == 0; }
  /// True when a value is made and its kind is one of `other`.
  constexpr bool is(Type other) const { return !never() && within(other); }
  constexpr Type without(Type other) const { return from_bits(bits_ & ~other.bits_); }
  constexpr std::optional<Kind> only_kind() const {
    return std::has_single_bit(bits_) ? std::optional(static_cast<Kind>(std::countr_zero(bits_)))
                                      : std::nullopt;
  }
  constexpr bool operator==(const Type&) const = default;

  /// "Tensor", "None|Tensor", "Any" or "Never".
  std::string str() const;
  static std::optional<Type> parse(std::string_view text);

 private:
  uint32_t bits_ = 0;
};

constexpr Type operator|(Type a, Type b) { return Type::from_bits(a.bits() | b.bits()); }
constexpr Type operator&(Type a, Type b) { return Type::from_bits(a.bits() & b.bits()); }
constexpr Type operator|(Kind a, Kind b) { return Type(a) | Type(b); }

inline constexpr Type kIntegral = Kind::Bool | Kind::Int;
inline constexpr Type kReal = kIntegral | Kind::Float;
inline constexpr Type kNumber = kReal | Kind::Complex;
/// The kinds whose values can change after they are made.
inline constexpr Type kMutable = Kind::Tensor | Kind::List | Kind::Dict | Kind::Set | Kind::Object;

}  // namespace rushlight::ir
