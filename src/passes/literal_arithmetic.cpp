#include "passes/literal_arithmetic.h"

#include <cmath>
#include <compare>
#include <limits>

#include "ir/arithmetic.h"

namespace rushlight::passes {
namespace {

using ir::Kind;
using ir::Literal;
using ir::Op;
using Result = std::optional<Literal>;

/// The kinds that are equal when they are spelled alike, and equal to nothing of another kind.
constexpr ir::Type kSymbolic =
    Kind::None | Kind::Str | Kind::Ellipsis | Kind::Dtype | Kind::Layout | Kind::MemoryFormat;

/// Empty unless a double holds the number exactly.
std::optional<double> as_double(const Literal& value) {
  constexpr int64_t kExact = int64_t{1} << std::numeric_limits<double>::digits;
  if (value.kind == Kind::Float) return value.real;
  if (ir::kIntegral.may_be(value.kind) && value.integer >= -kExact && value.integer <= kExact)
    return static_cast<double>(value.integer);
  return std::nullopt;
}

bool both(ir::Type type, const Literal& a, const Literal& b) {
  return type.may_be(a.kind) && type.may_be(b.kind);
}

Result on_ints(Op op, int64_t a, int64_t b) {
  const std::optional<int64_t> result = ir::int_arithmetic(op, a, b);
  return result ? Literal::of_int(*result) : Result();
}

Result arithmetic(Op op, const Literal& a, const Literal& b) {
  if (op == Op::Pow || op == Op::LShift || op == Op::RShift) return std::nullopt;
  if (both(ir::kIntegral, a, b) && op != Op::TrueDiv) {
    Result result = on_ints(op, a.integer, b.integer);
    if (result && ir::keeps_bools(op) && both(Kind::Bool, a, b)) result->kind = Kind::Bool;
    return result;
  }
  const std::optional<double> x = as_double(a);
  const std::optional<double> y = as_double(b);
  const std::optional<double> result =
      x && y && op <= Op::TrueDiv ? ir::float_arithmetic(op, *x, *y) : std::nullopt;
  return result ? Literal::of_float(*result) : Result();
}

std::optional<std::partial_ordering> order(const Literal& a, const Literal& b) {
  if (both(ir::kIntegral, a, b)) return a.integer <=> b.integer;
  const std::optional<double> x = as_double(a);
  const std::optional<double> y = as_double(b);
  return x && y ? std::optional(*x <=> *y) : std::nullopt;
}

std::optional<bool> equal(const Literal& a, const Literal& b);

/// Inside a tuple an item equals itself, and whether two NaNs are one object is not known here.
std::optional<bool> equal_items(const Literal& a, const Literal& b) {
  return std::isnan(a.real) && std::isnan(b.real) ? std::nullopt : equal(a, b);
}

std::optional<bool> equal(const Literal& a, const Literal& b) {
  if (kSymbolic.may_be(a.kind) || kSymbolic.may_be(b.kind)) return a == b;
  if (both(Kind::Tuple, a, b)) {
    if (a.items.size() != b.items.size()) return false;
    for (size_t index = 0; index < a.items.size(); ++index) {
      if (const std::optional<bool> same = equal_items(a.items[index], b.items[index]); same != true)
        return same;
    }
    return true;
  }
  const auto ordering = order(a, b);
  return ordering ? std::optional(std::is_eq(*ordering)) : std::nullopt;
}

Result comparison(Op op, const Literal& a, const Literal& b) {
  if (op == Op::Eq || op == Op::Ne) {
    const std::optional<bool> same = equal(a, b);
    return same ? Literal::of_bool(*same == (op == Op::Eq)) : Result();
  }
  const auto ordering = order(a, b);
  return ordering ? Literal::of_bool(ir::holds(op, *ordering)) : Result();
}

Result truth(const Literal& value) {
  switch (value.kind) {
    case Kind::None:
      return Literal::of_bool(false);
    case Kind::Bool:
    case Kind::Int:
      return Literal::of_bool(value.integer != 0);
    case Kind::Float:
      return Literal::of_bool(value.real != 0);
    case Kind::Str:
      return Literal::of_bool(!value.text.empty());
    case Kind::Tuple:
      return Literal::of_bool(!value.items.empty());
    default:
      return std::nullopt;
  }
}

Result contains(const Literal& tuple, const Literal& wanted) {
  if (tuple.kind != Kind::Tuple) return std::nullopt;
  for (const Literal& item : tuple.items) {
    if (const std::optional<bool> same = equal_items(item, wanted); same != false)
      return same ? Literal::of_bool(true) : Result();
  }
  return Literal::of_bool(false);
}

}  // namespace

std::optional<size_t> item_position(const Literal& index, size_t size) {
  if (!ir::kIntegral.may_be(index.kind)) return std::nullopt;
  const int64_t position = index.integer < 0 ? index.integer + static_cast<int64_t>(size) : index.integer;
  return position >= 0 && std::cmp_less(position, size) ? std::optional<size_t>(position) : std::nullopt;
}

std::optional<Literal> compute(Op op, std::span<const Literal* const> operands) {
  if (operands.empty()) return std::nullopt;
  const Literal& a = *operands.front();
  const Literal& b = *operands.back();
  if (ir::is_binary_arithmetic(op)) return arithmetic(op, a, b);
  if (ir::is_comparison(op)) return comparison(op, a, b);
  switch (op) {
    case Op::Neg:
      if (a.kind == Kind::Float) return Literal::of_float(-a.real);
      return ir::kIntegral.may_be(a.kind) ? on_ints(Op::Sub, 0, a.integer) : Result();
    case Op::Is:
      return both(kSymbolic | ir::kIntegral, a, b) ? Literal::of_bool(a == b) : Result();
    case Op::Contains:
      return contains(a, b);
    case Op::Truth:
      return truth(a);
    case Op::Not:
      return a.kind == Kind::Bool ? Literal::of_bool(a.integer == 0) : Result();
    case Op::Len:
      return a.kind == Kind::Tuple ? Literal::of_int(std::ssize(a.items)) : Result();
    case Op::GetItem: {
      const auto position = a.kind == Kind::Tuple ? item_position(b, a.items.size()) : std::nullopt;
      return position ? a.items[*position] : Result();
    }
    default:
      return std::nullopt;
  }
}

}  // namespace rushlight::passes
