#include "autodiff/procedures.h"

namespace rushlight::autodiff {
namespace {

constexpr const char* kNoRule = "its derivative is not decomposed";

/// Each element of a row takes its neighbour's value, and the one that has none takes 0.
Node* shifted(Builder& b, Node* x, int64_t by) {
  const int axis = x->rank() - 1;
  Node* from = b.sub(b.places(x->shape, axis), b.integer(by));
  Node* clamped = b.max(b.min(from, b.sub(x->shape[axis], b.integer(1))), b.integer(0));
  return b.where(b.eq(from, clamped), b.take_along(x, clamped, axis), b.like(x, 0));
}

Node* recur(Builder& b, Node* factors, Node* terms) {
  return b.procedure(Prim::Recur, {factors, terms}, {terms->shape.back()});
}

/// `x` times the inverse of a triangle.
Node* divide(Builder& b, Node* x, Node* triangle, bool is_upper) {
  return b.transpose(b.substitute(b.transpose(triangle), b.transpose(x), !is_upper));
}

Node* half_lower(Builder& b, Node* x) {
  return b.where(b.eq(b.diagonals(x->shape), b.integer(0)), b.mul(x, b.like(x, 0.5)), b.lower(x));
}

/// The parts of an Lu's result, for a square matrix.
struct Factors {
  Factors(Builder& b, Node* matrix, Node* result) : rows(matrix->rank() - 2) {
    Node* size = matrix->shape.back();
    primitives::require(b.decide(b.eq(size, matrix->shape[rows])), kNoRule);
    Node* packed = b.slice(result, rows + 1, b.integer(0), size);
    lower = b.with_unit_diagonal(b.lower(packed));
    upper = b.upper(packed);
    sources = b.cast(b.slice(plain_of(result), rows + 1, size, size, 0), primitives::Element::Int64);
  }

  int rows;
  Node* lower;
  Node* upper;
  /// For each element, the row of the matrix that its row came from.
  Node* sources;
};

}  // namespace

Node* push_procedure(Builder& b, Prim prim, const Nodes& operands, Node* result, const Nodes& tangents) {
  switch (prim) {
    case Prim::Recur:
      return recur(b, operands[0], b.add(tangents[1], b.mul(tangents[0], shifted(b, result, 1))));
    case Prim::Fourier:
      return b.procedure(prim, tangents, {result->shape.end() - 2, result->shape.end()});
    case Prim::Substitute: {
      const Node* source = tangents[0]->prim == Prim::View ? tangents[0]->operands[0] : tangents[0];
      Node* change =
          source->equals(0) ? tangents[1] : b.sub(tangents[1], b.matmul(b.lower(tangents[0]), result));
      return b.substitute(operands[0], change, false);
    }
    case Prim::Lu: {
      const Factors f(b, operands[0], result);
      Node* inner = divide(b, b.substitute(f.lower, b.take_along(tangents[0], f.sources, f.rows), false),
                           f.upper, true);
      Node* change = b.add(b.matmul(f.lower, b.lower(inner, -1)), b.matmul(b.upper(inner), f.upper));
      return b.pad(change, f.rows + 1, b.integer(0), b.integer(2), b.like(change, 0));
    }
    case Prim::Cholesky: {
      Node* inner = divide(b, b.substitute(result, tangents[0], false), b.transpose(result), true);
      return b.matmul(result, half_lower(b, inner));
    }
    default:
      throw primitives::Unsupported(kNoRule);
  }
}

Node* pull_procedure(Builder& b, Prim prim, const Nodes& operands, Node* result, size_t i, Node* cotangent) {
  const int last = result->rank() - 1;
  switch (prim) {
    case Prim::Recur: {
      Node* total =
          b.flip(recur(b, b.flip(shifted(b, operands[0], -1), last), b.flip(cotangent, last)), last);
      return i == 1 ? total : b.mul(total, shifted(b, result, 1));
    }
    case Prim::Fourier: {
      // The adjoint is the same transform, with the real and the imaginary parts exchanged on both sides.
      Node* length = operands[0]->shape[last - 1];
      const auto part = [&](Node* of, size_t number) {
        return b.slice(of, last - 1, number == 0 ? b.integer(0) : length, length);
      };
      const Shape own(result->shape.end() - 2, result->shape.end());
      return part(b.procedure(prim, {part(cotangent, 1), part(cotangent, 0)}, own), 1 - i);
    }
    case Prim::Substitute: {
      Node* back = b.substitute(b.transpose(operands[0]), cotangent, true);
      return i == 1 ? back : b.lower(b.apply(Prim::Neg, {b.matmul(back, b.transpose(result))}));
    }
    case Prim::Lu: {
      const Factors f(b, operands[0], result);
      Node* packed = b.slice(cotangent, last, b.integer(0), operands[0]->shape.back());
      Node* inner = b.add(b.lower(b.matmul(b.transpose(f.lower), b.lower(packed, -1)), -1),
                          b.upper(b.matmul(b.upper(packed), b.transpose(f.upper))));
      Node* back = divide(b, b.substitute(b.transpose(f.lower), inner, true), b.transpose(f.upper), false);
      return b.scatter(Prim::Add, b.zeros_like(back), back, b.indices_along(f.sources, f.rows));
    }
    case Prim::Cholesky: {
      // As in eager, this is the gradient among symmetric matrices.
      Node* inner = half_lower(b, b.matmul(b.transpose(result), b.lower(cotangent)));
      inner = b.mul(b.add(inner, b.transpose(inner)), b.like(inner, 0.5));
      return divide(b, b.substitute(b.transpose(result), inner, true), result, false);
    }
    default:
      throw primitives::Unsupported(kNoRule);
  }
}

}  // namespace rushlight::autodiff
