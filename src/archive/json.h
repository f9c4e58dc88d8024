#pragma once

#include <nlohmann/json.hpp>

#include "rushlight/errors.h"

namespace rushlight::archive {

using Json = nlohmann::json;

[[noreturn]] inline void damaged(const std::string& problem) {
  throw ArchiveError("the file is damaged: " + problem);
}

/// Refuses nesting that the format has no use for, since copying a Json recurses.
inline Json parse_json(std::string_view text) {
  constexpr int kDeepest = 16;
  int depth = 0;
  bool quoted = false;
  for (size_t index = 0; index < text.size(); ++index) {
    const char next = text[index];
    if (next == '\\') ++index;
    if (next == '"') quoted = !quoted;
    if (!quoted && (next == ']' || next == '}')) --depth;
    if (!quoted && (next == '[' || next == '{') && ++depth > kDeepest) damaged("its JSON nests too deep");
  }
  return Json::parse(text);
}

/// An integer from 0 up to, and not including, `limit`.
inline size_t index_below(const Json& number, size_t limit, const std::string& what) {
  if (!number.is_number_unsigned() || number.get<size_t>() >= limit) damaged(what + " is out of range");
  return number.get<size_t>();
}

inline const Json::array_t& items_of(const Json& array) { return array.get_ref<const Json::array_t&>(); }

}  // namespace rushlight::archive
