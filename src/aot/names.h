#pragma once

#include <set>
#include <string>
#include <string_view>

namespace rushlight::aot {

/// The text as an identifier of C and C++ that is not reserved for their implementations, or else `fallback`.
std::string identifier(std::string_view text, std::string_view fallback);

/// Whether it is a keyword of C or C++, or likely a macro or a type where a host includes the header.
bool is_reserved(std::string_view name);

/// Whether NAME.h would hide a header of the C library's, from a folder that is searched first.
bool is_system_header(std::string_view name);

/// Hands out identifiers that differ from each other.
class Names {
 public:
  explicit Names(std::set<std::string> taken = {}) : taken_(std::move(taken)) {}

  /// For one that stands alone, such as a parameter's.
  std::string add(std::string_view text, std::string_view fallback);
  /// For one that will follow a prefix. It also takes the name with `suffix`.
  std::string add_with_suffix(std::string_view text, std::string_view fallback, std::string_view suffix);

 private:
  std::set<std::string> taken_;
};

}  // namespace rushlight::aot
