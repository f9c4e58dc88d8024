// The `math` module, and the methods of numbers.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "values/error.h"
#include "values/python.h"
#include "values/routine.h"

namespace rushlight::runtime {
namespace {

using ir::Op;

[[noreturn]] void raise_domain() { raise("ValueError", "math domain error"); }
[[noreturn]] void raise_range() { raise("OverflowError", "math range error"); }

/// An infinity from a finite argument is an overflow where `kOverflows`, and else a pole.
template <double (*kFunction)(double), bool kOverflows = false>
Value of_one(const Args& in) {
  const double x = to_double(in[0]);
  const double y = kFunction(x);
  if (std::isnan(y) && !std::isnan(x)) raise_domain();
  if (std::isinf(y) && std::isfinite(x)) kOverflows ? raise_range() : raise_domain();
  return Value::of_float(y);
}

template <double (*kFunction)(double)>
Value of_gamma(const Args& in) {
  const double x = to_double(in[0]);
  if (std::isfinite(x) && x <= 0 && x == std::floor(x)) raise_domain();
  return of_one<kFunction, true>(in);
}

template <double (*kFunction)(double, double)>
Value of_two(const Args& in) {
  const double x = to_double(in[0]);
  const double y = to_double(in[1]);
  const double z = kFunction(x, y);
  if (std::isnan(z) && !std::isnan(x) && !std::isnan(y)) raise_domain();
  return Value::of_float(z);
}

template <double (*kFunction)(double)>
Value to_whole(const Args& in) {
  return Value::of_int(in[0].is(ir::kIntegral) ? in[0].as_int()
                                               : truncate_to_int(kFunction(to_double(in[0]))));
}

Value log(const Args& in) {
  Value natural = of_one<std::log>(in);
  return in.size() == 1 ? natural
                        : binary(Op::TrueDiv, natural, of_one<std::log>(Args{in.values.subspan(1)}));
}

Value pow(const Args& in) {
  const double z = of_two<std::pow>(in).as_float();
  const double x = to_double(in[0]);
  if (std::isinf(z) && std::isfinite(x) && std::isfinite(to_double(in[1])))
    x == 0 ? raise_domain() : raise_range();
  return Value::of_float(z);
}

Value hypot(const Args& in) {
  long double size = 0;
  for (const Value* side : in.values) size = std::hypot(size, static_cast<long double>(to_double(*side)));
  return Value::of_float(static_cast<double>(size));
}

Value dist(const Args& in) {
  const std::vector<Value> p = items_of(in[0]);
  const std::vector<Value> q = items_of(in[1]);
  if (p.size() != q.size()) raise("ValueError", "both points must have the same number of dimensions");
  long double size = 0;
  for (size_t axis = 0; axis < p.size(); ++axis) {
    size = std::hypot(size, static_cast<long double>(to_double(p[axis]) - to_double(q[axis])));
  }
  return Value::of_float(static_cast<double>(size));
}

Value ldexp(const Args& in) {
  const double x = to_double(in[0]);
  const double y = std::ldexp(x, static_cast<int>(std::clamp<int64_t>(to_index(in[1]), -5000, 5000)));
  if (std::isinf(y) && std::isfinite(x)) raise_range();
  return Value::of_float(y);
}

Value frexp(const Args& in) {
  int exponent = 0;
  const double mantissa = std::frexp(to_double(in[0]), &exponent);
  return Value::of_tuple({Value::of_float(mantissa), Value::of_int(exponent)});
}

Value modf(const Args& in) {
  double whole = 0;
  const double fraction = std::modf(to_double(in[0]), &whole);
  return Value::of_tuple({Value::of_float(fraction), Value::of_float(whole)});
}

Value isclose(const Args& in) {
  const auto option = [&](std::string_view name, double fallback) {
    const double tolerance = in.keyword(name) != nullptr ? to_double(*in.keyword(name)) : fallback;
    if (tolerance < 0) raise("ValueError", "tolerances must be non-negative");
    return tolerance;
  };
  const double a = to_double(in[0]);
  const double b = to_double(in[1]);
  const double allowed =
      std::max(option("rel_tol", 1e-9) * std::max(std::abs(a), std::abs(b)), option("abs_tol", 0));
  return Value::of_bool(a == b || (std::isfinite(a) && std::isfinite(b) && std::abs(a - b) <= allowed));
}

/// Shewchuk's exact sum: `parts` never overlap, and add up to the true total.
Value fsum(const Args& in) {
  std::vector<double> parts;
  double special = 0;
  bool saw_nan = false;
  for (const Value& item : items_of(in[0])) {
    double x = to_double(item);
    if (!std::isfinite(x)) {
      special += x;
      saw_nan |= std::isnan(x);
      continue;
    }
    for (double y : std::exchange(parts, {})) {
      if (std::abs(x) < std::abs(y)) std::swap(x, y);
      const double high = x + y;
      if (const double low = y - (high - x); low != 0) parts.push_back(low);
      x = high;
    }
    if (std::isinf(x)) raise("OverflowError", "intermediate overflow in fsum");
    parts.push_back(x);
  }
  if (std::isnan(special) && !saw_nan) raise("ValueError", "-inf + inf in fsum");
  if (special != 0) return Value::of_float(special);
  double high = 0;
  double low = 0;
  for (; !parts.empty() && low == 0; parts.pop_back()) {
    const double before = std::exchange(high, high + parts.back());
    low = parts.back() - (high - before);
  }
  // A tie goes the way of what remains.
  if (!parts.empty() && (low < 0) == (parts.back() < 0) && (high + 2 * low) - high == 2 * low)
    high += 2 * low;
  return Value::of_float(high);
}

Value prod(const Args& in) {
  Value product = in.keyword("start") != nullptr ? *in.keyword("start") : Value::of_int(1);
  for (const Value& factor : items_of(in[0])) product = binary(Op::Mul, product, factor);
  return product;
}

int64_t magnitude(const Value& value) {
  const int64_t number = to_index(value);
  return number < 0 ? unary(Op::Neg, Value::of_int(number)).as_int() : number;
}

int64_t non_negative(int64_t value) {
  if (value < 0) raise("ValueError", "the argument must be a non-negative integer");
  return value;
}

std::pair<int64_t, int64_t> counts_of(const Value& all, const Value& chosen) {
  const int64_t n = to_index(all);
  const int64_t k = to_index(chosen);
  return {non_negative(n), non_negative(k)};
}

Value gcd(const Args& in) {
  int64_t divisor = 0;
  for (const Value* value : in.values) divisor = std::gcd(divisor, magnitude(*value));
  return Value::of_int(divisor);
}

Value lcm(const Args& in) {
  Value multiple = Value::of_int(1);
  for (const Value* value : in.values) {
    const int64_t next = magnitude(*value);
    multiple =
        binary(Op::Mul, multiple, Value::of_int(next == 0 ? 0 : next / std::gcd(multiple.as_int(), next)));
  }
  return multiple;
}

Value perm(const Args& in) {
  const auto [n, k] = counts_of(in[0], in[in.given(1) != nullptr ? 1 : 0]);
  if (k > n) return Value::of_int(0);
  Value ways = Value::of_int(1);
  for (int64_t taken = 0; taken < k; ++taken) ways = binary(Op::Mul, ways, Value::of_int(n - taken));
  return ways;
}

Value comb(const Args& in) {
  const auto [n, k] = counts_of(in[0], in[1]);
  __int128 ways = k > n ? 0 : 1;
  for (int64_t taken = 0; taken < std::min(k, n - k); ++taken) {
    ways = ways * (n - taken) / (taken + 1);
    if (ways != static_cast<int64_t>(ways)) raise_int_overflow();
  }
  return Value::of_int(static_cast<int64_t>(ways));
}

Value isqrt(const Args& in) {
  const int64_t n = non_negative(to_index(in[0]));
  auto root = static_cast<int64_t>(std::sqrt(static_cast<double>(n))) + 1;
  while (root > 0 && root > n / root) --root;
  return Value::of_int(root);
}

Value conjugate(const Args& in) {
  return in[0].is(Kind::Complex) ? Value::of_complex(std::conj(in[0].as_complex())) : unary(Op::Pos, in[0]);
}

uint64_t bits_of(const Value& value) {
  return value.as_int() < 0 ? 0 - static_cast<uint64_t>(value.as_int()) : value.as_int();
}

}  // namespace

std::vector<Routine> math_builtins() {
  constexpr Kind kFloat = Kind::Float;
  return {
      {"math.sqrt", 1, 1, kFloat, of_one<std::sqrt>},
      {"math.cbrt", 1, 1, kFloat, of_one<std::cbrt>},
      {"math.exp", 1, 1, kFloat, of_one<std::exp, true>},
      {"math.exp2", 1, 1, kFloat, of_one<std::exp2, true>},
      {"math.expm1", 1, 1, kFloat, of_one<std::expm1, true>},
      {"math.log", 1, 2, kFloat, log},
      {"math.log2", 1, 1, kFloat, of_one<std::log2>},
      {"math.log10", 1, 1, kFloat, of_one<std::log10>},
      {"math.log1p", 1, 1, kFloat, of_one<std::log1p>},
      {"math.sin", 1, 1, kFloat, of_one<std::sin>},
      {"math.cos", 1, 1, kFloat, of_one<std::cos>},
      {"math.tan", 1, 1, kFloat, of_one<std::tan>},
      {"math.asin", 1, 1, kFloat, of_one<std::asin>},
      {"math.acos", 1, 1, kFloat, of_one<std::acos>},
      {"math.atan", 1, 1, kFloat, of_one<std::atan>},
      {"math.sinh", 1, 1, kFloat, of_one<std::sinh, true>},
      {"math.cosh", 1, 1, kFloat, of_one<std::cosh, true>},
      {"math.tanh", 1, 1, kFloat, of_one<std::tanh>},
      {"math.asinh", 1, 1, kFloat, of_one<std::asinh>},
      {"math.acosh", 1, 1, kFloat, of_one<std::acosh>},
      {"math.atanh", 1, 1, kFloat, of_one<std::atanh>},
      {"math.erf", 1, 1, kFloat, of_one<std::erf>},
      {"math.erfc", 1, 1, kFloat, of_one<std::erfc>},
      {"math.gamma", 1, 1, kFloat, of_gamma<std::tgamma>},
      {"math.lgamma", 1, 1, kFloat, of_gamma<std::lgamma>},
      {"math.fabs", 1, 1, kFloat, of_one<std::fabs>},
      {"math.degrees", 1, 1, kFloat,
       [](const Args& in) { return Value::of_float(to_double(in[0]) * (180 / std::numbers::pi)); }},
      {"math.radians", 1, 1, kFloat,
       [](const Args& in) { return Value::of_float(to_double(in[0]) * (std::numbers::pi / 180)); }},
      {"math.pow", 2, 2, kFloat, pow},
      {"math.atan2", 2, 2, kFloat, of_two<std::atan2>},
      {"math.fmod", 2, 2, kFloat, of_two<std::fmod>},
      {"math.remainder", 2, 2, kFloat, of_two<std::remainder>},
      {"math.copysign", 2, 2, kFloat, of_two<std::copysign>},
      {"math.nextafter", 2, 2, kFloat, of_two<std::nextafter>},
      {"math.hypot", 0, -1, kFloat, hypot},
      {"math.dist", 2, 2, kFloat, dist},
      {"math.ldexp", 2, 2, kFloat, ldexp},
      {"math.frexp", 1, 1, Kind::Tuple, frexp},
      {"math.modf", 1, 1, Kind::Tuple, modf},
      {"math.fsum", 1, 1, kFloat, fsum},
      {"math.prod", 1, 1, ir::kNumber | Kind::Tensor, prod, ir::kPure, "start"},
      {"math.floor", 1, 1, Kind::Int, to_whole<std::floor>},
      {"math.ceil", 1, 1, Kind::Int, to_whole<std::ceil>},
      {"math.trunc", 1, 1, Kind::Int, to_whole<std::trunc>},
      {"math.isnan", 1, 1, Kind::Bool,
       [](const Args& in) { return Value::of_bool(std::isnan(to_double(in[0]))); }},
      {"math.isinf", 1, 1, Kind::Bool,
       [](const Args& in) { return Value::of_bool(std::isinf(to_double(in[0]))); }},
      {"math.isfinite", 1, 1, Kind::Bool,
       [](const Args& in) { return Value::of_bool(std::isfinite(to_double(in[0]))); }},
      {"math.isclose", 2, 2, Kind::Bool, isclose, ir::kPure, "rel_tol abs_tol"},
      {"math.gcd", 0, -1, Kind::Int, gcd},
      {"math.lcm", 0, -1, Kind::Int, lcm},
      {"math.factorial", 1, 1, Kind::Int, perm},
      {"math.perm", 1, 2, Kind::Int, perm},
      {"math.comb", 2, 2, Kind::Int, comb},
      {"math.isqrt", 1, 1, Kind::Int, isqrt},
  };
}

std::vector<Routine> number_methods() {
  std::vector<Routine> methods = methods_of(
      ir::kIntegral, {
                         {"bit_length", 1, 1, Kind::Int,
                          [](const Args& in) { return Value::of_int(std::bit_width(bits_of(in[0]))); }},
                         {"bit_count", 1, 1, Kind::Int,
                          [](const Args& in) { return Value::of_int(std::popcount(bits_of(in[0]))); }},
                     });
  const auto is_integer = [](const Args& in) { return Value::of_bool(std::fmod(to_double(in[0]), 1) == 0); };
  methods.push_back(methods_of(ir::kReal, {{"is_integer", 1, 1, Kind::Bool, is_integer}})[0]);
  methods.push_back(methods_of(ir::kNumber, {{"conjugate", 1, 1, ir::kNumber, conjugate}})[0]);
  return methods;
}

}  // namespace rushlight::runtime
