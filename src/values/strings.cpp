// The methods of str. Those that need Unicode's tables take only ASCII, and refuse the rest.

#include <algorithm>

#include "values/attribute.h"
#include "values/characters.h"
#include "values/error.h"
#include "values/indexed_text.h"
#include "values/python.h"
#include "values/routine.h"

namespace rushlight::runtime {
namespace {

using Points = std::u32string;
using View = std::u32string_view;
constexpr size_t kNone = View::npos;

const std::string& text_of(const Value& value) {
  if (!value.is(Kind::Str)) raise("TypeError", "must be str, not " + type_name(value));
  return value.as_str();
}

Points points_of(const Value& value) { return decode(text_of(value)); }
Value str_of(View points) { return Value::of_str(encode(points)); }

const std::string& ascii_of(const Value& value) {
  if (!is_ascii(value.as_str()))
    throw Refusal("compiled code knows the case and class of ASCII characters only");
  return value.as_str();
}

bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }
bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }
bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_alpha(char letter) { return is_upper(letter) || is_lower(letter); }
bool is_alnum(char letter) { return is_alpha(letter) || is_digit(letter); }

/// `wants_upper(text, position)` decides each letter's case.
template <class Rule>
Value recase(const Args& in, const Rule& wants_upper) {
  const std::string& text = ascii_of(in[0]);
  std::string result = text;
  for (size_t at = 0; at < text.size(); ++at) {
    if (is_alpha(text[at]))
      result[at] = static_cast<char>(wants_upper(text, at) ? text[at] & ~32 : text[at] | 32);
  }
  return Value::of_str(std::move(result));
}

Value upper(const Args& in) {
  return recase(in, [](const std::string&, size_t) { return true; });
}
Value lower(const Args& in) {
  return recase(in, [](const std::string&, size_t) { return false; });
}
Value capitalize(const Args& in) {
  return recase(in, [](const std::string&, size_t at) { return at == 0; });
}
Value title(const Args& in) {
  return recase(in, [](const std::string& text, size_t at) { return at == 0 || !is_alpha(text[at - 1]); });
}
Value swapcase(const Args& in) {
  return recase(in, [](const std::string& text, size_t at) { return is_lower(text[at]); });
}

template <bool (*kTest)(char)>
Value all_are(const Args& in) {
  return Value::of_bool(!ascii_of(in[0]).empty() && std::ranges::all_of(in[0].as_str(), kTest));
}

template <bool (*kCase)(char), bool (*kOther)(char)>
Value cased_as(const Args& in) {
  return Value::of_bool(std::ranges::any_of(ascii_of(in[0]), kCase) &&
                        std::ranges::none_of(in[0].as_str(), kOther));
}

Value isspace(const Args& in) {
  return Value::of_bool(truth(in[0]) && std::ranges::all_of(points_of(in[0]), is_space));
}

template <bool kLeft, bool kRight>
Value strip(const Args& in) {
  const Points points = points_of(in[0]);
  const Value* letters = in.given(1);
  const Points unwanted = letters != nullptr ? points_of(*letters) : Points();
  const auto drop = [&](char32_t point) {
    return letters != nullptr ? unwanted.find(point) != kNone : is_space(point);
  };
  View view = points;
  while (kLeft && !view.empty() && drop(view.front())) view.remove_prefix(1);
  while (kRight && !view.empty() && drop(view.back())) view.remove_suffix(1);
  return str_of(view);
}

/// The part of the receiver between the optional arguments 2 and 3.
struct Window {
  explicit Window(const Args& in) {
    const IndexedText& whole = IndexedText::of(in[0]);
    const int64_t size = whole.length();
    const auto bound = [&](size_t index, int64_t fallback) {
      const int64_t value = in.given(index) != nullptr ? to_index(in[index]) : fallback;
      return value < 0 ? std::max<int64_t>(value + size, 0) : value;
    };
    start = bound(2, 0);
    end = std::min(bound(3, size), size);
    valid = start <= end;
    if (valid) text = whole.part(start, end);
  }

  /// In UTF-8, where a match of bytes is a match of code points.
  std::string_view text;
  int64_t start;
  int64_t end;
  bool valid;
};

