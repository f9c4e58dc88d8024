#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "values/characters.h"
#include "values/error.h"
#include "values/host.h"
#include "values/python.h"
#include "values/routine.h"
#include "values/tensor.h"
#include "values/walks.h"

namespace rushlight::runtime {
namespace {

using ir::Op;
using Wide = __int128;

bool flag(const Args& in, std::string_view name) {
  const Value* value = in.keyword(name);
  return value != nullptr && truth(*value);
}

Value narrow(Wide value) {
  if (value != static_cast<int64_t>(value)) raise_int_overflow();
  return Value::of_int(static_cast<int64_t>(value));
}

Value abs(const Args& in) {
  const Value& x = in[0];
  if (x.is(Kind::Tensor)) return tensor_abs(x.as_tensor());
  if (x.is(Kind::Float)) return Value::of_float(std::abs(x.as_float()));
  if (x.is(Kind::Complex)) return Value::of_float(std::abs(x.as_complex()));
  if (!x.is(ir::kIntegral)) raise("TypeError", "bad operand type for abs(): '" + type_name(x) + "'");
  return unary(x.as_int() < 0 ? Op::Neg : Op::Pos, x);
}

Value divmod(const Args& in) {
  if (!in[0].is(ir::kReal) || !in[1].is(ir::kReal)) {
    raise("TypeError", "unsupported operand type(s) for divmod(): '" + type_name(in[0]) + "' and '" +
                           type_name(in[1]) + "'");
  }
  return Value::of_tuple({binary(Op::FloorDiv, in[0], in[1]), binary(Op::Mod, in[0], in[1])});
}

Value round_int(int64_t value, int64_t digits) {
  if (digits >= 0) return Value::of_int(value);
  Wide unit = 1;
  for (int64_t power = std::max<int64_t>(digits, -20); power < 0; ++power) unit *= 10;
  const Wide rest = (value % unit + unit) % unit;
  const Wide below = value - rest;
  return narrow(2 * rest > unit || (2 * rest == unit && below / unit % 2 != 0) ? below + unit : below);
}

/// Rounds the exact decimal expansion, as CPython does.
double round_float(double value, int64_t digits) {
  if (!std::isfinite(value) || digits > 323) return value;
  if (digits < -308) return 0 * value;
  if (digits < 0) {
    const long double unit = std::pow(10.0L, -digits);
    return std::copysign(static_cast<double>(value - std::remainder(static_cast<long double>(value), unit)),
                         value);
  }
  std::string text(digits + 320, '\0');
  const char* end = std::to_chars(text.data(), text.data() + text.size(), value, std::chars_format::fixed,
                                  static_cast<int>(digits))
                        .ptr;
  std::from_chars(text.data(), end, value);
  return value;
}

Value round(const Args& in) {
  const Value* digits = in.given(1, "ndigits");
  if (in[0].is(ir::kIntegral)) return round_int(in[0].as_int(), digits != nullptr ? to_index(*digits) : 0);
  if (!in[0].is(Kind::Float))
    raise("TypeError", "type " + type_name(in[0]) + " doesn't define __round__ method");
  if (digits == nullptr) return Value::of_int(truncate_to_int(std::nearbyint(in[0].as_float())));
  return Value::of_float(round_float(in[0].as_float(), to_index(*digits)));
}

Wide modular_inverse(Wide value, Wide modulus) {
  Wide inverse = 1;
  for (Wide next = 0; modulus != 0;) {
    const Wide quotient = value / modulus;
    inverse = std::exchange(next, inverse - quotient * next);
    value = std::exchange(modulus, value % modulus);
  }
  if (value != 1) raise("ValueError", "base is not invertible for the given modulus");
  return inverse;
}

Value pow(const Args& in) {
  if (in.given(2, "mod") == nullptr) return binary(Op::Pow, in[0], in[1]);
  const int64_t modulus = to_index(*in.given(2, "mod"));
  if (modulus == 0) raise("ValueError", "pow() 3rd argument cannot be 0");
  const Wide size = modulus < 0 ? -Wide{modulus} : modulus;
  Wide base = (to_index(in[0]) % size + size) % size;
  Wide exponent = to_index(in[1]);
  if (exponent < 0) {
    base = (modular_inverse(base, size) + size) % size;
    exponent = -exponent;
  }
  Wide result = 1 % size;
  for (; exponent > 0; exponent /= 2, base = base * base % size) {
    if (exponent % 2 == 1) result = result * base % size;
  }
  return narrow(modulus < 0 && result != 0 ? result - size : result);
}

template <Op kBetter>
Value extreme(const Args& in) {
  if (in.positional() == 2) return truth(compare(kBetter, in[1], in[0])) ? in[1] : in[0];
  const std::vector<Value> items = in.positional() == 1 ? items_of(in[0]) : in.copy();
  if (items.empty()) {
    if (const Value* fallback = in.keyword("default")) return *fallback;
    raise("ValueError", std::string(kBetter == Op::Lt ? "min" : "max") + "() arg is an empty sequence");
  }
  const Value* best = items.data();
  for (const Value& item : std::span(items).subspan(1)) {
    if (truth(compare(kBetter, item, *best))) best = &item;
  }
  return *best;
}

/// A number's text in lower case, without the space around it, its sign and the underscores in it.
struct Numeral {
  explicit Numeral(const std::string& text) {
    std::u32string_view view;
    const std::u32string points = decode(text);
    for (view = points; !view.empty() && is_space(view.front());) view.remove_prefix(1);
    while (!view.empty() && is_space(view.back())) view.remove_suffix(1);
    negative = view.starts_with('-');
    if (negative || view.starts_with('+')) view.remove_prefix(1);
    const std::string body = encode(view);
    if (!is_ascii(body)) throw Refusal("compiled code reads numbers in ASCII digits only");
    const auto is_figure = [&](size_t at) { return at < body.size() && std::isalnum(body[at]) != 0; };
    for (size_t at = 0; at < body.size(); ++at) {
      if (body[at] != '_' || !is_figure(at - 1) || !is_figure(at + 1))
        digits += static_cast<char>(std::tolower(body[at]));
    }
  }

