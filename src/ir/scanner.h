#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ir/literal.h"

namespace rushlight::ir {

/// Reads the tokens and literals of the text form. White space and `//` comments separate tokens.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  /// Throws a ParseError at the token that was last looked at.
  [[noreturn]] void fail(const std::string& message) const;

  /// Where the next token begins, and an error there once the scanner has gone on.
  size_t mark() { return at_end() ? text_.size() : position_; }
  [[noreturn]] void fail_at(size_t mark, const std::string& message) {
    token_start_ = mark;
    fail(message);
  }

  bool at_end();
  /// The first character of the next token, or 0 at the end.
  char peek();
  bool accept(char symbol);
  void expect(char symbol);
  bool accept_word(std::string_view expected);

  /// Letters, digits and underscores.
  std::string_view word();
  /// Words joined by "::".
  std::string_view qualified_word();
  /// A word or a string.
  std::string name();
  std::string string();
  int64_t integer();
  Type type();
  Literal literal(int depth = 0);

  /// Calls `item` for each element of a list with commas, up to and including `close`.
  template <class Item>
  void list(char close, const Item& item) {
    while (!accept(close)) {
      item();
      if (peek() != close) expect(',');
    }
  }

 private:
  Literal number();
  double real();

  std::string_view text_;
  size_t position_ = 0;
  size_t token_start_ = 0;
};

}  // namespace rushlight::ir