template <bool kFromEnd, bool kRaises>
Value find(const Args& in) {
  const Window window(in);
  const size_t at = kFromEnd ? window.text.rfind(text_of(in[1])) : window.text.find(text_of(in[1]));
  if (window.valid && at != kNone) {
    // Counts only what the search has passed over.
    return Value::of_int(kFromEnd ? window.end - count_code_points(window.text.substr(at))
                                  : window.start + count_code_points(window.text.substr(0, at)));
  }
  if (kRaises) raise("ValueError", "substring not found");
  return Value::of_int(-1);
}

Value count(const Args& in) {
  const Window window(in);
  const std::string& part = text_of(in[1]);
  if (part.empty()) return Value::of_int(window.valid ? window.end - window.start + 1 : 0);
  int64_t found = 0;
  for (size_t at = 0; (at = window.text.find(part, at)) != kNone; at += part.size()) ++found;
  return Value::of_int(found);
}

template <bool kAtEnd>
Value has_affix(const Args& in) {
  const Window window(in);
  const auto fits = [&](const Value& value) {
    const std::string& affix = text_of(value);
    return window.valid && (kAtEnd ? window.text.ends_with(affix) : window.text.starts_with(affix));
  };
  return Value::of_bool(in[1].is(Kind::Tuple) ? std::ranges::any_of(in[1].as_sequence().items, fits)
                                              : fits(in[1]));
}

Value removeprefix(const Args& in) {
  const std::string& text = in[0].as_str();
  return text.starts_with(text_of(in[1])) ? Value::of_str(text.substr(in[1].as_str().size())) : in[0];
}

Value removesuffix(const Args& in) {
  const std::string& text = in[0].as_str();
  return text.ends_with(text_of(in[1])) ? Value::of_str(text.substr(0, text.size() - in[1].as_str().size()))
                                        : in[0];
}

Value replace(const Args& in) {
  const Points points = points_of(in[0]);
  const Points old = points_of(in[1]);
  const Points fresh = points_of(in[2]);
  if (in.keyword("count") != nullptr) throw Refusal("compiled code takes `count` of str.replace by position");
  int64_t left = in.size() > 3 ? to_index(in[3]) : -1;
  Points result;
  size_t copied = 0;
  for (size_t at = 0; left-- != 0 && (at = points.find(old, at)) != kNone;
       at += std::max<size_t>(old.size(), 1)) {
    result += points.substr(copied, at - copied) + fresh;
    copied = at + old.size();
  }
  return str_of(result + points.substr(copied));
}

std::vector<Points> split_points(View rest, const Points* separator, int64_t splits) {
  std::vector<Points> parts;
  while (true) {
    while (separator == nullptr && !rest.empty() && is_space(rest.front())) rest.remove_prefix(1);
    if (separator == nullptr && rest.empty()) return parts;
    size_t end =
        separator != nullptr ? rest.find(*separator) : std::ranges::find_if(rest, is_space) - rest.begin();
    if (splits-- == 0) end = kNone;
    parts.emplace_back(rest.substr(0, end));
    if (end == kNone) return parts;
    rest.remove_prefix(end + (separator != nullptr ? separator->size() : 0));
  }
}

template <bool kFromEnd>
Value split(const Args& in) {
  const auto turned = [](Points points) {
    return kFromEnd ? Points(points.rbegin(), points.rend()) : points;
  };
  const Value* given = in.given(1, "sep");
  const Points separator = given != nullptr ? turned(points_of(*given)) : Points();
  if (given != nullptr && separator.empty()) raise("ValueError", "empty separator");
  const Value* most = in.find(2, "maxsplit");
  std::vector<Value> parts;
  for (const Points& part : split_points(turned(points_of(in[0])), given != nullptr ? &separator : nullptr,
                                         most != nullptr ? to_index(*most) : -1)) {
    parts.push_back(str_of(turned(part)));
  }
  if (kFromEnd) std::ranges::reverse(parts);
  return Value::of_list(std::move(parts));
}

Value splitlines(const Args& in) {
  const Points points = points_of(in[0]);
  const Value* keep = in.find(1, "keepends");
  std::vector<Value> lines;
  for (View rest = points; !rest.empty();) {
    const size_t end = std::min(rest.find_first_of(U"\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"), rest.size());
    const size_t next = std::min(end + (rest.substr(end).starts_with(U"\r\n") ? 2 : 1), rest.size());
    lines.push_back(str_of(rest.substr(0, keep != nullptr && truth(*keep) ? next : end)));
    rest.remove_prefix(next);
  }
  return Value::of_list(std::move(lines));
}