  std::string digits;
  bool negative;
};

Value parse_int(const Value& text, int64_t given_base) {
  if (given_base < 0 || given_base == 1 || given_base > 36)
    raise("ValueError", "int() base must be >= 2 and <= 36, or 0");
  const Numeral numeral(text.as_str());
  std::string_view digits = numeral.digits;
  auto base = static_cast<int>(given_base);
  for (const auto& [prefix, implied] : {std::pair{"0x", 16}, {"0o", 8}, {"0b", 2}}) {
    if (!digits.starts_with(prefix) || (base != 0 && base != implied)) continue;
    digits.remove_prefix(2);
    base = implied;
  }
  uint64_t size = 0;
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), size, base == 0 ? 10 : base);
  if (digits.empty() || end != digits.data() + digits.size() ||
      (base == 0 && size != 0 && digits[0] == '0')) {
    raise("ValueError",
          "invalid literal for int() with base " + std::to_string(given_base) + ": " + repr(text));
  }
  if (error != std::errc()) raise_int_overflow();
  return narrow(numeral.negative ? -Wide{size} : Wide{size});
}

Value parse_float(const Value& text) {
  const Numeral numeral(text.as_str());
  const std::string& digits = numeral.digits;
  double size = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), size);
  if (digits.empty() || end != digits.data() + digits.size() || digits[0] == '-' || digits.back() == ')') {
    raise("ValueError", "could not convert string to float: " + repr(text));
  }
  if (error != std::errc()) size = std::strtod(digits.c_str(), nullptr);
  return Value::of_float(numeral.negative ? -size : size);
}

Value to_int(const Args& in) {
  if (in.positional() == 0) return Value::of_int(0);
  const Value* base = in.find(1, "base");
  if (in[0].is(Kind::Str)) return parse_int(in[0], base != nullptr ? to_index(*base) : 10);
  if (base != nullptr) raise("TypeError", "int() can't convert non-string with explicit base");
  const Value number = in[0].is(Kind::Tensor) ? tensor_number(in[0].as_tensor()) : in[0];
  return Value::of_int(number.is(Kind::Float) ? truncate_to_int(number.as_float()) : to_index(number));
}

Value to_float(const Args& in) {
  if (in.size() == 0) return Value::of_float(0);
  return in[0].is(Kind::Str) ? parse_float(in[0]) : Value::of_float(to_double(in[0]));
}

Value to_complex(const Args& in) {
  const Value* real = in.find(0, "real");
  const Value* imaginary = in.find(1, "imag");
  if (real != nullptr && real->is(Kind::Str))
    throw Refusal("compiled code cannot read a complex number from a str");
  const auto widen = [](const Value& value) {
    const Value number = value.is(Kind::Tensor) ? tensor_number(value.as_tensor()) : value;
    return number.is(Kind::Complex) ? number.as_complex() : std::complex<double>(to_double(number));
  };
  const std::complex<double> a = real != nullptr ? widen(*real) : 0;
  if (imaginary == nullptr) return Value::of_complex(a);
  const std::complex<double> b = widen(*imaginary);
  return Value::of_complex({a.real() - b.imag(), a.imag() == 0 ? b.real() : a.imag() + b.real()});
}

