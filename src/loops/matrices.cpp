// Triangular solves and factorizations, for matrices that stay in the cache. Each works on a copy that is
// laid out so that its inner loops go along memory.

#include <limits>

#include "loops/procedure_item.h"

namespace rushlight::loops::notation {
namespace {

using I = const Polynomial&;

/// Jacobi's method converges quadratically, so only a matrix that is not finite takes so many.
constexpr int kMostSweeps = 60;

void store_all(const Item& item, I rows, const std::function<Value(I, I)>& element) {
  item.each(0, rows,
            [&](I i) { item.each(0, item.results(), [&](I j) { item.store({i, j}, element(i, j)); }); });
}

Value identity(const Item& item, I i, I j) { return item.real(item.integer(i) == item.integer(j)); }

/// The first row from `k` down whose element in column `k` is the largest.
Value find_pivot(const Item& item, const Array& a, I k) {
  const Variable row(item.integer(k));
  const Variable largest(abs(a(k, k)));
  item.each(k + 1, item.rows(), [&](I i) {
    const Value size = abs(a(i, k));
    const Value wins = size > largest;
    row.set(where(wins, item.integer(i), row));
    largest.set(where(wins, size, largest));
  });
  return row;
}

/// Turns columns `p` and `q`, which are rows of `a`, until they are orthogonal. Sets `moved` if they were
/// not.
void rotate_pair(const Item& item, const Array& a, I p, I q, const Variable& moved) {
  const auto dot = [&](I first, I second) {
    return item.sum_along(0, item.rows(), [&](I i) { return a(first, i) * a(second, i); });
  };
  const Value pp = dot(p, p);
  const Value qq = dot(q, q);
  const Value pq = dot(p, q);
  const double epsilon = item.node.element == Element::Float32 ? std::numeric_limits<float>::epsilon()
                                                               : std::numeric_limits<double>::epsilon();
  // A column that is only the rounding of the other has no direction to converge to.
  const Value matters = min(pp, qq) > max(pp, qq) * (epsilon * epsilon / 16);
  when(matters & (abs(pq) > sqrt(pp) * sqrt(qq) * (2 * epsilon)), [&] {
    const Value cotangent = (qq - pp) / (2 * pq);
    const Value tangent = copysign(1, cotangent) / (abs(cotangent) + sqrt(1 + cotangent * cotangent));
    const Value cosine = 1 / sqrt(1 + tangent * tangent);
    const Value sine = cosine * tangent;
    item.along(0, a.width, [&](I i) {
      const Value x = a(p, i);
      const Value y = a(q, i);
      a.set(p, i, cosine * x - sine * y);
      a.set(q, i, sine * x + cosine * y);
    });
    moved.set(1);
  });
}

}  // namespace

void substitute(const Item& item) {
  const Array x = item.scratch(0, item.results());
  item.each(0, item.rows(), [&](I i) {
    item.along(0, item.results(), [&](I column) {
      const Variable rest(item.operand(1, {i, column}), item.writer.lanes());
      item.each(0, i, [&](I j) { rest.set(fused(-item.operand(0, {i, j}), x(j, column), rest)); });
      const Value solved = rest / item.operand(0, {i, i});
      x.set(i, column, solved);
      item.store({i, column}, solved);
    });
  });
}

void lu(const Item& item) {
  const Polynomial& n = item.columns();
  const Array a = item.scratch(0, n + 2);
  item.each(0, item.rows(), [&](I i) {
    item.along(0, n, [&](I j) { a.set(i, j, item.operand(0, {i, j})); });
    a.set(i, n, item.integer(i));
    a.set(i, n + 1, item.integer(i));
  });
  item.each(0, item.writer.minimum(item.rows(), n), [&](I k) {
    const Value chosen = find_pivot(item, a, k);
    a.set(k, n + 1, chosen);
    item.along(0, n + 1, [&, other = chosen.index()](I j) {
      const Value kept = a(k, j);
      a.set(k, j, a(other, j));
      a.set(other, j, kept);
    });
    // Below a zero pivot all is zero already.
    const Value pivot = where(a(k, k) == 0, 1, a(k, k));
    item.each(k + 1, item.rows(), [&](I i) {
      const Value factor = a(i, k) / pivot;
      a.set(i, k, factor);
      item.along(k + 1, n, [&](I j) { a.set(i, j, a(i, j) - factor * a(k, j)); });
    });
  });
  store_all(item, item.rows(), [&](I i, I j) { return a(i, j); });
}

void cholesky(const Item& item) {
  const Polynomial& n = item.columns();
  const Array factor = item.scratch(0, n);
  item.each(0, n, [&](I j) {
    const auto rest_of = [&](I i) {
      return item.operand(0, {i, j}) - item.sum_along(0, j, [&](I k) { return factor(i, k) * factor(j, k); });
    };
    const Value root = sqrt(rest_of(j));
    item.store({j, j}, root);
    item.each(j + 1, n, [&](I i) {
      const Value element = rest_of(i) / root;
      factor.set(i, j, element);
      item.store({i, j}, element);
      item.store({j, i}, 0);
    });
  });
}

/// By Householder's reflections. Each is I - scale * v v^T, where v is 1 on the diagonal, and is kept below
/// it.
void reflect(const Item& item) {
  const Polynomial& m = item.rows();
  const Array a = item.scratch(0, m);
  const Array q = item.scratch(1, m);
  const Array scales = item.scratch(2);
  const Polynomial count = item.writer.minimum(m, item.columns());
  const auto reflect_column = [&](I k, const Array& of, I j) {
    const Value share = scales(k) * item.sum_along(k, m, [&](I i) { return a(k, i) * of(j, i); });
    item.along(k, m, [&](I i) { of.set(j, i, of(j, i) - share * a(k, i)); });
  };
  item.each(0, count, [&](I j) { item.each(0, m, [&](I i) { a.set(j, i, item.operand(0, {i, j})); }); });
  item.each(0, count, [&](I k) {
    const Value top = a(k, k);
    const Value below = item.sum_along(k + 1, m, [&](I i) { return a(k, i) * a(k, i); });
    const Value length = copysign(sqrt(top * top + below), top);
    scales.set(k, where(below == 0, 0, (length + top) / length));
    const Value shrink = where(below == 0, 0, 1 / (top + length));
    item.along(k + 1, m, [&](I i) { a.set(k, i, a(k, i) * shrink); });
    a.set(k, k, 1);
    item.each(k + 1, count, [&](I j) { reflect_column(k, a, j); });
  });
  item.each(0, item.results(), [&](I j) {
    item.each(0, m, [&](I i) { q.set(j, i, identity(item, i, j)); });
    const Polynomial reaching = item.writer.minimum(j + 1, count);
    item.each(0, reaching, [&](I turn) { reflect_column(reaching - 1 - turn, q, j); });
  });
  store_all(item, m, [&](I i, I j) { return q(j, i); });
}

/// By the one-sided form of Jacobi's method.
void rotate(const Item& item) {
  const Polynomial& m = item.rows();
  const Polynomial& n = item.columns();
  const Array a = item.scratch(0, m + n);
  item.each(0, n, [&](I j) {
    item.each(0, m, [&](I i) { a.set(j, i, item.operand(0, {i, j})); });
    item.each(0, n, [&](I i) { a.set(j, m + i, identity(item, i, j)); });
  });
  const Variable sweeps(item.integer(0));
  repeat(item.writer, [&](const GoOnIf& go_on_if) {
    const Variable moved(item.integer(0));
    item.each(0, n, [&](I p) { item.each(p + 1, n, [&](I q) { rotate_pair(item, a, p, q, moved); }); });
    sweeps.add(1);
    go_on_if((moved > 0) & (sweeps < kMostSweeps));
  });
  store_all(item, n, [&](I i, I j) { return a(j, m + i); });
}

}  // namespace rushlight::loops::notation
