// Distances and angles between vectors.

#include "lowering/rules/eager.h"
#include "lowering/rules/folding.h"

namespace rushlight::lowering {
namespace {

/// With more rows than this, eager finds Euclidean distances by a matrix product.
constexpr int64_t kMostRowsByDifferences = 25;
/// That loses digits, and saves nothing for vectors as short as this.
constexpr int64_t kShortVector = 8;

Operand all_distances(const Call& call) {
  Builder& b = call.b;
  const Eager x(call, "x1");
  const Eager y(call, "x2");
  require(x.rank() >= 2 && y.rank() >= 2 && x.tensor->element >= Element::Float32 &&
              x.tensor->element == y.tensor->element,
          kUnknownForm);
  Node* length = call.tracer.unify(x.size(-1), y.size(-1));
  Node* order = call.number("p", b.real(0), 2);
  const int64_t mode = call.has("compute_mode") ? b.fix(call.integer("compute_mode")) : 0;
  require(b.decide(b.le(b.real(0), order)) && mode >= 0 && mode <= 2, kUnknownForm);
  // Either way is right for any sizes, so the choice needs no guard.
  const bool has_many =
      std::max(bound_of(x.size(-2))->hint, bound_of(y.size(-2))->hint) > kMostRowsByDifferences;
  if (b.decide(b.eq(order, b.real(2))) && (mode == 1 || (mode == 0 && has_many)) &&
      bound_of(length)->hint > kShortVector) {
    const Eager squares = (x * x)("sum", -1, true) + (y * y)("sum", -1)("unsqueeze", -2);
    Node* sum = (x("matmul", y("transpose", -1, -2)) * -2.0 + squares).read();
    return call.result(root_of_sum(b, b.where(b.lt(sum, b.like(sum, 0)), b.like(sum, 0), sum)));
  }
  return (x("unsqueeze", -2) - y("unsqueeze", -3))("linalg_vector_norm", order, -1);
}

Operand distances_within(const Call& call) {
  const Eager x(call, "input");
  Node* order = call.number("p", call.b.real(0), 2);
  require(x.rank() == 2 && x.tensor->element >= Element::Float32 &&
              call.b.decide(call.b.le(call.b.real(0), order)),
          kUnknownForm);
  call.leave_large_to_library(x.size(0), 64);
  const Eager pairs = Eager::call(call.tracer, "triu_indices", x.size(0), x.size(0), 1);
  const Eager first = x("index_select", 0, pairs("select", 0, 0));
  return (first - x("index_select", 0, pairs("select", 0, 1)))("linalg_vector_norm", order, -1);
}

Operand pairwise_distance(const Call& call) {
  const Eager gaps = Eager(call, "x1") - Eager(call, "x2") + given_or(call, "eps", 1e-6);
  return gaps("linalg_vector_norm", given_or(call, "p", 2), -1, given_or(call, "keepdim", false));
}

Operand cosine_similarity(const Call& call) {
  Builder& b = call.b;
  const Operand axis = given_or(call, "dim", 1);
  require(call.tensor("x1")->element == call.tensor("x2")->element && axis.kind == Kind::Int, kUnknownForm);
  const auto direction = [&](const Eager& x) {
    Node* length = x("linalg_vector_norm", 2, axis, true).read();
    // Eager clamps the length where autograd does not see it.
    Node* clamped = b.max(plain_of(length), call.number("eps", length, 1e-8));
    if (length->is_tracked()) {
      call.leave_to_eager_unless(b.eq(clamped, length));
      clamped = b.differentiate_as(clamped, length);
    }
    return x / Eager(call, clamped);
  };
  const Eager both = Eager::call(call.tracer, "broadcast_tensors", std::vector{call["x1"], call["x2"]});
  const Eager first = direction(both.item(0));
  return (first * direction(both.item(1)))("sum", axis);
}

}  // namespace

Rules distance_rules() {
  return {
      {"cdist", "x1 x2 p? compute_mode?", all_distances},
      {"pdist", "input p?", distances_within},
      {"pairwise_distance", "x1 x2 p? eps? keepdim?", pairwise_distance},
      {"cosine_similarity", "x1 x2 dim? eps?", cosine_similarity},
  };
}

}  // namespace rushlight::lowering
