#include "lowering/tracing/numbers.h"

#include <cmath>

namespace rushlight::lowering {
namespace {

using ir::Op;

constexpr const char* kNotDecomposed = "this arithmetic on numbers is not decomposed";
constexpr const char* kUnsure = "a number may be an int or a float";
constexpr int64_t kLargestExactInt = int64_t{1} << 53;
constexpr int64_t kHighestUnrolledPower = 16;

constexpr std::pair<std::string_view, Prim> kMathFunctions[] = {
    {"math.fabs", Prim::Abs},    {"math.sqrt", Prim::Sqrt},   {"math.exp", Prim::Exp},
    {"math.expm1", Prim::Expm1}, {"math.log", Prim::Log},     {"math.log1p", Prim::Log1p},
    {"math.log2", Prim::Log2},   {"math.log10", Prim::Log10}, {"math.sin", Prim::Sin},
    {"math.cos", Prim::Cos},     {"math.tan", Prim::Tan},     {"math.asin", Prim::Asin},
    {"math.acos", Prim::Acos},   {"math.atan", Prim::Atan},   {"math.sinh", Prim::Sinh},
    {"math.cosh", Prim::Cosh},   {"math.tanh", Prim::Tanh},   {"math.erf", Prim::Erf}};
constexpr std::pair<std::string_view, Prim> kRoundings[] = {{"int", Prim::Trunc},
                                                            {"math.trunc", Prim::Trunc},
                                                            {"math.floor", Prim::Floor},
                                                            {"math.ceil", Prim::Ceil},
                                                            {"round", Prim::Round}};

Node* as_real(Builder& b, const Operand& x) { return b.cast(x.number, Element::Float64); }
Node* as_integer(Builder& b, const Operand& x) { return b.cast(x.number, Element::Int64); }
bool is_surely_float(const Operand& x) { return x.kind == Kind::Float && !x.maybe_int; }

Node* checked(Tracer& tracer, Prim prim, Node* x, Node* y) {
  Builder& b = tracer.builder;
  const Prim test = prim == Prim::Add   ? Prim::AddOverflows
                    : prim == Prim::Sub ? Prim::SubOverflows
                                        : Prim::MulOverflows;
  tracer.check(b.invert(b.apply(test, {x, y})), Status::Overflow);
  return b.apply(prim, {x, y});
}

/// Python raises for most results that are not finite, so all of those are left to the interpreter.
Node* finite_unless_nan(Tracer& tracer, Node* result, Node* x) {
  tracer.check(tracer.builder.either(is_finite(tracer.builder, result), tracer.builder.ne(x, x)),
               Status::BadValue);
  return result;
}

Node* real_power(Tracer& tracer, Node* x, Node* y) {
  Builder& b = tracer.builder;
  return finite_unless_nan(tracer, y->equals(to_word(2.0)) ? b.mul(x, x) : b.apply(Prim::Pow, {x, y}), x);
}

Node* compare(Builder& b, Op op, Node* x, Node* y) {
  if (op == Op::Gt || op == Op::Ge) std::swap(x, y);
  const Prim prim = op == Op::Eq                   ? Prim::Eq
                    : op == Op::Ne                 ? Prim::Ne
                    : op == Op::Lt || op == Op::Gt ? Prim::Lt
                                                   : Prim::Le;
  return b.apply(prim, {x, y});
}

Node* on_reals(Tracer& tracer, Op op, Node* x, Node* y) {
  Builder& b = tracer.builder;
  if (op == Op::Add || op == Op::Sub || op == Op::Mul)
    return op == Op::Add ? b.add(x, y) : op == Op::Sub ? b.sub(x, y) : b.mul(x, y);
  if (op == Op::Pow) return real_power(tracer, x, y);
  require(op == Op::TrueDiv || op == Op::FloorDiv || op == Op::Mod, kNotDecomposed);
  tracer.check(b.ne(y, b.real(0)), Status::DivisionByZero);
  if (op == Op::TrueDiv) return b.div(x, y);
  return op == Op::FloorDiv ? floor_quotient(b, x, y)
                            : b.apply(Prim::CopySign, {floor_remainder(b, x, y), y});
}

Node* power_by_squaring(Tracer& tracer, Node* x, Node* y) {
  constexpr int kExponentBits = 6;
  Builder& b = tracer.builder;
  // A negative exponent would make it a float.
  tracer.check(b.both(b.le(b.integer(0), y), b.lt(y, b.integer(1 << kExponentBits))), Status::RarePath);
  Node* power = b.integer(1);
  for (int bit = kExponentBits; bit-- > 0;) {
    Node* is_set = b.ne(b.apply(Prim::And, {y, b.integer(1 << bit)}), b.integer(0));
    power = checked(tracer, Prim::Mul, checked(tracer, Prim::Mul, power, power),
                    b.where(is_set, x, b.integer(1)));
  }
  return power;
}

Node* on_integers(Tracer& tracer, Op op, Node* x, Node* y) {
  Builder& b = tracer.builder;
  switch (op) {
    case Op::Add:
      return checked(tracer, Prim::Add, x, y);
    case Op::Sub:
      return checked(tracer, Prim::Sub, x, y);
    case Op::Mul:
      return checked(tracer, Prim::Mul, x, y);
    case Op::FloorDiv:
    case Op::Mod:
      tracer.check(b.ne(y, b.integer(0)), Status::DivisionByZero);
      tracer.check(b.either(b.ne(y, b.integer(-1)), b.ne(x, b.integer(INT64_MIN))), Status::Overflow);
      return op == Op::Mod ? floor_remainder(b, x, y) : floor_quotient(b, x, y);
    case Op::Pow: {
      if (!y->is_constant() && tracer.is_whole) return power_by_squaring(tracer, x, y);
      const int64_t exponent = b.fix(y);
      require(exponent >= 0 && exponent <= kHighestUnrolledPower, kNotDecomposed);
      Node* power = b.integer(1);
      for (int64_t i = 0; i < exponent; ++i) power = checked(tracer, Prim::Mul, power, x);
      return power;
    }
    case Op::LShift:
    case Op::RShift:
      tracer.check(b.le(b.integer(0), y), Status::BadValue);
      tracer.check(b.lt(y, b.integer(63)), Status::RarePath);
      if (op == Op::RShift) return b.apply(Prim::ShiftRight, {x, y});
      return checked(tracer, Prim::Mul, x, b.apply(Prim::ShiftLeft, {b.integer(1), y}));
    default:
      throw Unsupported(kNotDecomposed);
  }
}

Operand range_length(Tracer& tracer, std::span<const Operand> arguments) {
  Builder& b = tracer.builder;
  require(std::ranges::all_of(arguments, [](const Operand& x) { return x.kind == Kind::Int; }),
          kNotDecomposed);
  Node* distance = checked(tracer, Prim::Sub, arguments[1].number, arguments[0].number);
  Node* step = arguments[2].number;
  if (!b.decide(b.lt(b.integer(0), step))) {
    tracer.check(b.ne(step, b.integer(0)), Status::BadValue);
    distance = checked(tracer, Prim::Sub, b.integer(0), distance);
    step = checked(tracer, Prim::Sub, b.integer(0), step);
  }
  return Operand::of(
      b.max(b.div(checked(tracer, Prim::Add, distance, b.sub(step, b.integer(1))), step), b.integer(0)));
}

Operand of_one_number(Tracer& tracer, std::string_view name, const Operand& x) {
  Builder& b = tracer.builder;
  for (const auto& [known, prim] : kMathFunctions) {
    if (name != known) continue;
    Node* result = b.apply(prim, {as_real(b, x)});
    const bool is_total = prim == Prim::Abs || prim == Prim::Tanh || prim == Prim::Erf || prim == Prim::Atan;
    return Operand::of(is_total ? result : finite_unless_nan(tracer, result, as_real(b, x)));
  }
  for (const auto& [known, prim] : kRoundings) {
    if (name != known) continue;
    if (x.kind != Kind::Float) return Operand::of(as_integer(b, x));
    tracer.check(b.lt(b.apply(Prim::Abs, {x.number}), b.real(0x1p63)), Status::Overflow);
    return Operand::of(b.cast(b.apply(prim, {x.number}), Element::Int64));
  }
  if (name == "abs" && x.kind == Kind::Float)
    return {.kind = x.kind, .number = b.apply(Prim::Abs, {x.number}), .maybe_int = x.maybe_int};
  if (name == "abs")
    return Operand::of(b.max(as_integer(b, x), checked(tracer, Prim::Sub, b.integer(0), as_integer(b, x))));
  if (name == "operator.index" && x.kind != Kind::Float) return Operand::of(as_integer(b, x));
  Node* real = as_real(b, x);
  if (name == "float") return Operand::of(real);
  if (name == "math.isnan") return Operand::of(b.ne(real, real));
  if (name == "math.isfinite") return Operand::of(is_finite(b, real));
  require(name == "math.isinf", kNotDecomposed);
  return Operand::of(b.eq(b.apply(Prim::Abs, {real}), b.real(INFINITY)));
}

}  // namespace

Node* is_finite(Builder& b, Node* x) { return b.lt(b.apply(Prim::Abs, {x}), b.like(x, INFINITY)); }

Node* floor_remainder(Builder& b, Node* x, Node* y) {
  Node* zero = b.like(x, 0);
  Node* rest = b.apply(Prim::Rem, {x, y});
  return b.where(b.both(b.ne(rest, zero), b.ne(b.lt(rest, zero), b.lt(y, zero))), b.add(rest, y), rest);
}

Node* floor_quotient(Builder& b, Node* x, Node* y) {
  Node* zero = b.like(x, 0);
  Node* rest = b.apply(Prim::Rem, {x, y});
  Node* borrow = b.cast(b.both(b.ne(rest, zero), b.ne(b.lt(rest, zero), b.lt(y, zero))), x->element);
  if (!is_float(x->element)) return b.sub(b.div(x, y), borrow);
  Node* quotient = b.sub(b.div(b.sub(x, rest), y), borrow);
  Node* whole = b.apply(Prim::Floor, {quotient});
  whole = b.add(whole, b.cast(b.lt(b.like(x, 0.5), b.sub(quotient, whole)), x->element));
  Node* ratio = b.div(x, y);
  return b.where(b.eq(y, zero), ratio,
                 b.where(b.eq(quotient, zero), b.apply(Prim::CopySign, {zero, ratio}), whole));
}

Node* exact_real(Tracer& tracer, const Operand& x) {
  Builder& b = tracer.builder;
  if (x.kind == Kind::Int)
    tracer.check(
        b.both(b.le(b.integer(-kLargestExactInt), x.number), b.le(x.number, b.integer(kLargestExactInt))),
        Status::RarePath);
  return as_real(b, x);
}

Operand number_binary(Tracer& tracer, Op op, const Operand& left, const Operand& right) {
  Builder& b = tracer.builder;
  const bool on_floats = left.kind == Kind::Float || right.kind == Kind::Float;
  if (ir::is_comparison(op)) {
    if (on_floats) return Operand::of(compare(b, op, exact_real(tracer, left), exact_real(tracer, right)));
    return Operand::of(compare(b, op, as_integer(b, left), as_integer(b, right)));
  }
  if (is_surely_float(left) || is_surely_float(right))
    return Operand::of(on_reals(tracer, op, as_real(b, left), as_real(b, right)));
  if (op == Op::TrueDiv)
    return Operand::of(on_reals(tracer, op, exact_real(tracer, left), exact_real(tracer, right)));
  require(!on_floats, kUnsure);
  if (op == Op::BitAnd || op == Op::BitOr || op == Op::BitXor) {
    const Element element = std::max(left.number->element, right.number->element);
    const Prim prim = op == Op::BitAnd ? Prim::And : op == Op::BitOr ? Prim::Or : Prim::Xor;
    return Operand::of(b.apply(prim, {b.cast(left.number, element), b.cast(right.number, element)}));
  }
  return Operand::of(on_integers(tracer, op, as_integer(b, left), as_integer(b, right)));
}

Operand number_unary(Tracer& tracer, Op op, const Operand& x) {
  Builder& b = tracer.builder;
  if (x.kind == Kind::Float) {
    require(op != Op::Invert && !x.maybe_int, kNotDecomposed);
    return op == Op::Neg ? Operand::of(b.apply(Prim::Neg, {x.number})) : x;
  }
  Node* value = as_integer(b, x);
  return Operand::of(op == Op::Neg   ? checked(tracer, Prim::Sub, b.integer(0), value)
                     : op == Op::Pos ? value
                                     : b.invert(value));
}

Operand number_select(Tracer& tracer, Node* condition, const Operand& a, const Operand& b) {
  Builder& builder = tracer.builder;
  if (a.kind == b.kind)
    return {.kind = a.kind,
            .number = builder.where(condition, a.number, b.number),
            .maybe_int = a.maybe_int || b.maybe_int};
  if (condition->invariant) return builder.decide(condition) ? a : b;
  require(a.kind != Kind::Bool && b.kind != Kind::Bool, "a value may be a bool or a number");
  return {.kind = Kind::Float,
          .number = builder.where(condition, exact_real(tracer, a), exact_real(tracer, b)),
          .maybe_int = true};
}

Operand number_builtin(Tracer& tracer, std::string_view name, std::span<const Operand> arguments) {
  Builder& b = tracer.builder;
  require(!arguments.empty() && std::ranges::all_of(arguments, &Operand::number),
          "it is decomposed for numbers only");
  if (arguments.size() == 1) return of_one_number(tracer, name, arguments[0]);
  if (name == "min" || name == "max") {
    Operand best = arguments[0];
    for (const Operand& next : arguments.subspan(1)) {
      best = number_select(tracer, number_binary(tracer, name == "min" ? Op::Lt : Op::Gt, next, best).number,
                           next, best);
    }
    return best;
  }
  if (name == "range" && arguments.size() == 3) return range_length(tracer, arguments);
  require(arguments.size() == 2, kNotDecomposed);
  if (name == "pow") return number_binary(tracer, Op::Pow, arguments[0], arguments[1]);
  if (name == "divmod") {
    return Operand::tuple({number_binary(tracer, Op::FloorDiv, arguments[0], arguments[1]),
                           number_binary(tracer, Op::Mod, arguments[0], arguments[1])});
  }
  Node* x = as_real(b, arguments[0]);
  Node* y = as_real(b, arguments[1]);
  if (name == "math.pow") return Operand::of(real_power(tracer, x, y));
  require(name == "math.atan2" || name == "math.copysign", kNotDecomposed);
  return Operand::of(b.apply(name == "math.atan2" ? Prim::Atan2 : Prim::CopySign, {x, y}));
}

}  // namespace rushlight::lowering
