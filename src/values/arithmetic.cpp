#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "ir/arithmetic.h"
#include "values/error.h"
#include "values/python.h"
#include "values/tensor.h"

namespace rushlight::runtime {
namespace {

using ir::Op;
using Complex = std::complex<double>;

constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();

[[noreturn]] void raise_zero_division(std::string message) { raise("ZeroDivisionError", std::move(message)); }

Complex complex_quotient(Complex a, Complex b) {
  if (b == 0.0) raise_zero_division("complex division by zero");
  if (std::abs(b.real()) >= std::abs(b.imag())) {
    const double ratio = b.imag() / b.real();
    const double scale = b.real() + b.imag() * ratio;
    return {(a.real() + a.imag() * ratio) / scale, (a.imag() - a.real() * ratio) / scale};
  }
  const double ratio = b.real() / b.imag();
  const double scale = b.real() * ratio + b.imag();
  return {(a.real() * ratio + a.imag()) / scale, (a.imag() * ratio - a.real()) / scale};
}

Complex complex_power(Complex base, Complex exponent) {
  if (exponent == 0.0) return 1;
  if (base == 0.0) {
    if (exponent.imag() != 0 || exponent.real() < 0)
      raise_zero_division("0.0 to a negative or complex power");
    return 0;
  }
  const double whole = exponent.real();
  if (exponent.imag() == 0 && whole == std::floor(whole) && std::abs(whole) <= 100) {
    Complex result = 1;
    for (auto left = static_cast<int>(std::abs(whole)); left > 0; left /= 2, base *= base) {
      if (left % 2 == 1) result *= base;
    }
    return whole < 0 ? complex_quotient(1, result) : result;
  }
  const double size = std::pow(std::abs(base), whole) / std::exp(std::arg(base) * exponent.imag());
  const double phase = std::arg(base) * whole + exponent.imag() * std::log(std::abs(base));
  return {size * std::cos(phase), size * std::sin(phase)};
}

Value float_power(double base, double exponent) {
  const bool finite = std::isfinite(base) && std::isfinite(exponent);
  if (finite && base == 0 && exponent < 0) raise_zero_division("0.0 cannot be raised to a negative power");
  if (finite && base < 0 && exponent != std::floor(exponent))
    return Value::of_complex(complex_power(base, exponent));
  const double result = std::pow(base, exponent);
  if (finite && std::isinf(result)) raise("OverflowError", "(34, 'Numerical result out of range')");
  return Value::of_float(result);
}

double int_quotient(int64_t a, int64_t b) {
  constexpr int64_t kExact = int64_t{1} << 53;
  if (b == 0) raise_zero_division("division by zero");
  if (a > -kExact && a < kExact && b > -kExact && b < kExact)
    return static_cast<double>(a) / static_cast<double>(b);
  // 64 or more bits of the quotient and a sticky bit round as the exact one does.
  using Wide = unsigned __int128;
  const uint64_t top = a < 0 ? 0 - static_cast<uint64_t>(a) : a;
  const uint64_t bottom = b < 0 ? 0 - static_cast<uint64_t>(b) : b;
  const int shift = 64 + std::min(std::countl_zero(top), 63);
  const Wide scaled = Wide{top} << shift;
  const double size =
      std::ldexp(static_cast<double>(scaled / bottom | (scaled % bottom != 0 ? 1 : 0)), -shift);
  return (a < 0) != (b < 0) ? -size : size;
}

std::optional<Value> on_ints(Op op, int64_t a, int64_t b) {
  if (const std::optional<int64_t> result = ir::int_arithmetic(op, a, b)) return Value::of_int(*result);
  if (op == Op::TrueDiv) return Value::of_float(int_quotient(a, b));
  if (op == Op::Pow && b < 0) return float_power(static_cast<double>(a), static_cast<double>(b));
  if (op == Op::MatMul) return std::nullopt;
  if ((op == Op::LShift || op == Op::RShift) && b < 0) raise("ValueError", "negative shift count");
  if (op == Op::FloorDiv && b == 0) raise_zero_division("integer division or modulo by zero");
  if (op == Op::Mod && b == 0) raise_zero_division("integer modulo by zero");
  raise_int_overflow();
}

std::optional<Value> on_floats(Op op, double a, double b) {
  if (const std::optional<double> result = ir::float_arithmetic(op, a, b)) return Value::of_float(*result);
  if (op == Op::Pow) return float_power(a, b);
  if (op == Op::TrueDiv) raise_zero_division("float division by zero");
  if (op == Op::FloorDiv) raise_zero_division("float floor division by zero");
  if (op == Op::Mod) raise_zero_division("float modulo");
  return std::nullopt;
}

std::optional<Value> on_complexes(Op op, Complex a, Complex b) {
  switch (op) {
    case Op::Add:
      return Value::of_complex(a + b);
    case Op::Sub:
      return Value::of_complex(a - b);
    case Op::Mul:
      return Value::of_complex(
          {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()});
    case Op::TrueDiv:
      return Value::of_complex(complex_quotient(a, b));
    case Op::Pow:
      return Value::of_complex(complex_power(a, b));
    default:
      return std::nullopt;
  }
}

std::optional<Value> on_numbers(Op op, const Value& left, const Value& right) {
  if (left.is(ir::kIntegral) && right.is(ir::kIntegral)) {
    std::optional<Value> result = on_ints(op, left.as_int(), right.as_int());
    const bool logical = ir::keeps_bools(op) && left.is(Kind::Bool) && right.is(Kind::Bool);
    return logical && result ? Value::of_bool(result->as_bool()) : result;
  }
  if (left.is(ir::kReal) && right.is(ir::kReal)) return on_floats(op, to_double(left), to_double(right));
  const auto widen = [](const Value& x) {
    return x.is(Kind::Complex) ? x.as_complex() : Complex(to_double(x));
  };
  return on_complexes(op, widen(left), widen(right));
}

/// A new sequence of the type that `+` and `*` give for `model`.
Value sequence_like(const Value& model, std::vector<Value> items) {
  if (is_deque(model)) {
    Value deque = Value::of_list({}, model.as_sequence().type);
    deque.as_sequence().max_length = model.as_sequence().max_length;
    extend_list(deque.as_sequence(), std::move(items));
    return deque;
  }
  if (model.is(Kind::List)) return Value::of_list(std::move(items));
  const bool size = derives_from(class_of(model), "torch.Size");
  if (size) {
    for (Value& item : items) item = Value::of_int(to_index(item));
  }
  return Value::of_tuple(std::move(items), size ? size_class() : nullptr);
}

std::optional<Value> concatenate(const Value& left, const Value& right, bool inplace) {
  if (inplace && left.is(Kind::List)) {
    extend_list(left.as_sequence(), items_of(right));
    return left;
  }
  if (left.kind() != right.kind() || is_deque(left) != is_deque(right)) return std::nullopt;
  if (left.is(Kind::Str)) return Value::of_str(left.as_str() + right.as_str());
  std::vector<Value> items = left.as_sequence().items;
  const std::vector<Value>& more = right.as_sequence().items;
  items.insert(items.end(), more.begin(), more.end());
  // torch.Size has `__radd__`, so it wins on either side.
  const bool size_on_right = derives_from(class_of(right), "torch.Size") &&
                             std::ranges::all_of(items, [](const Value& item) { return item.is(Kind::Int); });
  return sequence_like(size_on_right ? right : left, std::move(items));
}

template <class Container>
Container repeated(const Container& items, int64_t times) {
  Container result;
  if (times <= 0 || items.empty()) return result;
  if (static_cast<uint64_t>(times) > result.max_size() / items.size()) raise("MemoryError", "");
  result.reserve(items.size() * times);
  for (int64_t turn = 0; turn < times; ++turn) result.insert(result.end(), items.begin(), items.end());
  return result;
}

Value repeat(const Value& sequence, const Value& count, bool inplace) {
  if (!count.is(ir::kIntegral | Kind::Tensor)) {
    raise("TypeError", "can't multiply sequence by non-int of type '" + type_name(count) + "'");
  }
  if (sequence.is(Kind::Str)) return Value::of_str(repeated(sequence.as_str(), to_index(count)));
  std::vector<Value> items = repeated(sequence.as_sequence().items, to_index(count));
  if (!inplace || !sequence.is(Kind::List)) return sequence_like(sequence, std::move(items));
  sequence.as_sequence().items.clear();
  extend_list(sequence.as_sequence(), std::move(items));
  return sequence;
}

std::optional<Value> on_containers(Op op, const Value& left, const Value& right, bool inplace) {
  constexpr ir::Type kRepeatable = kSequence | Kind::Str;
  if (op == Op::Mod && left.is(Kind::Str)) return Value::of_str(percent_format(left.as_str(), right));
  if (acts_as_value(left)) return binary(op, value_of_member(left), right);
  if (acts_as_value(right)) return binary(op, left, value_of_member(right), inplace);
  if (op == Op::Add && left.is(kRepeatable)) return concatenate(left, right, inplace);
  if (op == Op::Mul && left.is(kRepeatable)) return repeat(left, right, inplace);
  if (op == Op::Mul && right.is(kRepeatable)) return repeat(right, left, false);
  if (left.is(Kind::Set) && right.is(Kind::Set) && (op == Op::Sub || op >= Op::BitAnd)) {
    return set_operation(op, left, right, inplace);
  }
  if (op == Op::BitOr && left.is(Kind::Dict) && (inplace || right.is(Kind::Dict))) {
    Value result = inplace ? left : copy_dict(left);
    if (!inplace && class_of(left) == nullptr && derives_from(class_of(right), "collections.OrderedDict"))
      result.as_dict().type = right.as_dict().type;
    update_dict(result.as_dict(), right);
    return result;
  }
  return std::nullopt;
}

std::string_view symbol(Op op) {
  constexpr std::string_view kSymbols[] = {"+", "-",  "*",  "/", "//", "%", "**",
                                           "@", "<<", ">>", "&", "|",  "^"};
  return kSymbols[static_cast<int>(op) - static_cast<int>(Op::Add)];
}

}  // namespace

Value binary(Op op, const Value& left, const Value& right, bool inplace) {
  constexpr ir::Type kNumeric = ir::kNumber | Kind::Tensor;
  const bool numeric = left.is(kNumeric) && right.is(kNumeric);
  if (numeric && (left.is(Kind::Tensor) || right.is(Kind::Tensor)))
    return tensor_binary(op, left, right, inplace);
  std::optional<Value> result =
      numeric ? on_numbers(op, left, right) : on_containers(op, left, right, inplace);
  if (result) return std::move(*result);
  raise("TypeError", "unsupported operand type(s) for " + std::string(symbol(op)) + (inplace ? "=" : "") +
                         ": '" + type_name(left) + "' and '" + type_name(right) + "'");
}

Value unary(Op op, const Value& operand) {
  if (operand.is(Kind::Tensor)) return tensor_unary(op, operand.as_tensor());
  if (operand.is(ir::kIntegral)) {
    const int64_t value = operand.as_int();
    if (op == Op::Neg && value == kLowest) raise_int_overflow();
    return Value::of_int(op == Op::Neg ? -value : op == Op::Pos ? value : ~value);
  }
  if (op == Op::Pos && operand.is(ir::kNumber)) return operand;
  if (op == Op::Neg && operand.is(Kind::Float)) return Value::of_float(-operand.as_float());
  if (op == Op::Neg && operand.is(Kind::Complex)) return Value::of_complex(-operand.as_complex());
  if (acts_as_value(operand)) return unary(op, value_of_member(operand));
  const std::string sign = op == Op::Neg ? "-" : op == Op::Pos ? "+" : "~";
  raise("TypeError", "bad operand type for unary " + sign + ": '" + type_name(operand) + "'");
}

int64_t to_index(const Value& value) {
  if (value.is(ir::kIntegral)) return value.as_int();
  if (value.is(Kind::Tensor)) return tensor_index(value.as_tensor());
  if (acts_as_value(value)) return to_index(value_of_member(value));
  raise("TypeError", "'" + type_name(value) + "' object cannot be interpreted as an integer");
}

double to_double(const Value& value) {
  if (value.is(Kind::Float)) return value.as_float();
  if (value.is(ir::kIntegral)) return static_cast<double>(value.as_int());
  if (value.is(Kind::Tensor)) return to_double(tensor_number(value.as_tensor()));
  if (acts_as_value(value)) return to_double(value_of_member(value));
  raise("TypeError", "must be real number, not " + type_name(value));
}

int64_t truncate_to_int(double value) {
  if (std::isnan(value)) raise("ValueError", "cannot convert float NaN to integer");
  if (std::isinf(value)) raise("OverflowError", "cannot convert float infinity to integer");
  if (value < -0x1p63 || value >= 0x1p63) raise_int_overflow();
  return static_cast<int64_t>(value);
}

void raise_int_overflow() {
  raise("OverflowError", "the integer does not fit in the 64 bits that compiled code has");
}

}  // namespace rushlight::runtime