Value format(const Args& in) {
  if (in.size() > 1 && !in[1].is(Kind::Str))
    raise("TypeError", "format() argument 2 must be str, not " + type_name(in[1]));
  return Value::of_str(format_value(in[0], in.size() > 1 ? std::string_view(in[1].as_str()) : ""));
}

template <char kType>
Value in_base(const Args& in) {
  return Value::of_str(format_value(Value::of_int(to_index(in[0])), std::string{'#', kType}));
}

Value ord(const Args& in) {
  if (!in[0].is(Kind::Str) || length(in[0]) != 1) raise("TypeError", "ord() expected a character");
  return Value::of_int(decode(in[0].as_str())[0]);
}

Value chr(const Args& in) {
  const int64_t point = to_index(in[0]);
  if (point < 0 || point > 0x10ffff) raise("ValueError", "chr() arg not in range(0x110000)");
  return Value::of_str(encode(static_cast<char32_t>(point)));
}

Value print(const Args& in) {
  const auto option = [&](std::string_view name, const char* fallback) -> std::string {
    const Value* value = in.keyword(name);
    if (value == nullptr || value->is(Kind::None)) return fallback;
    if (!value->is(Kind::Str))
      raise("TypeError", std::string(name) + " must be None or a string, not " + type_name(*value));
    return value->as_str();
  };
  std::string text;
  for (size_t index = 0; index < in.positional(); ++index)
    text += (index > 0 ? option("sep", " ") : "") + to_str(in[index]);
  host().print(text + option("end", "\n"), flag(in, "flush"));
  return {};
}

Value warn(const Args& in) {
  const Value* category = in.given(1, "category");
  const ir::Class* type = class_of(in[0]);
  host().warn(to_str(in[0]), derives_from(type, "Warning") ? type->name
                             : category != nullptr         ? to_str(*category)
                                                           : "UserWarning");
  return {};
}

std::vector<Value> items_if_any(const Args& in, std::string_view name = {}) {
  const Value* iterable = in.find(0, name);
  return iterable != nullptr ? items_of(*iterable) : std::vector<Value>();
}

Value to_tuple(const Args& in) {
  if (in.size() == 1 && in[0].is(Kind::Tuple) && class_of(in[0]) == nullptr) return in[0];
  return Value::of_tuple(items_if_any(in));
}

Value to_set(const Args& in, ClassRef type) {
  return make_set_of(in.size() > 0 ? in[0] : Value::of_tuple({}), std::move(type));
}

Value to_dict(const Args& in) {
  auto dict = c10::make_intrusive<Dict>();
  if (in.positional() > 0) update_dict(*dict, in[0]);
  for (const std::string& name : in.keywords) dict->set(Value::of_str(name), *in.keyword(name));
  return Value::of_dict(std::move(dict));
}

Value to_deque(const Args& in) {
  Value deque = Value::of_list({}, deque_class());
  if (const Value* bound = in.given(1, "maxlen")) {
    if (to_index(*bound) < 0) raise("ValueError", "maxlen must be non-negative");
    deque.as_sequence().max_length = to_index(*bound);
  }
  extend_list(deque.as_sequence(), items_if_any(in, "iterable"));
  return deque;
}

Value sorted(const Args& in) {
  std::vector<Value> items = items_of(in[0]);
  sort_values(items, flag(in, "reverse"));
  return Value::of_list(std::move(items));
}

Value range_length(const Args& in) {
  const Wide start = in.size() > 1 ? to_index(in[0]) : 0;
  const Wide stop = to_index(in[in.size() > 1 ? 1 : 0]);
  const Wide step = in.size() > 2 ? to_index(in[2]) : 1;
  if (step == 0) raise("ValueError", "range() arg 3 must not be zero");
  const Wide distance = step > 0 ? stop - start : start - stop;
  if (distance <= 0) return Value::of_int(0);
  return narrow(step == 1 ? distance : (distance - 1) / (step > 0 ? step : -step) + 1);
}

/// The kinds that arithmetic on `type` gives, among ints and floats.
ir::Type as_real(ir::Type type) {
  return (type & Kind::Float) | (type.may_be(ir::kIntegral) ? ir::Type(Kind::Int) : ir::Type());
}

void refine_abs(const CallShape& call, CallSummary& summary) {
  const ir::Type x = call.arguments[0];
  summary.result =
      as_real(x) | (x & Kind::Tensor) | (x.may_be(Kind::Complex) ? ir::Type(Kind::Float) : ir::Type());
}

