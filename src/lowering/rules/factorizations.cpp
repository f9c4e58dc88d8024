// Linear systems, inverses and determinants, by LU and Cholesky factors. The derivatives of the first three
// are products with the inverse, and the others follow from those of the factors.

#include <cmath>
#include <numeric>

#include "lowering/rules/eager.h"
#include "lowering/rules/matrices.h"

namespace rushlight::lowering {
namespace {

/// LAPACK is faster for a longer side, and for more multiply-adds in one substitution.
constexpr int64_t kLongestSide = 32;
constexpr int64_t kLargestSubstitution = 1 << 15;
/// A pivot that is so few roundings of what it was made from may be exactly zero in eager.
constexpr double kRoundingsInZero = 32;

/// LAPACK's `info`: 0, or the first place along the last dimension that `fails`, counted from 1.
Node* first_failure(Builder& b, Node* fails) {
  const int last = fails->rank() - 1;
  Node* never = b.integer(INT32_MAX);
  Node* first =
      b.reduce(Prim::Min, b.where(fails, b.add(b.places(fails->shape, last), b.integer(1)), never), {last});
  return b.cast(b.where(b.lt(first, never), first, b.integer(0)), Element::Int32);
}

/// Stretches both over one batch, and solves with a triangle of the first.
Node* substitute(const Call& call, Node* triangle, Node* sides, bool is_upper) {
  Builder& b = call.b;
  require(triangle->element == sides->element, "its dtypes differ");
  Node* size = call.tracer.unify(triangle->shape.back(), rows_of(sides));
  call.leave_large_to_library(size, kLongestSide);
  call.leave_large_to_library(b.product({bound_of(size), bound_of(size), bound_of(sides->shape.back())}),
                              kLargestSubstitution);
  const Shape batch = call.tracer.broadcast_shapes(batch_of(triangle), batch_of(sides));
  const auto stretched = [&](Node* x) {
    return b.broadcast(x, with_sizes(batch, {rows_of(x), x->shape.back()}));
  };
  return b.substitute(stretched(triangle), stretched(sides), is_upper);
}

/// For each matrix, its rows in the order of `rows`. With `undoes`, they go back from that order.
Node* reordered(const Call& call, Node* matrices, Node* rows, bool undoes) {
  Builder& b = call.b;
  const Shape batch =
      call.tracer.broadcast_shapes(batch_of(matrices), {rows->shape.begin(), rows->shape.end() - 1});
  const Shape shape =
      with_sizes(batch, {call.tracer.unify(rows_of(matrices), rows->shape.back()), matrices->shape.back()});
  const int axis = static_cast<int>(batch.size());
  matrices = b.broadcast(matrices, shape);
  rows = b.spread(b.broadcast(rows, {shape.begin(), shape.end() - 1}), shape, row_major_order(axis + 1));
  return undoes ? b.scatter(Prim::Update, b.zeros_like(matrices), matrices, b.indices_along(rows, axis))
                : b.take_along(matrices, rows, axis);
}

struct Factors {
  /// L below the diagonal, and U.
  Node* packed;
  /// The row of the matrix that each row came from.
  Node* sources;
  /// The row that each was swapped with.
  Node* swaps;

  /// The x for which a x = `sides`, or with `transposes`, a^T x.
  Node* solve(const Call& call, Node* sides, bool transposes) const {
    Builder& b = call.b;
    if (!transposes) {
      Node* halfway =
          substitute(call, b.with_unit_diagonal(packed), reordered(call, sides, sources, false), false);
      return substitute(call, packed, halfway, true);
    }
    Node* halfway = substitute(call, b.transpose(packed), sides, false);
    return reordered(call, substitute(call, b.with_unit_diagonal(b.transpose(packed)), halfway, true),
                     sources, true);
  }

  Node* square(Builder& b) const {
    Node* side = lesser(b, rows_of(packed), packed->shape.back());
    return b.view(packed, with_sizes(batch_of(packed), {side, side}), b.identity_map(packed->rank()));
  }
  Node* pivots(Builder& b) const { return diagonal_of(b, square(b)); }
  Node* is_zero(Builder& b) const { return b.eq(pivots(b), b.like(packed, 0)); }

  /// 1 or -1, as the rows were swapped an even or an odd number of times.
  Node* parity(Builder& b) const {
    const int last = swaps->rank() - 1;
    Node* signs = b.where(b.eq(swaps, b.places(swaps->shape, last)), b.like(packed, 1), b.like(packed, -1));
    return b.reduce(Prim::Mul, signs, {last});
  }

