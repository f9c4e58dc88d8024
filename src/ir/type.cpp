#include "ir/type.h"

#include <algorithm>
#include <array>

namespace rushlight::ir {
namespace {

constexpr std::array<std::string_view, kKindCount> kKindNames = {
    "None",  "bool",   "int",    "float",         "complex",  "str",    "ellipsis",
    "dtype", "device", "layout", "memory_format", "Unbound",  "Tensor", "tuple",
    "list",  "dict",   "set",    "slice",         "function", "object"};

std::optional<Type> parse_alternative(std::string_view name) {
  if (name == "Any") return Type::any();
  if (name == "Never") return Type();
  const auto* found = std::ranges::find(kKindNames, name);
  if (found == kKindNames.end()) return std::nullopt;
  return Type(static_cast<Kind>(found - kKindNames.begin()));
}

}  // namespace

std::string_view kind_name(Kind kind) { return kKindNames[static_cast<int>(kind)]; }

std::string Type::str() const {
  if (never()) return "Never";
  if (any().within(*this)) return may_be(Kind::Unbound) ? "Any|Unbound" : "Any";
  std::string text;
  for (int index = 0; index < kKindCount; ++index) {
    if (!may_be(static_cast<Kind>(index))) continue;
    if (!text.empty()) text += '|';
    text += kKindNames[index];
  }
  return text;
}

std::optional<Type> Type::parse(std::string_view text) {
  Type type;
  while (true) {
    const size_t bar = text.find('|');
    const std::optional<Type> alternative = parse_alternative(text.substr(0, bar));
    if (!alternative) return std::nullopt;
    type = type | *alternative;
    if (bar == std::string_view::npos) return type;
    text.remove_prefix(bar + 1);
  }
}

}  // namespace rushlight::ir