template <bool kFromEnd>
Value partition(const Args& in) {
  const std::string& text = in[0].as_str();
  const std::string& separator = text_of(in[1]);
  if (separator.empty()) raise("ValueError", "empty separator");
  const size_t at = kFromEnd ? text.rfind(separator) : text.find(separator);
  const Value empty = Value::of_str("");
  if (at == kNone) return Value::of_tuple({kFromEnd ? empty : in[0], empty, kFromEnd ? in[0] : empty});
  return Value::of_tuple(
      {Value::of_str(text.substr(0, at)), in[1], Value::of_str(text.substr(at + separator.size()))});
}

Value join(const Args& in) {
  std::string text;
  for (size_t index = 0; const Value& part : items_of(in[1])) {
    if (!part.is(Kind::Str)) {
      raise("TypeError", "sequence item " + std::to_string(index) + ": expected str instance, " +
                             type_name(part) + " found");
    }
    if (index++ > 0) text += in[0].as_str();
    text += part.as_str();
  }
  return Value::of_str(std::move(text));
}

template <char kAlign>
Value justify(const Args& in) {
  const Points points = points_of(in[0]);
  const Points fill = in.size() > 2 ? points_of(in[2]) : U" ";
  if (fill.size() != 1) raise("TypeError", "The fill character must be exactly one character long");
  const int64_t width = std::max(to_index(in[1]), std::ssize(points));
  const int64_t missing = width - std::ssize(points);
  const int64_t before = kAlign == '>' ? missing : kAlign == '^' ? missing / 2 + (missing & width & 1) : 0;
  return str_of(Points(before, fill[0]) + points + Points(missing - before, fill[0]));
}

Value zfill(const Args& in) {
  std::string text = in[0].as_str();
  const int64_t size = length(in[0]);
  text.insert(text.starts_with('-') || text.starts_with('+') ? 1 : 0, std::max(to_index(in[1]), size) - size,
              '0');
  return Value::of_str(std::move(text));
}

/// `str.format`.
class Template {
 public:
  explicit Template(const Args& in) : in_(in) {}

  std::string expand(std::string_view rest) {
    std::string text;
    while (true) {
      const size_t brace = rest.find_first_of("{}");
      text += rest.substr(0, brace);
      if (brace == kNone) return text;
      rest.remove_prefix(brace);
      if (rest.starts_with("{{") || rest.starts_with("}}")) {
        text += rest[0];
        rest.remove_prefix(2);
        continue;
      }
      const size_t end = closing_brace(rest);
      text += expand_field(rest.substr(1, end - 1));
      rest.remove_prefix(end + 1);
    }
  }

 private:
  static size_t closing_brace(std::string_view text) {
    int depth = 0;
    for (size_t at = 0; text[0] == '{' && at < text.size(); ++at) {
      depth += text[at] == '{' ? 1 : text[at] == '}' ? -1 : 0;
      if (depth > 2) raise("ValueError", "Max string recursion exceeded");
      if (depth == 0) return at;
    }
    raise("ValueError", std::string("Single '") + text[0] + "' encountered in format string");
  }

  static Value key_of(std::string_view name) {
    const bool number = !name.empty() && name.size() < 18 && std::ranges::all_of(name, is_digit);
    return number ? Value::of_int(std::stoll(std::string(name))) : Value::of_str(std::string(name));
  }

  Value argument(std::string_view name) {
    const Value key = name.empty() ? Value::of_int(automatic_++) : key_of(name);
    numbered_ |= !name.empty() && key.is(Kind::Int);
    if (numbered_ && automatic_ > 0) raise("ValueError", "cannot mix automatic and manual field numbering");
    const Value* found = key.is(Kind::Int) ? in_.find(key.as_int() + 1) : in_.keyword(name);
    if (found != nullptr) return *found;
    if (key.is(Kind::Str)) raise_key_error(key);
    raise("IndexError", "Replacement index " + repr(key) + " out of range for positional args tuple");
  }

