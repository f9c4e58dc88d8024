#include "ir/scanner.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <limits>

#include "ir/spelling.h"
#include "ir/text.h"

namespace rushlight::ir {
namespace {

template <class Number, class... Base>
bool read_whole(std::string_view text, Number& number, Base... base) {
  const auto [end, error] =
      std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), number, base...);
  return error == std::errc() && end == std::to_address(text.end());
}

}  // namespace

void Scanner::fail(const std::string& message) const {
  const std::string_view before = text_.substr(0, token_start_);
  const size_t line_start = before.rfind('\n') + 1;
  throw ParseError("line " + std::to_string(std::ranges::count(before, '\n') + 1) + ", column " +
                   std::to_string(token_start_ - line_start + 1) + ": " + printable(message));
}

bool Scanner::at_end() {
  while (position_ < text_.size()) {
    const char next = text_[position_];
    if (next == ' ' || next == '\n' || next == '\t' || next == '\r') {
      ++position_;
    } else if (text_.substr(position_).starts_with("//")) {
      position_ = std::min(text_.find('\n', position_), text_.size());
    } else {
      break;
    }
  }
  token_start_ = position_;
  return position_ == text_.size();
}

char Scanner::peek() { return at_end() ? '\0' : text_[position_]; }

bool Scanner::accept(char symbol) {
  if (peek() != symbol) return false;
  ++position_;
  return true;
}

void Scanner::expect(char symbol) {
  if (!accept(symbol)) fail(std::string("expected '") + symbol + "'");
}

bool Scanner::accept_word(std::string_view expected) {
  if (!is_word_character(peek())) return false;
  if (word() == expected) return true;
  position_ = token_start_;
  return false;
}

std::string_view Scanner::word() {
  if (!is_word_character(peek())) fail("expected a name");
  while (position_ < text_.size() && is_word_character(text_[position_])) ++position_;
  return text_.substr(token_start_, position_ - token_start_);
}

std::string_view Scanner::qualified_word() {
  word();
  if (!text_.substr(position_).starts_with("::")) fail("expected an operation, such as aten::add");
  position_ += 2;
  while (position_ < text_.size() && (is_word_character(text_[position_]) || text_[position_] == '.'))
    ++position_;
  return text_.substr(token_start_, position_ - token_start_);
}

std::string Scanner::name() { return peek() == '"' ? string() : std::string(word()); }

std::string Scanner::string() {
  expect('"');
  const auto next = [&] {
    if (position_ == text_.size() || text_[position_] == '\n') fail("the string does not end");
    return text_[position_++];
  };
  std::string result;
  for (char character = next(); character != '"'; character = next()) {
    if (character != '\\') {
      result += character;
      continue;
    }
    const char escaped = next();
    if (escaped == 'n') {
      result += '\n';
    } else if (escaped == 't') {
      result += '\t';
    } else if (escaped == '"' || escaped == '\\') {
      result += escaped;
    } else if (uint8_t byte = 0; escaped == 'x' && read_whole(std::string{next(), next()}, byte, 16)) {
      result += static_cast<char>(byte);
    } else {
      fail("the string has an unknown escape");
    }
  }
  return result;
}

Literal Scanner::number() {
  if (accept_word("nan")) {
    if (!accept('(')) return Literal::of_float(std::numeric_limits<double>::quiet_NaN());
    const int64_t bits = integer();
    expect(')');
    return Literal::of_float(std::bit_cast<double>(bits));
  }
  const auto continues = [](char c) { return is_word_character(c) || c == '.' || c == '-' || c == '+'; };
  while (position_ < text_.size() && continues(text_[position_])) ++position_;
  const std::string_view token = text_.substr(token_start_, position_ - token_start_);
  if (token.find_first_of(".ei") == std::string_view::npos) {
    if (int64_t value = 0; read_whole(token, value)) return Literal::of_int(value);
  } else if (double value = 0; read_whole(token, value)) {
    return Literal::of_float(value);
  }
  fail("expected a literal");
}

int64_t Scanner::integer() {
  at_end();
  if (position_ < text_.size() && text_[position_] == '-') ++position_;
  while (position_ < text_.size() && is_digit(text_[position_])) ++position_;
  int64_t value = 0;
  if (!read_whole(text_.substr(token_start_, position_ - token_start_), value)) fail("expected an integer");
  return value;
}

double Scanner::real() {
  const Literal value = number();
  if (value.kind != Kind::Float) fail("expected a float");
  return value.real;
}

Type Scanner::type() {
  Type result;
  for (bool more = true; more; more = accept('|')) {
    const std::string_view name = word();
    const std::optional<Type> alternative = Type::parse(name);
    if (!alternative) fail("there is no type " + std::string(name));
    result = result | *alternative;
  }
  return result;
}

Literal Scanner::literal(int depth) {
  if (depth > kNestingLimit) fail("literals nest deeper than " + std::to_string(kNestingLimit));
  if (peek() == '"') return Literal::of_str(string());
  if (const bool slice = accept_word("slice"); slice || peek() == '(') {
    Literal result = Literal::of(slice ? Kind::Slice : Kind::Tuple);
    expect('(');
    list(')', [&] { result.items.push_back(literal(depth + 1)); });
    if (slice && result.items.size() != 3) fail("a slice has a start, a stop and a step");
    return result;
  }
  if (is_digit(peek()) || peek() == '-') return number();
  if (accept_word("None")) return {};
  if (accept_word("True")) return Literal::of_bool(true);
  if (accept_word("False")) return Literal::of_bool(false);
  if (accept_word("Ellipsis")) return Literal::of(Kind::Ellipsis);
  if (accept_word("Unbound")) return Literal::of(Kind::Unbound);
  for (const Kind kind : {Kind::Complex, Kind::Dtype, Kind::Device, Kind::Layout, Kind::MemoryFormat}) {
    if (!accept_word(kind_name(kind))) continue;
    Literal result = Literal::of(kind);
    expect('(');
    if (kind == Kind::Complex) {
      result.real = real();
      expect(',');
      result.imaginary = real();
    } else {
      result.text = string();
    }
    expect(')');
    return result;
  }
  return number();
}

}  // namespace rushlight::ir
