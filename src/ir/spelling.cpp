#include "ir/spelling.h"

#include <algorithm>
#include <cstdint>

#include "ir/utf8.h"

namespace rushlight::ir {
namespace {

/// The length of the printable UTF-8 character that starts `text`, or 0.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const std::string_view bytes = text.substr(0, lead < 0xe0 ? 2 : (lead < 0xf0 ? 3 : 4));
  const char32_t point = decode(bytes).front();
  const bool surrogate = point >= 0xd800 && point <= 0xdfff;
  // Only a well-formed character, in its shortest form, is encoded back to the same bytes.
  return point >= 0xa0 && point <= 0x10ffff && !surrogate && encode(point) == bytes ? bytes.size() : 0;
}

std::string escape(std::string_view text, std::string_view also) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result;
  while (!text.empty()) {
    const auto byte = static_cast<uint8_t>(text[0]);
    if (const size_t length = printable_length(text)) {
      if (also.find(text[0]) != std::string_view::npos) result += '\\';
      result += text.substr(0, length);
      text.remove_prefix(length);
      continue;
    }
    if (byte == '\n') {
      result += "\\n";
    } else if (byte == '\t') {
      result += "\\t";
    } else {
      result += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
    }
    text.remove_prefix(1);
  }
  return result;
}

}  // namespace

bool is_identifier(std::string_view text) {
  return !text.empty() && !is_digit(text[0]) && std::ranges::all_of(text, is_word_character);
}

std::string printable(std::string_view text) { return escape(text, ""); }

std::string quote(std::string_view text) { return '"' + escape(text, "\"\\") + '"'; }

}  // namespace rushlight::ir
