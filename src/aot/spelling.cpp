#include "aot/spelling.h"

#include <cstdint>

#include "ir/utf8.h"

namespace rushlight::aot {
namespace {

constexpr char32_t kReplacement = 0xfffd;

bool is_plain(char32_t point) { return point >= ' ' && point <= '~'; }

std::string unicode_escape(char32_t unit) {
  std::string text = "\\u";
  for (int shift = 12; shift >= 0; shift -= 4) text += "0123456789abcdef"[unit >> shift & 15];
  return text;
}

char32_t take_character(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const std::string_view bytes = text.substr(0, lead < 0x80 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4);
  const char32_t point = ir::decode(bytes).front();
  const bool is_well_formed = point <= 0x10ffff && ir::encode(point) == bytes;
  text.remove_prefix(is_well_formed ? bytes.size() : 1);
  return is_well_formed ? point : kReplacement;
}

}  // namespace

std::string c_string(std::string_view text) {
  std::string literal = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<uint8_t>(letter);
    // Two question marks would begin a trigraph.
    if (letter == '"' || letter == '\\' || letter == '?') literal += '\\';
    if (is_plain(byte)) {
      literal += letter;
    } else {
      literal += '\\';
      for (int shift = 6; shift >= 0; shift -= 3) literal += static_cast<char>('0' + (byte >> shift & 7));
    }
  }
  return literal + '"';
}

std::string c_comment(std::string_view text) {
  std::string line;
  while (!text.empty()) {
    const char32_t point = take_character(text);
    const char last = line.empty() ? ' ' : line.back();
    if ((last == '*' && point == '/') || (last == '/' && point == '*') || (last == '?' && point == '?'))
      line += ' ';
    if (is_plain(point)) {
      line += static_cast<char>(point);
    } else {
      line += unicode_escape(point > 0xffff ? kReplacement : point);
    }
  }
  return line;
}

std::string json_string(std::string_view text) {
  std::string literal = "\"";
  while (!text.empty()) {
    const char32_t point = take_character(text);
    if (point == '"' || point == '\\') literal += '\\';
    if (is_plain(point)) {
      literal += static_cast<char>(point);
    } else if (point > 0xffff) {
      literal +=
          unicode_escape(0xd800 + ((point - 0x10000) >> 10)) + unicode_escape(0xdc00 + (point & 0x3ff));
    } else {
      literal += unicode_escape(point);
    }
  }
  return literal + '"';
}

}  // namespace rushlight::aot
