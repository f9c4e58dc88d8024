// The format mini-language and %-formatting.

#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "values/characters.h"
#include "values/error.h"
#include "values/python.h"
#include "values/tensor.h"

namespace rushlight::runtime {
namespace {

constexpr int kWidest = 1 << 24;

struct Spec {
  char32_t fill = ' ';
  char align = 0;
  char sign = 0;
  bool no_negative_zero = false;
  bool alternate = false;
  int width = 0;
  char grouping = 0;
  int precision = -1;
  char type = 0;
};

class Reader {
 public:
  explicit Reader(std::string_view text) : rest_(text) {}

  bool done() const { return rest_.empty(); }
  std::string_view take(size_t count) { return std::exchange(rest_, rest_.substr(count)).substr(0, count); }
  std::string_view take_until(char stop) { return take(std::min(rest_.find(stop), rest_.size())); }
  /// The next character if it is one of `choices`, or else 0.
  char accept(std::string_view choices) {
    return !done() && choices.find(rest_[0]) != std::string_view::npos ? take(1)[0] : '\0';
  }
  std::optional<int> number() {
    std::optional<int> value;
    while (const char digit = accept("0123456789")) {
      value = value.value_or(0) * 10 + (digit - '0');
      if (*value > kWidest) raise("ValueError", "Too many decimal digits in format string");
    }
    return value;
  }