  std::string expand_field(std::string_view field) {
    const auto take_until = [&](std::string_view stops) {
      const size_t end = std::min(field.find_first_of(stops), field.size());
      return std::exchange(field, field.substr(end)).substr(0, end);
    };
    Value value = argument(take_until(".[!:"));
    while (!field.empty() && field[0] != ':') {
      const char mark = std::exchange(field, field.substr(1))[0];
      const std::string_view name = take_until(mark == '[' ? "]" : ".[!:");
      if (mark == '.') {
        value = Attribute(std::string(name)).get(value);
      } else if (mark == '[' && !field.empty()) {
        value = get_item(value, key_of(name));
        field.remove_prefix(1);
      } else if (mark == '!' && (name == "r" || name == "s")) {
        value = Value::of_str(name == "r" ? repr(value) : to_str(value));
      } else if (mark == '!' && name == "a") {
        value = Value::of_str(repr(value));
        if (!is_ascii(value.as_str())) throw Refusal("compiled code has no `!a` for text that is not ASCII");
      } else {
        raise("ValueError", "invalid field in format string");
      }
    }
    return format_value(value, field.empty() ? "" : expand(field.substr(1)));
  }

  const Args& in_;
  int64_t automatic_ = 0;
  bool numbered_ = false;
};

void of_strs(const CallShape& /*call*/, CallSummary& summary) { summary.element = Kind::Str; }

}  // namespace

std::vector<Routine> str_methods() {
  using ir::kPure;
  return methods_of(
      Kind::Str,
      {
          {"upper", 1, 1, Kind::Str, upper},
          {"lower", 1, 1, Kind::Str, lower},
          {"casefold", 1, 1, Kind::Str, lower},
          {"capitalize", 1, 1, Kind::Str, capitalize},
          {"title", 1, 1, Kind::Str, title},
          {"swapcase", 1, 1, Kind::Str, swapcase},
          {"isdigit", 1, 1, Kind::Bool, all_are<is_digit>},
          {"isdecimal", 1, 1, Kind::Bool, all_are<is_digit>},
          {"isnumeric", 1, 1, Kind::Bool, all_are<is_digit>},
          {"isalpha", 1, 1, Kind::Bool, all_are<is_alpha>},
          {"isalnum", 1, 1, Kind::Bool, all_are<is_alnum>},
          {"isupper", 1, 1, Kind::Bool, cased_as<is_upper, is_lower>},
          {"islower", 1, 1, Kind::Bool, cased_as<is_lower, is_upper>},
          {"isspace", 1, 1, Kind::Bool, isspace},
          {"isascii", 1, 1, Kind::Bool,
           [](const Args& in) { return Value::of_bool(is_ascii(in[0].as_str())); }},
          {"strip", 1, 2, Kind::Str, strip<true, true>},
          {"lstrip", 1, 2, Kind::Str, strip<true, false>},
          {"rstrip", 1, 2, Kind::Str, strip<false, true>},
          {"find", 2, 4, Kind::Int, find<false, false>},
          {"rfind", 2, 4, Kind::Int, find<true, false>},
          {"index", 2, 4, Kind::Int, find<false, true>},
          {"rindex", 2, 4, Kind::Int, find<true, true>},
          {"count", 2, 4, Kind::Int, count},
          {"startswith", 2, 4, Kind::Bool, has_affix<false>},
          {"endswith", 2, 4, Kind::Bool, has_affix<true>},
          {"removeprefix", 2, 2, Kind::Str, removeprefix},
          {"removesuffix", 2, 2, Kind::Str, removesuffix},
          {"replace", 3, 4, Kind::Str, replace, kPure, "count"},
          {"split", 1, 3, Kind::List, split<false>, kPure, "sep maxsplit", of_strs},
          {"rsplit", 1, 3, Kind::List, split<true>, kPure, "sep maxsplit", of_strs},
          {"splitlines", 1, 2, Kind::List, splitlines, kPure, "keepends", of_strs},
          {"partition", 2, 2, Kind::Tuple, partition<false>, kPure, "", of_strs},
          {"rpartition", 2, 2, Kind::Tuple, partition<true>, kPure, "", of_strs},
          {"join", 2, 2, Kind::Str, join},
          {"ljust", 2, 3, Kind::Str, justify<'<'>},
          {"rjust", 2, 3, Kind::Str, justify<'>'>},
          {"center", 2, 3, Kind::Str, justify<'^'>},
          {"zfill", 2, 2, Kind::Str, zfill},
          {"format", 1, -1, Kind::Str,
           [](const Args& in) { return Value::of_str(Template(in).expand(in[0].as_str())); }, kPure, "*"},
      });
}

}  // namespace rushlight::runtime
