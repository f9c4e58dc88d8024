#include "autodiff/unit_vectors.h"

#include <map>

#include "autodiff/slim.h"

namespace rushlight::autodiff {
namespace {

using primitives::Element;
using primitives::Polynomial;
/// Its variables are the ids of scalars, and `variable_of` for the dimensions.
using Index = std::vector<Polynomial>;

/// A formula of more nodes than this is no unit vector's.
constexpr int kMostVisits = 64;

int variable_of(int d) { return -1 - d; }

Index index_of(const Shape& shape) {
  Index index;
  for (int d = 0; d < std::ssize(shape); ++d)
    index.push_back(is_one(shape[d]) ? Polynomial() : Polynomial::variable(variable_of(d)));
  return index;
}

Index mapped(const primitives::IndexMap& map, const Index& index) {
  Index result;
  for (const primitives::IndexRow& row : map) {
    Polynomial& sum = result.emplace_back(row.offset->polynomial);
    for (size_t k = 0; k < index.size(); ++k) sum = sum + row.steps[k]->polynomial * index[k];
  }
  return result;
}

/// `value` where all of `zeros` are 0, and 0 elsewhere.
struct Spike {
  double value = 0;
  std::vector<Polynomial> zeros;
};

std::optional<Spike> times(std::optional<Spike> x, const std::optional<Spike>& y) {
  if (!x || !y) return std::nullopt;
  x->value *= y->value;
  x->zeros.insert(x->zeros.end(), y->zeros.begin(), y->zeros.end());
  return x;
}

class Reader {
 public:
  explicit Reader(Builder& b) : slim_(b) {}

  std::optional<Spike> spike_at(const Node* node, const Index& index) {
    if (++visits_ > kMostVisits || node->is_tracked()) return std::nullopt;
    const Nodes& in = node->operands;
    const auto operand = [&](size_t i) { return spike_at(in[i], in[i]->rank() > 0 ? index : Index()); };
    const auto is_zero = [&](size_t i) { return operand(i).value_or(Spike{1}).value == 0; };
    switch (node->prim) {
      case Prim::Constant:
        return Spike{is_float(node->element) ? primitives::to_real(node->hint)
                                             : static_cast<double>(node->hint)};
      case Prim::Cast: {
        const std::optional<Spike> spike = operand(0);
        return spike && (spike->value == 0 || spike->value == 1) ? spike : std::nullopt;
      }
      case Prim::View:
        return spike_at(in[0], mapped(map_of(*node), index));
      case Prim::Eq: {
        const std::optional<Polynomial> x = integer_at(in[0], index);
        const std::optional<Polynomial> y = integer_at(in[1], index);
        return x && y ? std::optional(Spike{1, {*x - *y}}) : std::nullopt;
      }
      case Prim::And:
        return node->element == Element::Bool ? times(operand(0), operand(1)) : std::nullopt;
      case Prim::Mul:
        return times(operand(0), operand(1));
      case Prim::Add:
        return is_zero(0) ? operand(1) : is_zero(1) ? operand(0) : std::nullopt;
      case Prim::Where:
        return is_zero(2) ? times(operand(0), operand(1)) : std::nullopt;
      case Prim::Update:
        return is_zero(0) ? written_at(node, index) : std::nullopt;
      default:
        return std::nullopt;
    }
  }

 private:
  std::optional<Polynomial> integer_at(const Node* node, const Index& index) {
    if (++visits_ > kMostVisits || node->element != Element::Int64) return std::nullopt;
    if (node->rank() == 0) return node->invariant ? std::optional(node->polynomial) : std::nullopt;
    if (node->prim == Prim::Iota) return index[0];
    if (node->prim == Prim::View) return integer_at(node->operands[0], mapped(map_of(*node), index));
    if (node->prim != Prim::Add && node->prim != Prim::Sub && node->prim != Prim::Mul) return std::nullopt;
    const std::optional<Polynomial> x = integer_at(node->operands[0], index);
    const std::optional<Polynomial> y = integer_at(node->operands[1], index);
    return x && y ? std::optional(primitives::arithmetic(node->prim, *x, *y)) : std::nullopt;
  }

