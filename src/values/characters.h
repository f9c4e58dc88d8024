#pragma once

#include "ir/utf8.h"

// A str is held as UTF-8 and indexed by code point.

namespace rushlight::runtime {

using ir::count_code_points;
using ir::decode;
using ir::encode;
using ir::is_ascii;
using ir::is_continuation;

/// What `str.isspace` accepts.
inline bool is_space(char32_t point) {
  return (point >= 9 && point <= 13) || (point >= 28 && point <= 32) || point == 0x85 || point == 0xa0 ||
         point == 0x1680 || (point >= 0x2000 && point <= 0x200a) || point == 0x2028 || point == 0x2029 ||
         point == 0x202f || point == 0x205f || point == 0x3000;
}

}  // namespace rushlight::runtime
