#include "ir/literal.h"

#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "ir/spelling.h"

namespace rushlight::ir {
namespace {

bool same_bits(double a, double b) { return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b); }

std::string spell(double value) {
  if (same_bits(value, std::numeric_limits<double>::quiet_NaN())) return "nan";
  if (std::isnan(value)) return "nan(" + std::to_string(std::bit_cast<int64_t>(value)) + ")";
  std::array<char, 32> buffer{};
  std::string text(buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), value).ptr);
  if (std::isfinite(value) && text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

std::string join(const std::vector<Literal>& items) {
  std::string text;
  for (const Literal& item : items) text += (text.empty() ? "" : ", ") + item.str();
  return text;
}

}  // namespace

bool Literal::operator==(const Literal& other) const {
  return kind == other.kind && integer == other.integer && same_bits(real, other.real) &&
         same_bits(imaginary, other.imaginary) && text == other.text && items == other.items;
}

std::string Literal::str() const {
  switch (kind) {
    case Kind::Bool:
      return integer != 0 ? "True" : "False";
    case Kind::Int:
      return std::to_string(integer);
    case Kind::Float:
      return spell(real);
    case Kind::Complex:
      return "complex(" + spell(real) + ", " + spell(imaginary) + ")";
    case Kind::Str:
      return quote(text);
    case Kind::Ellipsis:
      return "Ellipsis";
    case Kind::Dtype:
    case Kind::Device:
    case Kind::Layout:
    case Kind::MemoryFormat:
      return std::string(kind_name(kind)) + "(" + quote(text) + ")";
    case Kind::Tuple:
      return "(" + join(items) + (items.size() == 1 ? ",)" : ")");
    case Kind::Slice:
      return "slice(" + join(items) + ")";
    default:
      return std::string(kind_name(kind));
  }
}

}  // namespace rushlight::ir
