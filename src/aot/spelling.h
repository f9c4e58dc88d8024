#pragma once

#include <string>
#include <string_view>

// Users' text, spelled so that it stays text in the files of a library.

namespace rushlight::aot {

/// A C string literal of the same bytes, in ASCII.
std::string c_string(std::string_view text);

/// One line of ASCII that neither ends nor extends a C comment.
std::string c_comment(std::string_view text);

/// A JSON string, in ASCII. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

}  // namespace rushlight::aot