 private:
  std::string_view rest_;
};

Spec parse_spec(std::string_view text, const Value& value) {
  constexpr std::string_view kAligns = "<>=^";
  Spec spec;
  Reader in(text);
  const std::u32string points = decode(text);
  const bool has_fill =
      points.size() > 1 && std::u32string_view(U"<>=^").find(points[1]) != std::string::npos;
  if (has_fill) spec.fill = decode(in.take(encode(points[0]).size()))[0];
  spec.align = in.accept(kAligns);
  spec.sign = in.accept("+- ");
  spec.no_negative_zero = in.accept("z") != 0;
  spec.alternate = in.accept("#") != 0;
  if (!has_fill && in.accept("0") != 0) {
    spec.fill = '0';
    if (spec.align == 0 && !value.is(Kind::Str)) spec.align = '=';
  }
  spec.width = in.number().value_or(0);
  spec.grouping = in.accept(",_");
  if (in.accept(".") != 0) {
    spec.precision = in.number().value_or(-1);
    if (spec.precision < 0) raise("ValueError", "Format specifier missing precision");
  }
  if (!in.done()) spec.type = in.take(1)[0];
  if (!in.done()) {
    raise("ValueError", "Invalid format specifier '" + std::string(text) + "' for object of type '" +
                            type_name(value) + "'");
  }
  return spec;
}

std::string pad(const std::string& prefix, const std::string& body, const Spec& spec, char default_align) {
  const int64_t missing =
      std::max<int64_t>(0, spec.width - count_code_points(prefix) - count_code_points(body));
  const auto fill = [&](int64_t count) { return encode(std::u32string(count, spec.fill)); };
  const char align = spec.align != 0 ? spec.align : default_align;
  if (align == '=') return prefix + fill(missing) + body;
  const int64_t before = align == '>' ? missing : align == '^' ? missing / 2 : 0;
  return fill(before) + prefix + body + fill(missing - before);
}

/// Signs, groups and pads `digits`, which `rest` follows.
std::string lay_out(bool negative, std::string prefix, std::string digits, const std::string& rest,
                    const Spec& spec, size_t group) {
  if (negative || spec.sign == '+' || spec.sign == ' ')
    prefix.insert(prefix.begin(), negative ? '-' : spec.sign);
  if (spec.grouping != 0 && !digits.empty()) {
    const auto used = [&] {
      return prefix.size() + digits.size() + (digits.size() - 1) / group + rest.size();
    };
    while (spec.fill == '0' && spec.align == '=' && used() < static_cast<size_t>(spec.width))
      digits.insert(0, "0");
    for (size_t end = digits.size(); end > group; end -= group) digits.insert(end - group, 1, spec.grouping);
  }
  return pad(prefix, digits + rest, spec, '>');
}

std::string upper(std::string text) {
  for (char& letter : text) letter = letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 32) : letter;
  return text;
}

std::string print_digits(double size, std::chars_format style, int precision) {
  std::string text(precision + 320, '\0');
  text.resize(std::to_chars(text.data(), text.data() + text.size(), size, style, precision).ptr -
              text.data());
  return text;
}

/// The 'g' style. With no type, Python keeps one digit after the point and so goes scientific sooner.
std::string general_digits(double size, int precision, const Spec& spec) {
  precision = std::max(precision, 1);
  std::string text = print_digits(size, std::chars_format::scientific, precision - 1);
  const int exponent = std::stoi(text.substr(text.find('e') + 1));
  const bool fixed = exponent >= -4 && exponent < precision - (spec.type == 0 ? 1 : 0);
  if (fixed) text = print_digits(size, std::chars_format::fixed, precision - 1 - exponent);
  const size_t end = std::min(text.find('e'), text.size());
  if (!spec.alternate && text.find('.') != std::string::npos) {
    size_t keep = text.find_last_not_of('0', end - 1);
    if (text[keep] != '.') ++keep;
    text.erase(keep, end - keep);
  }
  return fixed && spec.type == 0 && text.find('.') == std::string::npos ? text + ".0" : text;
}

[[noreturn]] void raise_unknown_code(char type, const Value& value) {
  raise("ValueError",
        std::string("Unknown format code '") + type + "' for object of type '" + type_name(value) + "'");
}

std::string format_float(double value, const Spec& spec) {
  if (spec.type != 0 && std::string_view("eEfFgGn%").find(spec.type) == std::string::npos) {
    raise_unknown_code(spec.type, Value::of_float(value));
  }
  const double size = std::abs(value) * (spec.type == '%' ? 100 : 1);
  const int precision = spec.precision < 0 ? 6 : spec.precision;
  std::string text;
  if (!std::isfinite(size) || (spec.type == 0 && spec.precision < 0)) {
    text = float_repr(size);
  } else if (spec.type == 'e' || spec.type == 'E') {
    text = print_digits(size, std::chars_format::scientific, precision);
  } else if (spec.type == 'f' || spec.type == 'F' || spec.type == '%') {
    text = print_digits(size, std::chars_format::fixed, precision);
  } else {
    text = general_digits(size, precision, spec);
  }
  const size_t whole = std::min(text.find_first_not_of("0123456789"), text.size());
  if (spec.alternate && whole > 0 && text.find('.') == std::string::npos) text.insert(whole, ".");
  const bool zero = whole > 0 && text.find_first_of("123456789") >= text.find('e');
  const bool negative = std::signbit(value) && !std::isnan(value) && !(spec.no_negative_zero && zero);
  if (spec.type >= 'A' && spec.type <= 'Z') text = upper(text);
  if (spec.type == '%') text += '%';
  return lay_out(negative, "", text.substr(0, whole), text.substr(whole), spec, 3);
}

std::string letter_of(int64_t point) {
  if (point < 0 || point > 0x10ffff) raise("OverflowError", "%c arg not in range(0x110000)");
  return encode(static_cast<char32_t>(point));
}

/// A precision, which only %-formatting allows, is the least count of digits.
std::string format_int(int64_t value, const Spec& spec) {
  if (spec.type == 'c') return pad("", letter_of(value), spec, '>');
  const int base = spec.type == 'b'                       ? 2
                   : spec.type == 'o'                     ? 8
                   : spec.type == 'x' || spec.type == 'X' ? 16
                                                          : 10;
  if (base != 10 && spec.grouping == ',')
    raise("ValueError", std::string("Cannot specify ',' with '") + spec.type + "'.");
  std::array<char, 64> buffer{};
  const uint64_t size = value < 0 ? 0 - static_cast<uint64_t>(value) : value;
  std::string digits(buffer.data(),
                     std::to_chars(buffer.data(), buffer.data() + buffer.size(), size, base).ptr);
  if (spec.precision > static_cast<int>(digits.size())) digits.insert(0, spec.precision - digits.size(), '0');
  const std::string prefix = spec.alternate && base != 10 ? std::string{'0', spec.type} : "";
  return lay_out(value < 0, prefix, spec.type == 'X' ? upper(digits) : digits, "", spec, base == 10 ? 3 : 4);
}

std::string format_text(const std::string& text, const Spec& spec, char default_align) {
  return pad("", spec.precision < 0 ? text : encode(decode(text).substr(0, spec.precision)), spec,
             default_align);
}

/// Hands out the arguments of `%` in turn.
class PercentArguments {
 public:
  explicit PercentArguments(const Value& arguments)
      : all_(arguments),
        left_(arguments.is(Kind::Tuple) ? std::span(arguments.as_sequence().items) : std::span(&all_, 1)) {}

  const Value& next() {
    if (left_.empty()) raise("TypeError", "not enough arguments for format string");
    return std::exchange(left_, left_.subspan(1)).front();
  }
  Value named(std::string_view key) const {
    if (!all_.is(Kind::Dict)) raise("TypeError", "format requires a mapping");
    return get_item(all_, Value::of_str(std::string(key)));
  }
  void finish() const {
    if (left_.empty() || all_.is(Kind::Dict | Kind::List | Kind::Tensor)) return;
    raise("TypeError", "not all arguments converted during string formatting");
  }

