#include "codegen/gpu/expressions.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <stdexcept>
#include <utility>

namespace rushlight::codegen::gpu {
namespace {

using Operands = std::span<const std::string>;

struct Types {
  const char* held;
  const char* stored;
  /// That in which it compares and converts.
  const char* meant;
};
/// In the order of Element.
constexpr Types kTypes[] = {{"bool", "u8", "bool"},      {"u8", "u8", "u8"},
                            {"i8", "i8", "i8"},          {"i16", "i16", "i16"},
                            {"u32", "u32", "i32"},       {"u64", "u64", "i64"},
                            {"float", "u16", "float"},   {"float", "u16", "float"},
                            {"float", "float", "float"}, {"double", "double", "double"}};

const Types& types_of(Element element) { return kTypes[static_cast<int>(element)]; }

std::string call(std::string_view function, Operands operands) {
  std::string text(function);
  for (const char* before = "("; const std::string& operand : operands)
    text += std::exchange(before, ", ") + operand;
  return text + ")";
}

std::string call(std::string_view function, const std::string& operand) {
  return call(function, {&operand, 1});
}

std::string as_meant(Element element, const std::string& value) {
  return element == Element::Int32 || element == Element::Int64 ? call(types_of(element).meant, value)
                                                                : value;
}

template <class Real>
std::string digits_of(Real value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), value, std::chars_format::scientific).ptr};
}

const char* operator_for(Prim prim) {
  constexpr std::pair<Prim, const char*> kOperators[] = {
      {Prim::Add, " + "}, {Prim::Sub, " - "}, {Prim::Mul, " * "}, {Prim::And, " & "}, {Prim::Or, " | "},
      {Prim::Xor, " ^ "}, {Prim::Eq, " == "}, {Prim::Ne, " != "}, {Prim::Lt, " < "},  {Prim::Le, " <= "}};
  const auto* found = std::ranges::find(kOperators, prim, &std::pair<Prim, const char*>::first);
  return found != std::end(kOperators) ? found->second : nullptr;
}

/// A float that is out of an int's range gives what it gives in libtorch's kernels, which convert likewise.
std::string cast(const std::string& x, Element from, Element to) {
  if (to == Element::Bool) return x + " != 0";
  if (is_narrow_float(to) && from == Element::Float64) return call("round_to_odd", x);
  if (is_float(from) && !is_float(to))
    return call(to == Element::Int64 || to == Element::UInt8 ? "i64" : "i32", x);
  return call(types_of(to).held, as_meant(from, x));
}

std::string on_floats(Prim prim, Element element, Operands operands) {
  if (prim == Prim::Div) return operands[0] + " / " + operands[1];
  constexpr std::pair<Prim, std::string_view> kRenamed[] = {{Prim::Abs, "fabs"},
                                                            {Prim::Round, "rint"},
                                                            {Prim::MulAdd, "fma"},
                                                            {Prim::Decay, "exp"},
                                                            {Prim::RoughErf, "erf"}};
  const auto* renamed = std::ranges::find(kRenamed, prim, &std::pair<Prim, std::string_view>::first);
  const std::string name(renamed != std::end(kRenamed) ? renamed->second : info(prim).name);
  return call(element == Element::Float64 ? name : name + "f", operands);
}

// clang-format off
std::string on_integers(Prim prim, Element element, const std::string& a, const std::string& b) {
  const std::string meant[] = {as_meant(element, a), as_meant(element, b)};
  const std::string count = "(" + b + " & " + std::to_string(8 * info(element).bytes - 1) + ")";
  switch (prim) {
    case Prim::Abs: return is_signed_int(element) ? meant[0] + " < 0 ? -" + a + " : " + a : a;
    case Prim::Not: return (element == Element::Bool ? "!" : "~") + a;
    case Prim::Div: return call("quotient", meant);
    case Prim::Rem: return call("rest", meant);
    case Prim::ShiftLeft: return "u64(" + a + ") << " + count;
    case Prim::ShiftRight: return meant[0] + " >> " + count;
    case Prim::Nibble: return "((" + a + " >> 4 * (" + b + " & 1) & 15) ^ 8) - 8";
    default: break;
  }
  if (prim >= Prim::AddOverflows && element == Element::Int64) return call(info(prim).name, std::array{a, b});
  throw std::runtime_error(std::string(info(prim).name) + " does not take " + std::string(info(element).name));
}
// clang-format on

std::string unrounded(Prim prim, Element from, Element to, Operands operands) {
  const std::string& a = operands.front();
  const std::string& b = operands.back();
  if (prim == Prim::Cast) return cast(a, from, to);
  if (prim == Prim::Neg) return "-" + a;
  if (prim == Prim::Max || prim == Prim::Min)
    return call(prim == Prim::Max ? "maximum" : "minimum", std::array{as_meant(from, a), as_meant(from, b)});
  if (prim == Prim::Lt || prim == Prim::Le) return as_meant(from, a) + operator_for(prim) + as_meant(from, b);
  if (const char* sign = operator_for(prim)) {
    // A bool has one bit, and wraps around too.
    const bool wraps = from == Element::Bool && (prim == Prim::Add || prim == Prim::Sub);
    return a + (wraps ? " ^ " : from == Element::Bool && prim == Prim::Mul ? " & " : sign) + b;
  }
  return is_float(from) ? on_floats(prim, from, operands) : on_integers(prim, from, a, b);
}

}  // namespace

std::string type_of(Element element) { return types_of(element).held; }

std::string stored_type_of(Element element) { return types_of(element).stored; }

std::string from_stored(Element element, const std::string& stored) {
  if (element == Element::Bool) return call("bool", stored);
  if (!is_narrow_float(element)) return stored;
  return call(element == Element::Float16 ? "from_half_bits" : "from_bfloat_bits", stored);
}

std::string to_stored(Element element, const std::string& value) {
  if (!is_narrow_float(element)) return value;
  return call(element == Element::Float16 ? "to_half_bits" : "to_bfloat_bits", value);
}

std::string literal(Element element, primitives::Word value) {
  if (element == Element::Bool) return value != 0 ? "true" : "false";
  if (element == Element::Int64 && value >= 0) return std::to_string(value) + "ull";
  const std::string bits = std::to_string(static_cast<uint64_t>(value)) + "ull";
  if (!is_float(element)) return call(type_of(element), value >= 0 ? std::to_string(value) : bits);
  const double real = primitives::to_real(value);
  if (!std::isfinite(real)) return call(type_of(element), call("__longlong_as_double", bits));
  const std::string digits =
      element == Element::Float64 ? digits_of(real) : digits_of(static_cast<float>(real)) + "f";
  return std::signbit(real) ? call("", digits) : digits;
}

std::string string_literal(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char byte : text) {
    if (byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\' && byte != '?') {
      quoted += static_cast<char>(byte);
    } else {
      quoted += '\\';
      for (const int shift : {6, 3, 0}) quoted += static_cast<char>('0' + (byte >> shift & 7));
    }
  }
  return quoted + '"';
}

std::string formula(Prim prim, Element from, Element to, std::span<const std::string> operands) {
  if (prim == Prim::Item) return operands[0];
  if (prim == Prim::Where) return operands[0] + " ? " + operands[1] + " : " + operands[2];
  const std::string value = unrounded(prim, from, to, operands);
  return is_narrow_float(to) ? from_stored(to, to_stored(to, value)) : value;
}

}  // namespace rushlight::codegen::gpu
