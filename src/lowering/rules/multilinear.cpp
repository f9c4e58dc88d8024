// Products that eager spells in simpler ones, and functions of a matrix that are made of products.

#include <cmath>

#include "lowering/rules/eager.h"
#include "lowering/rules/matrices.h"
#include "lowering/rules/products.h"
#include "lowering/rules/working_type.h"

namespace rushlight::lowering {
namespace {

/// Sums over these dimensions of each.
Operand contract_over(const Call& call, const std::vector<int>& left_axes,
                      const std::vector<int>& right_axes) {
  Node* left = call.read("input");
  Node* right = call.read("other");
  require(left_axes.size() == right_axes.size() && left->element == right->element &&
              left->element != Element::Bool,
          kUnknownForm);
  std::vector<std::string> labels(2);
  for (int d = 0; d < left->rank(); ++d) labels[0] += static_cast<char>('a' + d);
  for (int d = 0; d < right->rank(); ++d) labels[1] += static_cast<char>('A' + d);
  std::string result = labels[0] + labels[1];
  for (size_t i = 0; i < left_axes.size(); ++i) {
    std::erase(result, labels[1][right_axes[i]]);
    std::erase(result, labels[1][right_axes[i]] = labels[0][left_axes[i]]);
  }
  return call.result(contract_by_labels(call.tracer, {left, right}, labels, result));
}

Operand inner(const Call& call) {
  const int left = call.tensor("input")->rank();
  const int right = call.tensor("other")->rank();
  if (left == 0 || right == 0) return Eager(call, "input") * call["other"];
  return contract_over(call, {left - 1}, {right - 1});
}

Operand kronecker(const Call& call) {
  Builder& b = call.b;
  const Element element = result_type(call.tracer, std::span(call.arguments).first(2));
  require(element != Element::Bool, "it is not decomposed for this dtype");
  const Nodes factors = {b.cast(call.read("input"), element), b.cast(call.read("other"), element)};
  const int rank = std::max(factors[0]->rank(), factors[1]->rank());
  Shape apart(2 * static_cast<size_t>(rank), b.integer(1));
  std::vector<int> axes[2];
  for (const int i : {0, 1}) {
    // Eager views a product whose layout follows theirs.
    require(is_contiguous(b, *call.arguments[i].tensor), "its input is not contiguous");
    for (int d = 0; d < factors[i]->rank(); ++d)
      apart[axes[i].emplace_back(2 * (rank - factors[i]->rank() + d) + i)] = factors[i]->shape[d];
  }
  Shape shape;
  for (size_t d = 0; d < apart.size(); d += 2) shape.push_back(b.mul(apart[d], apart[d + 1]));
  return call.result(
      b.reshape(b.mul(b.spread(factors[0], apart, axes[0]), b.spread(factors[1], apart, axes[1])), shape));
}

Operand bilinear(const Call& call) {
  const Eager first(call, "input1");
  const Eager second(call, "input2");
  require(first.rank() == second.rank() && first.rank() > 0 && call.tensor("weight")->rank() == 3,
          kUnknownForm);
  for (int d = 0; d + 1 < first.rank(); ++d) call.tracer.unify(first.size(d), second.size(d));
  call.tracer.unify(second.size(-1), call.tensor("weight")->shape[2]);
  const Eager halfway = first("tensordot", call["weight"], std::vector{-1}, std::vector{1});
  Node* sums = (halfway * second("unsqueeze", -2))("sum", -1).read();
  return call.result(call.has("bias") ? plus(call, sums, "bias") : sums);
}

/// In the order that takes the fewest multiplications at the sizes in hand. Any order is right.
Operand chain(const Call& call) {
  const std::vector<Operand>& factors = call["tensors"].items;
  const size_t count = factors.size();
  require(call["tensors"].is_sequence() && count >= 2, kUnknownForm);
  std::vector<double> sizes;
  for (const Operand& factor : factors) {
    const Shape& shape = tensor_of(factor)->shape;
    const bool is_end = sizes.empty() || sizes.size() == count;
    require(shape.size() == 2 || (shape.size() == 1 && is_end), kUnknownForm);
    const auto size = [&](size_t d) { return static_cast<double>(bound_of(shape[d])->hint); };
    if (sizes.empty()) sizes.push_back(shape.size() == 2 ? size(0) : 1);
    sizes.push_back(shape.size() == 1 && sizes.size() == count ? 1 : size(shape.size() - 1));
  }
  // For the factors [first, end): the least cost, and where they are split for it.
  std::map<std::pair<size_t, size_t>, std::pair<double, size_t>> best;
  for (size_t length = 2; length <= count; ++length) {
    for (size_t first = 0, end = length; end <= count; ++first, ++end) {
      auto& own = best[{first, end}] = {INFINITY, 0};
      for (size_t cut = first + 1; cut < end; ++cut) {
        const double cost =
            best[{first, cut}].first + best[{cut, end}].first + sizes[first] * sizes[cut] * sizes[end];
        own = std::min(own, {cost, cut});
      }
    }
  }
  const std::function<Eager(size_t, size_t)> product = [&](size_t first, size_t end) {
    if (end == first + 1) return Eager(call.tracer, factors[first]);
    const size_t cut = best[{first, end}].second;
    const Eager left = product(first, cut);
    return left("matmul", product(cut, end));
  };
  return product(0, count);
}

Operand matrix_power(const Call& call) {
  Builder& b = call.b;
  Eager square(call, "input");
  call.tracer.unify(square.size(-2), square.size(-1));
  const int64_t exponent = b.fix(call.integer("n"));
  if (exponent == 0) return call.result(identity_like(b, plain_of(square.read())));
  if (exponent == 1) return call.result(square.read());
  if (exponent < 0) square = square("linalg_inv");
  std::optional<Eager> product;
  for (int64_t rest = exponent; rest != 0; rest /= 2) {
    if (rest != exponent) square = square("matmul", square);
    if (rest % 2 != 0) product = product ? (*product)("matmul", square) : square;
  }
  return *product;
}

/// The first 13 terms of the exponential's series, by Horner's rule in the cube.
Node* exponential_series(Builder& b, Node* a) {
  const Nodes powers = {identity_like(b, a), a, b.matmul(a, a)};
  Node* cube = b.matmul(powers[2], a);
  Node* sum = b.mul(cube, b.real(1 / std::tgamma(13)));
  for (int degree = 11; degree >= 0; --degree) {
    sum = b.add(sum, b.mul(powers[degree % 3], b.real(1 / std::tgamma(degree + 1))));
    if (degree % 3 == 0 && degree > 0) sum = b.matmul(sum, cube);
  }
  return sum;
}

/// By scaling and squaring, in float64.
Operand matrix_exponential(const Call& call) {
  constexpr double kLargestInSeries = 0.25;
  // Neither derivatives nor batches go through a loop, so they get so many squarings written out.
  constexpr int kWrittenSquarings = 10;
  constexpr double kMostSquarings = 1100;
  Builder& b = call.b;
  Node* given = read_squares(call, "input");
  call.leave_large_to_library(given->shape.back(), 8);
  Node* a = b.cast(given, Element::Float64);
  const int last = a->rank() - 1;
  Node* norms =
      b.reduce(Prim::Max, b.reduce(Prim::Add, b.apply(Prim::Abs, {plain_of(a)}), {last}), {last - 1});
  Node* counts =
      b.max(b.apply(Prim::Ceil, {b.apply(Prim::Log2, {b.div(norms, b.real(kLargestInSeries))})}), b.real(0));
  call.leave_to_eager_unless(b.lt(counts, b.real(kMostSquarings)));
  counts = b.where(b.lt(counts, b.real(kMostSquarings)), counts, b.real(0));
  const auto over_matrices = [&](Node* x) { return b.spread(x, a->shape, row_major_order(last - 1)); };
  Nodes result = {exponential_series(b, b.mul(a, over_matrices(b.apply(Prim::Pow, {b.real(0.5), counts}))))};
  const auto square = [&](Node* turn, const Nodes& x) -> Nodes {
    return {b.where(b.lt(b.cast(turn, Element::Float64), over_matrices(counts)), b.matmul(x[0], x[0]), x[0])};
  };
  if (a->is_tracked() || a->batches != 0) {
    call.tracer.check(b.le(counts, b.real(kWrittenSquarings)), Status::RarePath);
    for (int turn = 0; turn < kWrittenSquarings; ++turn) result = square(b.integer(turn), result);
  } else {
    result = b.repeat(b.cast(b.reduce_all(Prim::Max, counts), Element::Int64), result, square);
  }
  return call.result(b.cast(result[0], given->element));
}

Operand vector_dot(const Call& call) {
  require(is_float(call.tensor("x")->element) && call.tensor("y")->element == call.tensor("x")->element,
          kUnknownForm);
  return (Eager(call, "x") * call["y"])("sum", given_or(call, "dim", -1));
}

/// Eager does this element by element, so the result is laid out like the input.
Operand add_outer_product(const Call& call) {
  const Eager product = Eager(call, "vec1")("outer", call["vec2"]);
  Node* sum = scaled_sum(call, product.read());
  const TensorRef operands[] = {call.tensor("input"), unsqueeze(call.tracer, call.tensor("vec1"), 1),
                                call.tensor("vec2")};
  return call.strided_result(sum, pointwise_strides(call.b, sum->shape, operands, false));
}

/// `input` plus the product of two other arguments, each scaled.
Rule added_product(std::string_view name, std::string_view parameters,
                   Eager (*multiply)(const Eager&, const Eager&)) {
  return in_working_type(
      {name, parameters, [=](const Call& call) {
         return call.result(scaled_sum(call, multiply({call, call.names[1]}, {call, call.names[2]}).read()));
       }});
}

}  // namespace

Rules multilinear_rules() {
  using C = const Call&;
  return {
      {"tensordot", "input other dims_self dims_other",
       [](C c) {
         return contract_over(c, c.axes("dims_self", c.tensor("input")->rank()),
                              c.axes("dims_other", c.tensor("other")->rank()));
       }},
      {"inner", "input other", inner},
      {"kron", "input other", kronecker},
      in_working_type({"bilinear", "input1 input2 weight bias?", bilinear}),
      {"vdot", "input other", [](C c) -> Operand { return Eager(c, "input")("dot", c["other"]); }},
      {"linalg_vecdot", "x y * dim", vector_dot},
      {"linalg_multi_dot", "tensors", chain},
      {"linalg_matrix_power", "input n", matrix_power},
      {"linalg_matrix_exp", "input", matrix_exponential},
      added_product("addmv", "input mat vec * beta alpha",
                    [](const Eager& x, const Eager& y) { return x("mv", y); }),
      {"addr", "input vec1 vec2 * beta alpha", add_outer_product},
      added_product("addbmm", "input batch1 batch2 * beta alpha",
                    [](const Eager& x, const Eager& y) { return x("bmm", y)("sum", 0); }),
  };
}

}  // namespace rushlight::lowering
