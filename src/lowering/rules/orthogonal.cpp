// QR, singular values and the eigenvalues of symmetric matrices, and what is built on them. All is worked out
// in float64.

#include <cmath>

#include "lowering/rules/eager.h"
#include "lowering/rules/matrices.h"

namespace rushlight::lowering {
namespace {

/// LAPACK is faster than Jacobi's method for a longer side.
constexpr int64_t kLongestSide = 4;

/// The sign of each vector is an accident of LAPACK's method, which no other method would repeat.
Operand signed_vectors() {
  return {
      .kind = Kind::Tensor,
      .opaque = "it uses singular vectors or eigenvectors, whose signs only LAPACK can give as eager does"};
}

/// The JIT leaves these to LAPACK.
void require_whole(const Call& call) { require(call.tracer.is_whole, "it is left to the library"); }

Node* read_doubles(const Call& call, std::string_view name) {
  Builder& b = call.b;
  Node* a = read_matrices(call, name);
  require(!a->is_tracked(), "its derivative is not decomposed");
  require(a->shape.back()->invariant && rows_of(a)->invariant,
          "the size of its matrices varies in the region");
  call.leave_large_to_library(b.max(rows_of(a), a->shape.back()), kLongestSide);
  call.tracer.check(b.lt(b.apply(Prim::Abs, {a}), b.like(a, INFINITY)), Status::BadValue);
  return b.cast(a, Element::Float64);
}

Node* narrowed(const Call& call, Node* x) { return call.b.cast(x, tensor_of(call.arguments[0])->element); }

Node* dot_columns(Builder& b, Node* x, Node* y) { return b.reduce(Prim::Add, b.mul(x, y), {x->rank() - 2}); }

/// The largest size in each matrix, or 1. In that unit no square overflows or vanishes.
Node* units_of(Builder& b, Node* a) {
  Node* largest = b.reduce(Prim::Max, b.apply(Prim::Abs, {a}), {a->rank() - 2, a->rank() - 1});
  return b.where(b.eq(largest, b.like(a, 0)), b.like(a, 1), largest);
}
Node* over(Builder& b, Node* of_batch, const Node* x) {
  return b.spread(of_batch, x->shape, row_major_order(of_batch->rank()));
}

struct Spectrum {
  Node* values;
  /// In columns.
  Node* vectors;
};

Spectrum in_order(Builder& b, const Spectrum& spectrum, bool descending) {
  const auto [values, vectors] = spectrum;
  Node* order = b.procedure(Prim::Sort, {values}, {values->shape.back()},
                            payload::Sort{.descending = descending, .stable = true});
  return {b.take_along(values, order, values->rank() - 1),
          b.take_along(vectors, down_columns(b, order, vectors->shape), values->rank())};
}

Node* rotation_of(Builder& b, Node* a) {
  return b.procedure(Prim::Rotate, {a}, {a->shape.back(), a->shape.back()});
}

/// The singular values and the right vectors, of matrices that are not wide.
Spectrum singular_spectrum(Builder& b, Node* a) {
  Node* units = units_of(b, a);
  a = b.div(a, over(b, units, a));
  Node* vectors = rotation_of(b, a);
  Node* images = b.matmul(a, vectors);
  Node* values = b.apply(Prim::Sqrt, {dot_columns(b, images, images)});
  return in_order(b, {b.mul(values, over(b, units, values)), vectors}, true);
}

Node* symmetric(Builder& b, Node* a, bool from_upper) {
  Node* is_upper = b.le(b.integer(0), b.diagonals(a->shape));
  return from_upper ? b.where(is_upper, a, b.transpose(a)) : b.where(is_upper, b.transpose(a), a);
}

/// Shifted until it is positive definite, a matrix has its eigenvectors for singular vectors.
Spectrum eigen_spectrum(const Call& call) {
  Builder& b = call.b;
  const std::string& triangle = call["UPLO"].text;
  require(!call.has("UPLO") || triangle == "L" || triangle == "U", kUnknownForm);
  read_squares(call, "input");
  Node* a = symmetric(b, read_doubles(call, "input"), triangle == "U");
  Node* scaled = b.div(a, over(b, units_of(b, a), a));
  Node* squares = b.reduce(Prim::Add, b.mul(scaled, scaled), {a->rank() - 2, a->rank() - 1});
  Node* shift = over(b, b.mul(b.apply(Prim::Sqrt, {squares}), b.like(a, 2)), a);
  Node* vectors = rotation_of(b, b.add(scaled, b.mul(identity_like(b, a), shift)));
  return in_order(b, {dot_columns(b, vectors, b.matmul(a, vectors)), vectors}, false);
}

Operand eigen(const Call& call) {
  require_whole(call);
  return named_results("linalg_eigh", {"eigenvalues", "eigenvectors"},
                       {call.result(narrowed(call, eigen_spectrum(call).values)), signed_vectors()});
}

bool is_wide(Builder& b, const Node* a) { return b.decide(b.lt(rows_of(a), a->shape.back())); }
Node* upright(Builder& b, Node* a) { return is_wide(b, a) ? b.transpose(a) : a; }

Operand singular_values(const Call& call, std::string_view name) {
  Builder& b = call.b;
  return call.result(narrowed(call, singular_spectrum(b, upright(b, read_doubles(call, name))).values));
}

Operand singular(const Call& call) {
  require_whole(call);
  return named_results("linalg_svd", {"U", "S", "Vh"},
                       {signed_vectors(), singular_values(call, "A"), signed_vectors()});
}

Operand old_singular(const Call& call) {
  require_whole(call);
  return named_results("svd", {"U", "S", "V"},
                       {signed_vectors(), singular_values(call, "input"), signed_vectors()});
}

/// Which singular values count. Those that do not are rounding errors, and LAPACK's are others than ours.
Node* significant(const Call& call, Node* a, Node* values, const Operand& absolute, const Operand& relative) {
  Builder& b = call.b;
  const auto number = [&](const Operand& given) {
    return convert_number(call.tracer, given, Element::Float64);
  };
  Node* floor = absolute.kind != Kind::None ? number(absolute) : b.real(0);
  Node* rounding = b.mul(b.cast(b.max(rows_of(a), a->shape.back()), Element::Float64),
                         b.real(epsilon_of(tensor_of(call.arguments[0])->element)));
  Node* share =
      relative.kind != Kind::None ? number(relative) : b.where(b.lt(b.real(0), floor), b.real(0), rounding);
  Node* largest = b.slice(values, values->rank() - 1, b.integer(0), values->shape.back(), 0);
  Node* margin = b.sub(values, b.max(floor, b.mul(share, largest)));
  call.leave_to_eager_unless(b.lt(b.mul(rounding, largest), b.apply(Prim::Abs, {margin})));
  return b.lt(b.real(0), margin);
}

Node* pseudoinverse(const Call& call, Node* given, const Operand& absolute, const Operand& relative) {
  Builder& b = call.b;
  Node* a = upright(b, given);
  const auto [values, vectors] = singular_spectrum(b, a);
  Node* weights =
      b.where(significant(call, a, values, absolute, relative), b.div(b.real(1), values), b.real(0));
  Node* scaled = b.mul(vectors, down_columns(b, weights, vectors->shape));
  Node* inverse = b.matmul(scaled, b.transpose(b.matmul(a, scaled)));
  return a == given ? inverse : b.transpose(inverse);
}

/// The input, made symmetric if the parameter `hermitian` says so.
Node* read_whole(const Call& call) {
  if (!call.flag("hermitian")) return read_doubles(call, "input");
  read_squares(call, "input");
  return symmetric(call.b, read_doubles(call, "input"), false);
}

Operand general_pseudoinverse(const Call& call) {
  require(!call.has("rcond") || (!call.has("atol") && !call.has("rtol")), kUnknownForm);
  return call.result(narrowed(
      call, pseudoinverse(call, read_whole(call), call["atol"], call[call.has("rcond") ? "rcond" : "rtol"])));
}

Operand rank(const Call& call) {
  Builder& b = call.b;
  require(!call.has("tol") || (!call.has("atol") && !call.has("rtol")), kUnknownForm);
  Node* a = upright(b, read_whole(call));
  Node* counts = significant(call, a, singular_spectrum(b, a).values, call[call.has("tol") ? "tol" : "atol"],
                             call.has("tol") ? Operand::of(b.real(0)) : call["rtol"]);
  return call.result(b.reduce(Prim::Add, b.cast(counts, Element::Int64), {counts->rank() - 1}));
}

/// Only the solution is decomposed.
Operand least_squares(const Call& call) {
  require_whole(call);
  require(!call.has("driver"), kUnknownForm);
  Node* a = read_doubles(call, "input");
  require(call.tensor("b")->element == call.tensor("input")->element, "its dtypes differ");
  const bool is_vector = call.tensor("b")->rank() == a->rank() - 1;
  require(is_vector || call.tensor("b")->rank() == a->rank(), kUnknownForm);
  Eager sides = Eager(call, "b")("double");
  if (is_vector) sides = sides("unsqueeze", -1);
  const Eager solution = Eager(call, pseudoinverse(call, a, {}, call["rcond"]))("matmul", sides);
  return named_results("linalg_lstsq", {"solution", "residuals", "rank", "singular_values"},
                       {is_vector ? call.result(narrowed(call, solution("select", -1, 0).read()))
                                  : call.column_major_result(narrowed(call, solution.read())),
                        unusable_result(), unusable_result(), unusable_result()});
}

Operand qr(const Call& call) {
  Builder& b = call.b;
  require_whole(call);
  const std::string mode = call.has("mode") ? call["mode"].text : "reduced";
  require(mode == "reduced" || mode == "complete" || mode == "r", kUnknownForm);
  Node* a = b.cast(read_matrices(call, "A"), Element::Float64);
  Node* side = lesser(b, rows_of(a), a->shape.back());
  Node* q = b.procedure(Prim::Reflect, {plain_of(a)}, {rows_of(a), mode == "complete" ? rows_of(a) : side});
  if (a->is_tracked()) {
    // R^T is the Cholesky factor of a^T a, but for the signs of its columns.
    require(q->shape.back() == side, "its derivative is not decomposed");
    Node* first = b.slice(a, a->rank() - 1, b.integer(0), side);
    Node* lower = b.procedure(Prim::Cholesky, {b.matmul(b.transpose(first), first)}, {side, side});
    Node* signs = b.apply(Prim::CopySign, {b.real(1), dot_columns(b, q, plain_of(first))});
    q = b.differentiate_as(q, b.mul(b.transpose(b.substitute(lower, b.transpose(first), false)),
                                    down_columns(b, signs, q->shape)));
  }
  return named_results("linalg_qr", {"Q", "R"},
                       {mode == "r" ? unusable_result() : call.column_major_result(narrowed(call, q)),
                        call.column_major_result(narrowed(call, b.upper(b.matmul(b.transpose(q), a))))});
}

}  // namespace

Rules orthogonal_rules() {
  using C = const Call&;
  return {
      {"linalg_eigh", "input UPLO?", eigen},
      {"linalg_eigvalsh", "input UPLO?", [](C c) { return c.result(narrowed(c, eigen_spectrum(c).values)); }},
      {"linalg_svd", "A full_matrices?", singular},
      {"svd", "input some? compute_uv?", old_singular},
      {"linalg_svdvals", "A", [](C c) { return singular_values(c, "A"); }},
      {"linalg_pinv", "input rcond? hermitian? * atol rtol", general_pseudoinverse},
      {"pinverse", "input rcond?",
       [](C c) -> Operand { return Eager(c, "input")("linalg_pinv", given_or(c, "rcond", 1e-15)); }},
      {"linalg_matrix_rank", "input tol? hermitian? * atol rtol", rank},
      {"linalg_lstsq", "input b rcond? * driver", least_squares},
      {"linalg_qr", "A mode?", qr},
  };
}

}  // namespace rushlight::lowering
