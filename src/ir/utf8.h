#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

// UTF-8, in which literals and strs are held. Surrogates pass, as a str may hold them, and nothing is
// validated.

namespace rushlight::ir {

inline bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80; }

inline bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char byte) { return static_cast<unsigned char>(byte) < 0x80; });
}

inline int64_t count_code_points(std::string_view text) {
  return static_cast<int64_t>(text.size()) - std::ranges::count_if(text, is_continuation);
}

inline std::u32string decode(std::string_view text) {
  std::u32string points;
  for (const char byte : text) {
    const auto bits = static_cast<unsigned char>(byte);
    if (is_continuation(byte) && !points.empty()) {
      points.back() = points.back() << 6U | (bits & 0x3fU);
    } else {
      points.push_back(bits & (bits < 0x80 ? 0x7fU : bits < 0xe0 ? 0x1fU : bits < 0xf0 ? 0x0fU : 0x07U));
    }
  }
  return points;
}

inline std::string encode(std::u32string_view points) {
  std::string text;
  for (const char32_t point : points) {
    const unsigned more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    constexpr unsigned kLead[] = {0, 0xc0, 0xe0, 0xf0};
    text.push_back(static_cast<char>(kLead[more] | point >> (6 * more)));
    for (unsigned left = more; left-- > 0;)
      text.push_back(static_cast<char>(0x80U | (point >> (6 * left) & 0x3fU)));
  }
  return text;
}

inline std::string encode(char32_t point) { return encode({&point, 1}); }

}  // namespace rushlight::ir