  /// Along each dimension, the write must fill one place or all.
  std::optional<Spike> written_at(const Node* update, const Index& index) {
    const Node* value = update->operands[1];
    Spike inside{1};
    Index inner(value->rank());
    std::vector<bool> is_taken(value->rank());
    for (int d = 0; d < update->rank(); ++d) {
      const primitives::IndexRow& row = map_of(*update)[d];
      if (mapped({row}, index_of(value->shape))[0] == row.offset->polynomial) {
        inside.zeros.push_back(index[d] - row.offset->polynomial);
        continue;
      }
      const int k = sole_dimension(row);
      if (k < 0 || is_taken[k] || !slim_.are_equal(value->shape[k], update->shape[d])) return std::nullopt;
      is_taken[k] = true;
      inner[k] = index[d];
    }
    return times(inside, spike_at(value, inner));
  }

  Slim slim_;
  int visits_ = 0;
};

std::optional<std::vector<Polynomial>> zeros_of(Builder& b, const Node* x) {
  std::optional<Spike> spike = Reader(b).spike_at(x, index_of(x->shape));
  if (!spike || spike->value != 1) return std::nullopt;
  std::erase(spike->zeros, Polynomial());
  return spike->zeros;
}

/// Adds the one index at which a sum of multiples of the dimensions' variables is 0. False if there may be no
/// such.
bool solve(Builder& b, Polynomial zero, const Shape& shape, std::map<int, int64_t>& place) {
  for (const Polynomial given = zero; const auto& [monomial, factor] : given.terms()) {
    for (const int id : monomial) {
      if (id < 0) continue;
      Node* scalar = &b.program().nodes[id];
      if (!scalar->invariant) return false;
      zero = zero.with(id, b.fix(scalar));
    }
  }
  std::map<int64_t, int, std::greater<>> by_step;
  const int64_t sign = !zero.terms().empty() && zero.terms().back().second < 0 ? -1 : 1;
  for (const auto& [monomial, factor] : zero.terms()) {
    if (monomial.empty()) continue;
    if (monomial.size() > 1 || monomial[0] >= 0 || sign * factor < 0 ||
        !by_step.emplace(sign * factor, variable_of(monomial[0])).second)
      return false;
  }
  int64_t rest = -sign * zero.constant_term();
  int64_t outer = 0;
  for (const auto& [step, d] : by_step) {
    if (rest < 0 || !shape[d]->invariant || !b.decide(b.lt(b.integer(rest / step), shape[d])) ||
        (outer > 0 && !b.decide(b.le(b.mul(b.integer(step), shape[d]), b.integer(outer)))) ||
        !place.emplace(d, rest / step).second)
      return false;
    rest %= step;
    outer = step;
  }
  return rest == 0;
}

}  // namespace

std::optional<std::vector<int64_t>> place_of_unit(Builder& b, const Node* x) {
  const std::optional<std::vector<Polynomial>> zeros = zeros_of(b, x);
  std::map<int, int64_t> place;
  if (!zeros ||
      !std::ranges::all_of(*zeros, [&](const Polynomial& zero) { return solve(b, zero, x->shape, place); }))
    return std::nullopt;
  // A batch of one row is no batch.
  int first = place.empty() ? x->rank() : place.begin()->first;
  while (first > 0 && is_one(x->shape[first - 1])) --first;
  std::vector<int64_t> index;
  for (int d = first; d < x->rank(); ++d) {
    if (!place.contains(d) && !is_one(x->shape[d])) return std::nullopt;
    index.push_back(place[d]);
  }
  return index;
}

bool is_basis(Builder& b, const Node* x) {
  const std::optional<std::vector<Polynomial>> zeros = zeros_of(b, x);
  if (!zeros || zeros->size() != 1) return false;
  const Index index = index_of(x->shape);
  Polynomial place;
  for (int d = 1; d < x->rank(); ++d) place = place * x->shape[d]->polynomial + index[d];
  return (zeros->front() == place - index[0] || zeros->front() == index[0] - place) &&
         Slim(b).are_equal(x->shape[0], b.product({x->shape.begin() + 1, x->shape.end()}));
}

}  // namespace rushlight::autodiff
