#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>

#include "primitives/float_format.h"

namespace rushlight::primitives {
namespace {

[[noreturn]] void no_rule(Prim prim) {
  throw std::logic_error("cannot fold " + std::string(info(prim).name) + " on this element type");
}

Word narrow(Word value, Element element) {
  if (element == Element::Bool) return value & 1;
  if (element == Element::UInt8) return static_cast<uint8_t>(value);
  const int spare = 64 - 8 * info(element).bytes;
  return static_cast<Word>(static_cast<uint64_t>(value) << spare) >> spare;
}

double nearest_in(FloatFormat format, double value) {
  if (std::isinf(value)) return value;
  const int exponent = std::ilogb(std::max(std::abs(value), format.least_normal()));
  const double step = std::ldexp(format.epsilon(), exponent);
  const double rounded = std::nearbyint(value / step) * step;
  return std::abs(rounded) > format.largest() ? rounded * std::numeric_limits<double>::infinity() : rounded;
}

Word narrow(double value, Element element) {
  if (element == Element::Float64 || std::isnan(value)) return to_word(value);
  return to_word(is_narrow_float(element) ? nearest_in(format_of(element), value)
                                          : static_cast<float>(value));
}

Word cast(Word value, Element from, Element to) {
  if (!is_float(from)) {
    if (to == Element::Float64) return to_word(static_cast<double>(value));
    if (is_float(to)) return narrow(static_cast<float>(value), to);
    return to == Element::Bool ? Word{value != 0} : narrow(value, to);
  }
  const double real = to_real(value);
  if (is_float(to)) return narrow(real, to);
  if (to == Element::Bool) return Word{real != 0};
  const double limit = is_signed_int(to) && to != Element::Int64 ? 0x1p31 : 0x1p63;
  return narrow(static_cast<Word>(std::abs(real) < limit ? real : -limit), to);
}

template <class Number>
bool compare(Prim prim, Number a, Number b) {
  if (prim == Prim::Eq) return a == b;
  if (prim == Prim::Ne) return a != b;
  return prim == Prim::Lt ? a < b : a <= b;
}

// clang-format off
double fold_real(Prim prim, double a, double b, double c) {
  switch (prim) {
    case Prim::Neg: return -a;
    case Prim::Abs: return std::abs(a);
    case Prim::Floor: return std::floor(a);
    case Prim::Ceil: return std::ceil(a);
    case Prim::Trunc: return std::trunc(a);
    case Prim::Round: return std::nearbyint(a);
    case Prim::Sqrt: return std::sqrt(a);
    case Prim::Add: return a + b;
    case Prim::Sub: return a - b;
    case Prim::Mul: return a * b;
    case Prim::Div: return a / b;
    case Prim::MulAdd: return std::fma(a, b, c);
    case Prim::Max: return a >= b || std::isnan(a) ? a : b;
    case Prim::Min: return a <= b || std::isnan(a) ? a : b;
    case Prim::CopySign: return std::copysign(a, b);
    case Prim::Rem: return std::fmod(a, b);
    case Prim::Exp: return std::exp(a);
    case Prim::Expm1: return std::expm1(a);
    case Prim::Log: return std::log(a);
    case Prim::Log1p: return std::log1p(a);
    case Prim::Log2: return std::log2(a);
    case Prim::Log10: return std::log10(a);
    case Prim::Pow: return std::pow(a, b);
    case Prim::Decay: return std::exp(a);
    case Prim::RoughErf:
    case Prim::Erf: return std::erf(a);
    case Prim::Sin: return std::sin(a);
    case Prim::Cos: return std::cos(a);
    case Prim::Tan: return std::tan(a);
    case Prim::Asin: return std::asin(a);
    case Prim::Acos: return std::acos(a);
    case Prim::Atan: return std::atan(a);
    case Prim::Atan2: return std::atan2(a, b);
    case Prim::Sinh: return std::sinh(a);
    case Prim::Cosh: return std::cosh(a);
    case Prim::Tanh: return std::tanh(a);
    default: no_rule(prim);
  }
}

Word fold_integer(Prim prim, Word a, Word b, int bits) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  Word unused = 0;
  switch (prim) {
    case Prim::Neg: return static_cast<Word>(-x);
    case Prim::Abs: return static_cast<Word>(a < 0 ? -x : x);
    case Prim::Not: return ~a;
    case Prim::Add: return static_cast<Word>(x + y);
    case Prim::Sub: return static_cast<Word>(x - y);
    case Prim::Mul: return static_cast<Word>(x * y);
    case Prim::Div: return b == -1 ? static_cast<Word>(-x) : a / (b == 0 ? 1 : b);
    case Prim::Rem: return b == 0 || b == -1 ? 0 : a % b;
    case Prim::Max: return std::max(a, b);
    case Prim::Min: return std::min(a, b);
    case Prim::And: return a & b;
    case Prim::Or: return a | b;
    case Prim::Xor: return a ^ b;
    case Prim::ShiftLeft: return static_cast<Word>(x << (b & (bits - 1)));
    case Prim::ShiftRight: return a >> (b & (bits - 1));
    case Prim::Nibble: return (((a >> (4 * (b & 1))) & 15) ^ 8) - 8;
    case Prim::AddOverflows: return Word{__builtin_add_overflow(a, b, &unused)};
    case Prim::SubOverflows: return Word{__builtin_sub_overflow(a, b, &unused)};
    case Prim::MulOverflows: return Word{__builtin_mul_overflow(a, b, &unused)};
    default: no_rule(prim);
  }
}
// clang-format on

}  // namespace

Word fold(Prim prim, Element from, Element to, std::span<const Word> operands) {
  const Word a = operands[0];
  const Word b = operands.size() > 1 ? operands[1] : 0;
  const Word c = operands.size() > 2 ? operands[2] : 0;
  if (prim == Prim::Cast) return cast(a, from, to);
  if (prim == Prim::Item) return a;
  if (prim == Prim::Where) return a != 0 ? b : c;
  if (prim >= Prim::Eq && prim <= Prim::Le) {
    return Word{is_float(from) ? compare(prim, to_real(a), to_real(b)) : compare(prim, a, b)};
  }
  if (is_float(from)) return narrow(fold_real(prim, to_real(a), to_real(b), to_real(c)), to);
  return narrow(fold_integer(prim, a, b, 8 * info(from).bytes), to);
}

Word identity_of(Prim combine, Element element) {
  if (combine != Prim::Max && combine != Prim::Min) {
    return cast(Word{combine == Prim::Mul || combine == Prim::And}, Element::Int64, element);
  }
  const bool lowest = combine == Prim::Max;
  if (is_float(element)) return to_word((lowest ? -1 : 1) * std::numeric_limits<double>::infinity());
  if (!is_signed_int(element)) return narrow(Word{lowest ? 0 : -1}, element);
  const Word highest = std::numeric_limits<Word>::max() >> (64 - 8 * info(element).bytes);
  return lowest ? ~highest : highest;
}

}  // namespace rushlight::primitives
