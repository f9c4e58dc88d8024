#include "schedule/procedures.h"

#include <bit>

#include "schedule/dimensions.h"

namespace rushlight::schedule {
namespace {

/// A shorter row goes element by element: a masked store cannot be forwarded to the next load.
constexpr int64_t kShortestVectorRow = 8;
/// Two numbers for each level of an introsort, which goes twice as deep as its length has bits.
constexpr int64_t kSortingStack = 2 * 2 * 64;

/// A sort of so many keys looks at them in vectors.
constexpr int64_t kManyKeys = 2048;

constexpr int64_t kLargestForEachThread = 1 << 14;

struct Need {
  Element element;
  /// Invariant.
  Polynomial count;
};

struct Sizes {
  explicit Sizes(const Node& node)
      : rows(bound_of(node.operands[0]->shape.end()[-own_rank(node.prim)])->polynomial),
        columns(bound_of(node.operands[0]->shape.back())->polynomial),
        results(bound_of(node.shape.back())->polynomial) {}

  /// Of the first operand.
  Polynomial rows;
  Polynomial columns;
  /// The columns of the result.
  Polynomial results;
};

bool has_many_keys(const Node& sort) { return bound_of(sort.operands[0]->shape.back())->hint >= kManyKeys; }

bool needs_only_heap(const Node& node) {
  using Sort = primitives::payload::Sort;
  const Sort::Method method = node.as<Sort>().method;
  const Node* keys = node.operands[0]->shape.back();
  return (method == Sort::Method::Top || method == Sort::Method::TopUnsorted) && keys->is_constant() &&
         node.shape.back()->is_constant() && node.shape.back()->hint * Sort::kKeysForEachInHeap <= keys->hint;
}

std::vector<Need> scratch_of(const Node& node) {
  const auto [rows, columns, results] = Sizes(node);
  switch (node.prim) {
    case Prim::Sort: {
      // The keys, their places, the places at which a partition stops, and the ranges that wait.
      const Polynomial kept = needs_only_heap(node) ? results : columns;
      std::vector<Need> needs = {{node.operands[0]->element, kept},
                                 {Element::Int64, kept},
                                 {Element::Int64, kept * 2 + 2},
                                 {Element::Int64, kSortingStack}};
      if (radix::suits(node)) needs.push_back({Element::Int32, radix::kDigits << radix::kDigitBits});
      return needs;
    }
    case Prim::Substitute:
    case Prim::Lu:
    case Prim::Cholesky:
      return {{node.element, rows * results}};
    case Prim::Reflect:
      // The matrix and Q, each column by column, and the scale of each reflection.
      return {{node.element, rows * columns}, {node.element, rows * results}, {node.element, columns}};
    case Prim::Rotate:
      // Each column of the matrix, followed by that of the result.
      return {{node.element, columns * (rows + columns)}};
    default:
      return {};
  }
}

Polynomial cost_of(const Node& node) {
  const auto [rows, columns, results] = Sizes(node);
  const bool is_linear = own_rank(node.prim) == 1 || node.prim == Prim::Fourier;
  return (is_linear ? rows : rows * columns * results) * info(node.prim).cost;
}

/// One for each thread if it is small and of fixed size, or else one for each item of the batch.
Operand place(Values& values, const Need& need, const Node& node, const Index& index) {
  if (const auto count = need.count.constant(); count && *count <= kLargestForEachThread)
    return {values.memory.add_private(need.element, *count)};
  Polynomial count = need.count;
  Polynomial offset;
  for (int d = node.rank() - own_rank(node.prim); d-- > 0;) {
    offset = offset + index[d] * count;
    count = count * bound_of(node.shape[d])->polynomial;
  }
  const int buffer = values.memory.add_temporary(need.element, count, values.hint(count));
  values.memory.touch(buffer);
  return {buffer, offset};
}

}  // namespace

bool radix::suits(const Node& node) {
  using Sort = primitives::payload::Sort;
  const Node& keys = *node.operands[0];
  return node.as<Sort>().method == Sort::Method::Whole && node.as<Sort>().stable &&
         keys.element == Element::Float32 && keys.shape == node.shape && has_many_keys(node);
}

Procedure plan_procedure(Values& values, const Node& node) {
  Procedure step{.node = &node, .index = Index(node.rank())};
  const bool is_fourier = node.prim == Prim::Fourier;
  const int first_own = node.rank() - own_rank(node.prim);
  std::vector<int> order;
  for (int d = 0; d < node.rank(); ++d) {
    if (node.shape[d]->equals(1) || (is_fourier ? d == first_own : d >= first_own)) continue;
    step.batch.dimensions.push_back(
        {variables::kKept - d, node.shape[d]->polynomial, bound_of(node.shape[d])->hint});
    step.index[d] = Polynomial::variable(variables::kKept - d);
    order.push_back(d);
  }
  // The loop with the vectors is innermost in memory too.
  if (is_fourier && !order.empty()) order.insert(order.end() - 1, first_own);
  values.layout_of(node, order);

  const int lanes = values.machine.lanes_for(node.element);
  step.batch = spread_out(values, step.batch, is_fourier ? lanes : 1, cost_of(node));
  const bool goes_by_columns = node.prim == Prim::Reflect || node.prim == Prim::Rotate;
  const int64_t row =
      bound_of(goes_by_columns ? node.operands[0]->shape[first_own] : node.shape.back())->hint;
  if (!is_fourier && own_rank(node.prim) == 2 &&
      row >= (node.prim == Prim::Substitute ? 1 : 2) * kShortestVectorRow)
    step.lanes = static_cast<int>(std::min<uint64_t>(lanes, std::bit_floor(static_cast<uint64_t>(row))));
  if (node.prim == Prim::Sort && has_many_keys(node))
    step.lanes = values.machine.lanes_for(node.operands[0]->element);

  values.memory.tick();
  for (const Need& need : scratch_of(node)) step.scratch.push_back(place(values, need, node, step.index));
  values.touch(node);
  for (const Node* operand : node.operands) values.touch(*operand);
  values.memory.tick();
  return step;
}

}  // namespace rushlight::schedule