 private:
  Value all_;
  std::span<const Value> left_;
};

Spec parse_percent_spec(Reader& in, PercentArguments& arguments) {
  Spec spec;
  bool zeros = false;
  while (const char flag = in.accept("-+ #0")) {
    if (flag == '-') spec.align = '<';
    if (flag == '+' || (flag == ' ' && spec.sign == 0)) spec.sign = flag;
    spec.alternate |= flag == '#';
    zeros |= flag == '0';
  }
  const auto count = [&] {
    if (in.accept("*") == 0) return in.number().value_or(0);
    return static_cast<int>(std::clamp<int64_t>(to_index(arguments.next()), -kWidest, kWidest));
  };
  const int width = count();
  spec.width = std::abs(width);
  if (width < 0) spec.align = '<';
  if (in.accept(".") != 0) spec.precision = std::max(count(), 0);
  in.accept("hlL");
  if (in.done()) raise("ValueError", "incomplete format");
  spec.type = in.take(1)[0];
  if (zeros && spec.align == 0 && std::string_view("src").find(spec.type) == std::string::npos) {
    spec.fill = '0';
    spec.align = '=';
  }
  return spec;
}

std::string format_percent_item(const Value& value, const Spec& spec) {
  const auto among = [&](std::string_view types) { return types.find(spec.type) != std::string::npos; };
  if (among("sr")) return format_text(spec.type == 's' ? to_str(value) : repr(value), spec, '>');
  if (among("eEfFgG")) return format_float(to_double(value), spec);
  if (among("c") && value.is(Kind::Str) && length(value) == 1) return pad("", value.as_str(), spec, '>');
  if (among("cxXo")) return format_int(to_index(value), spec);
  if (!among("diu")) raise("ValueError", std::string("unsupported format character '") + spec.type + "'");
  const Value number = value.is(Kind::Tensor) ? tensor_number(value.as_tensor()) : value;
  return format_int(number.is(Kind::Float) ? truncate_to_int(number.as_float()) : to_index(number), spec);
}

}  // namespace

std::string format_value(const Value& value, std::string_view text) {
  if (value.is(Kind::Tensor) && tensor_formats_as_number(value.as_tensor())) {
    return format_value(tensor_item(value.as_tensor()), text);
  }
  if (text.empty()) return to_str(value);
  if (value.is(Kind::Complex | Kind::Object)) {
    throw Refusal("compiled code cannot apply a format specifier to this " + type_name(value));
  }
  if (!value.is(ir::kReal | Kind::Str)) {
    raise("TypeError", "unsupported format string passed to " + type_name(value) + ".__format__");
  }
  const Spec spec = parse_spec(text, value);
  const auto among = [&](std::string_view types) { return types.find(spec.type) != std::string::npos; };
  if (value.is(Kind::Str)) {
    if (spec.type != 0 && spec.type != 's') raise_unknown_code(spec.type, value);
    if (spec.sign != 0 || spec.alternate || spec.grouping != 0 || spec.align == '=' ||
        spec.no_negative_zero) {
      raise("ValueError", "'" + std::string(text) + "' is not allowed as a string format specifier");
    }
    return format_text(value.as_str(), spec, '<');
  }
  if (value.is(Kind::Float) || among("eEfFgG%")) return format_float(to_double(value), spec);
  if (spec.type != 0 && !among("bcdoxXn")) raise_unknown_code(spec.type, value);
  if (spec.precision >= 0) raise("ValueError", "Precision not allowed in integer format specifier");
  if (spec.no_negative_zero)
    raise("ValueError", "Negative zero coercion (z) not allowed in integer format specifier");
  return format_int(value.as_int(), spec);
}

std::string percent_format(std::string_view pattern, const Value& all) {
  PercentArguments arguments(all);
  Reader in(pattern);
  std::string text(in.take_until('%'));
  for (; in.accept("%") != 0; text += in.take_until('%')) {
    if (in.accept("%") != 0) {
      text += '%';
      continue;
    }
    std::optional<Value> named;
    if (in.accept("(") != 0) {
      const std::string_view key = in.take_until(')');
      if (in.accept(")") == 0) raise("ValueError", "incomplete format key");
      named = arguments.named(key);
    }
    const Spec spec = parse_percent_spec(in, arguments);
    text += format_percent_item(named ? *named : arguments.next(), spec);
  }
  arguments.finish();
  return text;
}

}  // namespace rushlight::runtime
