#pragma once

#include <string_view>
#include <vector>

namespace rushlight::operators {

/// The parts of a list of names or parameters, which single spaces separate.
inline std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  for (size_t start = 0; start < text.size(); start += words.back().size() + 1)
    words.push_back(text.substr(start, text.find(' ', start) - start));
  return words;
}

}  // namespace rushlight::operators