  /// Whether a matrix is singular to within rounding depends on the order of the arithmetic.
  void leave_singular_to_eager(const Call& call) const {
    Builder& b = call.b;
    Node* x = plain_of(square(b));
    Node* terms = b.apply(Prim::Abs, {b.lower(b.mul(x, b.transpose(x)), -1)});
    Node* noise = b.mul(b.reduce(Prim::Add, terms, {x->rank() - 1}),
                        b.like(x, kRoundingsInZero * epsilon_of(x->element)));
    call.leave_to_eager_unless(b.lt(noise, b.apply(Prim::Abs, {diagonal_of(b, x)})));
  }
};

Factors factor(const Call& call, Node* a) {
  Builder& b = call.b;
  Node* columns = a->shape.back();
  require(columns->invariant && rows_of(a)->invariant, "the size of its matrices varies in the region");
  call.leave_large_to_library(b.max(rows_of(a), columns), kLongestSide);
  Node* all = b.procedure(Prim::Lu, {a}, {rows_of(a), b.add(columns, b.integer(2))});
  const int last = a->rank() - 1;
  const auto numbers = [&](int64_t past) {
    Node* column = b.slice(plain_of(all), last, b.add(columns, b.integer(past)), b.integer(1));
    return b.cast(b.reshape(column, {a->shape.begin(), a->shape.end() - 1}), Element::Int64);
  };
  return {b.slice(all, last, b.integer(0), columns), numbers(0), numbers(1)};
}

/// An `_ex` operator's results, with `info` last. Any other raises where that is not 0.
Operand with_info(const Call& call, Node* fails, std::string_view name, std::vector<std::string> fields,
                  std::vector<Operand> results) {
  const bool has_info = name.ends_with("_ex");
  if (!has_info || call.flag("check_errors")) call.tracer.check(call.b.invert(fails), Status::BadValue);
  if (has_info) {
    fields.emplace_back("info");
    results.push_back(call.result(first_failure(call.b, fails)));
  }
  return results.size() == 1 ? results[0] : named_results(name, std::move(fields), std::move(results));
}

Operand solve(const Call& call, std::string_view name) {
  Builder& b = call.b;
  Node* a = read_squares(call, "A");
  Node* sides = call.read("B");
  const bool is_left = call.flag("left", true);
  bool is_vector = sides->rank() == 1 || sides->rank() == a->rank() - 1;
  for (int d = 0; is_vector && sides->rank() > 1 && d < sides->rank(); ++d)
    is_vector = b.decide(b.eq(sides->shape[d], a->shape[d]));
  require(sides->rank() > 0 && (is_left || !is_vector), kUnknownForm);
  require(!is_vector || call.tracer.is_whole || !call.tracer.is_inside(Level::Transform::Vmap),
          "under vmap, eager lays its batch out innermost");
  if (is_vector) sides = b.reshape(sides, with_sizes(sides->shape, {b.integer(1)}));
  if (!is_left) a = b.transpose(a);
  if (!is_left) sides = b.transpose(sides);
  const Factors factors = factor(call, plain_of(a));
  factors.leave_singular_to_eager(call);
  Node* x = factors.solve(call, a->is_tracked() ? plain_of(sides) : sides, false);
  if (a->is_tracked()) {
    // As a step of refinement, so that the derivatives have the solution's digits and not the inverse's.
    const Shape shape = with_sizes(batch_of(x), {rows_of(a), rows_of(a)});
    Node* residual = b.sub(b.broadcast(sides, x->shape), b.matmul(b.broadcast(a, shape), x));
    x = b.differentiate_as(x, b.matmul(b.broadcast(b.inverse(a), shape), residual));
  }
  if (is_vector) x = b.reshape(x, {x->shape.begin(), x->shape.end() - 1});
  const Operand result = x->rank() == 1 ? call.result(x)
                         : is_left      ? call.column_major_result(x)
                                        : call.result(b.transpose(x));
  return with_info(call, factors.is_zero(b), name, {"result"}, {result});
}

Operand invert(const Call& call, std::string_view name) {
  Node* a = read_squares(call, call.names[0]);
  const Factors factors = factor(call, plain_of(a));
  factors.leave_singular_to_eager(call);
  return with_info(call, factors.is_zero(call.b), name, {"inverse"},
                   {call.column_major_result(call.b.inverse(a))});
}

/// Of the rows from `row` on, and these columns.
Node* expand_by_minors(Builder& b, Node* a, int64_t row, const std::vector<int64_t>& columns) {
  Node* sum = nullptr;
  for (size_t i = 0; i < columns.size(); ++i) {
    std::vector<int64_t> rest = columns;
    std::erase(rest, columns[i]);
    Node* term = b.slice(b.slice(a, a->rank() - 2, b.integer(row), b.integer(1)), a->rank() - 1,
                         b.integer(columns[i]), b.integer(1));
    if (!rest.empty()) term = b.mul(term, expand_by_minors(b, a, row + 1, rest));
    sum = i == 0 ? term : b.apply(i % 2 == 0 ? Prim::Add : Prim::Sub, {sum, term});
  }
  return sum;
}

Operand determinant(const Call& call) {
  constexpr int64_t kLongestExpanded = 3;
  Builder& b = call.b;
  Node* a = read_squares(call, call.names[0]);
  const Factors factors = factor(call, plain_of(a));
  Node* value = b.mul(b.reduce(Prim::Mul, factors.pivots(b), {a->rank() - 2}), factors.parity(b));
  if (!a->is_tracked()) return call.result(value);
  if (a->shape.back()->hint <= kLongestExpanded) {
    // A polynomial has its derivatives where the matrix is singular, too.
    std::vector<int64_t> columns(b.fix(a->shape.back()));
    std::iota(columns.begin(), columns.end(), 0);
    return call.result(
        b.differentiate_as(value, b.reshape(expand_by_minors(b, a, 0, columns), value->shape)));
  }
  factors.leave_singular_to_eager(call);
  call.tracer.check(b.invert(factors.is_zero(b)), Status::RarePath);
  Node* logarithm = b.log_determinant(a);
  Node* growth = b.apply(Prim::Exp, {b.sub(logarithm, plain_of(logarithm))});
  return call.result(b.differentiate_as(value, b.mul(value, growth)));
}

/// The determinant's sign, and the logarithm of its size.
std::pair<Eager, Eager> sign_and_logarithm(const Call& call) {
  Node* a = read_squares(call, call.names[0]);
  const Factors factors = factor(call, plain_of(a));
  factors.leave_singular_to_eager(call);
  const Eager signs = Eager(call, factors.pivots(call.b))("sign");
  return {signs("prod", -1) * Eager(call, factors.parity(call.b)), Eager(call, call.b.log_determinant(a))};
}

Operand signed_log_determinant(const Call& call, std::string_view name) {
  const auto [sign, logarithm] = sign_and_logarithm(call);
  return named_results(name, {"sign", "logabsdet"}, {sign, logarithm});
}

Operand log_determinant(const Call& call) {
  const auto [sign, logarithm] = sign_and_logarithm(call);
  return logarithm("masked_fill", sign("lt", 0), double{NAN});
}

/// Which of two equal pivots is taken depends on rounding, so the factors themselves may differ from
/// LAPACK's.
Factors shown_factors(const Call& call) {
  Builder& b = call.b;
  require(call.flag("pivot", true), kUnknownForm);
  const Factors factors = factor(call, read_matrices(call, "A"));
  factors.leave_singular_to_eager(call);
  Node* multipliers = b.apply(Prim::Abs, {b.lower(plain_of(factors.packed), -1)});
  call.leave_to_eager_unless(
      b.lt(multipliers, b.like(multipliers, 1 - std::sqrt(epsilon_of(multipliers->element)))));
  return factors;
}

Operand lu_factor(const Call& call, std::string_view name) {
  Builder& b = call.b;
  const Factors factors = shown_factors(call);
  Node* swaps =
      b.slice(factors.swaps, factors.swaps->rank() - 1, b.integer(0), factors.square(b)->shape.back());
  return with_info(call, factors.is_zero(b), name, {"LU", "pivots"},
                   {call.column_major_result(factors.packed),
                    call.result(b.cast(b.add(swaps, b.integer(1)), Element::Int32))});
}

Operand lu(const Call& call) {
  Builder& b = call.b;
  const Factors factors = shown_factors(call);
  Node* x = factors.packed;
  const int last = x->rank() - 1;
  Node* side = factors.square(b)->shape.back();
  const Shape shape = with_sizes(batch_of(x), {rows_of(x), rows_of(x)});
  Node* permutation = b.eq(b.places(shape, last - 1), down_columns(b, factors.sources, shape));
  return named_results("linalg_lu", {"P", "L", "U"},
                       {call.result(b.cast(permutation, x->element)),
                        call.result(b.with_unit_diagonal(b.lower(b.slice(x, last, b.integer(0), side)))),
                        call.result(b.upper(b.slice(x, last - 1, b.integer(0), side)))});
}

Operand lu_solve(const Call& call) {
  Builder& b = call.b;
  Node* packed = read_squares(call, "LU");
  Node* size = packed->shape.back();
  Node* swaps = b.sub(b.cast(call.read("pivots"), Element::Int64), b.integer(1));
  const int last = swaps->rank() - 1;
  require(
      call.tensor("pivots")->element == Element::Int32 && last == packed->rank() - 2 && swaps->batches == 0,
      kUnknownForm);
  for (int d = 0; d <= last; ++d) call.tracer.unify(swaps->shape[d], packed->shape[d]);
  call.tracer.check(b.both(b.le(b.integer(0), swaps), b.lt(swaps, size)), Status::BadIndex);
  // Each row is followed back through the swaps.
  Node* sources = b.repeat(size, {b.places(swaps->shape, last)}, [&](Node* turn, const Nodes& rows) -> Nodes {
    Node* own = b.sub(b.sub(size, b.integer(1)), turn);
    Node* other = b.slice(swaps, last, own, swaps->shape[last], 0);
    return {b.where(b.eq(rows[0], own), other, b.where(b.eq(rows[0], other), own, rows[0]))};
  })[0];
  const Factors factors{packed, sources, swaps};
  Node* sides = read_matrices(call, "B");
  if (call.flag("left", true))
    return call.column_major_result(factors.solve(call, sides, call.flag("adjoint")));
  return call.result(b.transpose(factors.solve(call, b.transpose(sides), !call.flag("adjoint"))));
}

Operand cholesky(const Call& call, std::string_view name) {
  Builder& b = call.b;
  const bool is_upper = call.flag("upper");
  Node* a = read_squares(call, "input");
  if (is_upper) a = b.transpose(a);
  call.leave_large_to_library(a->shape.back(), kLongestSide);
  Node* lower = b.procedure(Prim::Cholesky, {a}, {rows_of(a), rows_of(a)});
  Node* roots = plain_of(diagonal_of(b, lower));
  Node* noise = b.mul(plain_of(diagonal_of(b, a)), b.like(a, kRoundingsInZero * epsilon_of(a->element)));
  call.leave_to_eager_unless(b.lt(b.apply(Prim::Abs, {noise}), b.mul(roots, roots)));
  return with_info(call, b.invert(b.lt(b.like(a, 0), roots)), name, {"L"},
                   {call.column_major_result(is_upper ? b.transpose(lower) : lower)});
}

Operand solve_by_cholesky(const Call& call, Node* triangle, Node* sides) {
  Builder& b = call.b;
  // Eager's derivative reads the other triangle too.
  require(!triangle->is_tracked() || call.tracer.is_whole, "its derivative is not decomposed");
  Node* lower = call.flag("upper") ? b.transpose(triangle) : triangle;
  return call.column_major_result(
      substitute(call, b.transpose(lower), substitute(call, lower, sides, false), true));
}

Operand cholesky_inverse(const Call& call) {
  Node* triangle = read_squares(call, "input");
  call.tracer.check(call.b.ne(diagonal_of(call.b, triangle), call.b.like(triangle, 0)), Status::BadValue);
  return solve_by_cholesky(call, triangle, identity_like(call.b, triangle));
}

Operand solve_triangular(const Call& call) {
  Builder& b = call.b;
  require(call.has("upper"), kUnknownForm);
  Node* triangle = read_squares(call, "input");
  if (call.flag("unitriangular")) triangle = b.with_unit_diagonal(triangle);
  Node* sides = read_matrices(call, "B");
  return call.column_major_result(
      call.flag("left", true)
          ? substitute(call, triangle, sides, call.flag("upper"))
          : b.transpose(substitute(call, b.transpose(triangle), b.transpose(sides), !call.flag("upper"))));
}

/// A rule that is told its own name.
Rule named(std::string_view name, std::string_view parameters,
           Operand (*apply)(const Call&, std::string_view)) {
  return {name, parameters, [=](const Call& call) { return apply(call, name); }};
}

}  // namespace

Rules factorization_rules() {
  using C = const Call&;
  return {
      named("linalg_solve", "A B * left", solve),
      named("linalg_solve_ex", "A B * left check_errors", solve),
      named("linalg_inv", "A", invert),
      named("linalg_inv_ex", "A * check_errors", invert),
      {"linalg_det", "A", determinant},
      named("linalg_slogdet", "A", signed_log_determinant),
      named("slogdet", "input", signed_log_determinant),
      {"logdet", "input", log_determinant},
      named("linalg_lu_factor", "A * pivot", lu_factor),
      named("linalg_lu_factor_ex", "A * pivot check_errors", lu_factor),
      {"linalg_lu", "A * pivot", lu},
      {"linalg_lu_solve", "LU pivots B * left adjoint", lu_solve},
      named("linalg_cholesky", "input * upper", cholesky),
      named("linalg_cholesky_ex", "input * upper check_errors", cholesky),
      {"cholesky_solve", "input input2 upper?",
       [](C c) { return solve_by_cholesky(c, read_squares(c, "input2"), read_matrices(c, "input")); }},
      {"cholesky_inverse", "input upper?", cholesky_inverse},
      {"linalg_solve_triangular", "input B * upper left unitriangular", solve_triangular},
  };
}

}  // namespace rushlight::lowering
