#pragma once

#include <array>
#include <string>
#include <string_view>

// The words and quoting that the printer and the parser of the text form share.

namespace rushlight::ir {

/// By Class::Form.
inline constexpr std::array<std::string_view, 7> kFormNames = {"instance", "exception", "tuple", "list",
                                                               "dict",     "handle",    "enum"};
/// By Parameter::Passing.
inline constexpr std::array<std::string_view, 3> kPassingNames = {"positional", "either", "keyword"};
/// By bit of Effects.
inline constexpr std::array<std::string_view, 4> kEffectNames = {"reads", "writes", "raises", "allocates"};

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_word_character(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}
bool is_identifier(std::string_view text);

/// `text` with control characters and bytes that are not UTF-8 escaped, so that a terminal shows it as text.
std::string printable(std::string_view text);

/// The same in double quotes, with quotes and backslashes escaped too.
std::string quote(std::string_view text);

}  // namespace rushlight::ir