void refine_divmod(const CallShape& call, CallSummary& summary) {
  const ir::Type a = call.arguments[0];
  const ir::Type b = call.arguments[1];
  summary.element = ((a | b) & Kind::Float) | (as_real(a) & as_real(b));
  summary.items = {summary.element, summary.element};
}

void refine_round(const CallShape& call, CallSummary& summary) {
  if (call.arguments.size() == 1) summary.result = Kind::Int;
  if (call.arguments.size() == 2 && !call.arguments[1].may_be(Kind::None))
    summary.result = as_real(call.arguments[0]);
}

void refine_pow(const CallShape& call, CallSummary& summary) {
  const ir::Type both = call.arguments[0] | call.arguments[1];
  if (both.within(ir::kNumber)) summary.result = ir::kNumber.without(Kind::Bool);
  if (both.within(ir::kIntegral)) summary.result = Kind::Int | Kind::Float;
  if (call.arguments[0].is(Kind::Tensor) || call.arguments[1].is(Kind::Tensor)) summary.result = Kind::Tensor;
}

void refine_extreme(const CallShape& call, CallSummary& summary) {
  if (call.arguments.size() == 1 && call.arguments[0].is(Kind::Tensor)) summary.result = Kind::Tensor;
  if (call.arguments.size() - call.keywords.size() < 2) return;
  summary.result = {};
  for (const ir::Type argument : call.arguments) summary.result = summary.result | argument;
}

}  // namespace

std::vector<Routine> core_builtins() {
  using ir::kPure;
  constexpr ir::Type kAny = ir::Type::any();
  return {
      {"abs", 1, 1, ir::kNumber | Kind::Tensor, abs, kPure, "", refine_abs},
      {"divmod", 2, 2, Kind::Tuple, divmod, kPure, "", refine_divmod},
      {"round", 1, 2, Kind::Int | Kind::Float, round, kPure, "ndigits", refine_round},
      {"pow", 2, 3, ir::kNumber | Kind::Tensor, pow, kPure, "mod", refine_pow},
      {"min", 1, -1, kAny, extreme<Op::Lt>, kPure, "default", refine_extreme},
      {"max", 1, -1, kAny, extreme<Op::Gt>, kPure, "default", refine_extreme},
      {"bool", 0, 1, Kind::Bool,
       [](const Args& in) { return Value::of_bool(in.size() > 0 && truth(in[0])); }},
      {"int", 0, 2, Kind::Int, to_int, kPure, "base"},
      {"float", 0, 1, Kind::Float, to_float},
      {"complex", 0, 2, Kind::Complex, to_complex, kPure, "real imag"},
      {"str", 0, 1, Kind::Str,
       [](const Args& in) { return Value::of_str(in.size() > 0 ? to_str(in[0]) : ""); }},
      {"repr", 1, 1, Kind::Str, [](const Args& in) { return Value::of_str(repr(in[0])); }},
      {"format", 1, 2, Kind::Str, format},
      {"bin", 1, 1, Kind::Str, in_base<'b'>},
      {"oct", 1, 1, Kind::Str, in_base<'o'>},
      {"hex", 1, 1, Kind::Str, in_base<'x'>},
      {"ord", 1, 1, Kind::Int, ord},
      {"chr", 1, 1, Kind::Str, chr},
      {"print", 0, -1, Kind::None, print, ir::kWrites, "sep end flush"},
      {"warnings.warn", 1, 3, Kind::None, warn, ir::kWrites, "category stacklevel"},
      {"list", 0, 1, Kind::List, [](const Args& in) { return Value::of_list(items_if_any(in)); }},
      {"tuple", 0, 1, Kind::Tuple, to_tuple},
      {"set", 0, 1, Kind::Set, [](const Args& in) { return to_set(in, nullptr); }},
      {"frozenset", 0, 1, Kind::Set, [](const Args& in) { return to_set(in, frozenset_class()); }},
      {"dict", 0, 1, Kind::Dict, to_dict, kPure, "*"},
      {"collections.deque", 0, 2, Kind::List, to_deque, kPure, "iterable maxlen"},
      {"sorted", 1, 1, Kind::List, sorted, kPure, "reverse"},
      {"range", 1, 3, Kind::Int, range_length},
      {"walk", 2, 2, kAny, start_walk},
      {"operator.index", 1, 1, Kind::Int, [](const Args& in) { return Value::of_int(to_index(in[0])); }},
      {"type_name", 1, 1, Kind::Str, [](const Args& in) { return Value::of_str(type_name(in[0])); }},
  };
}

}  // namespace rushlight::runtime
