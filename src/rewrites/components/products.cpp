// The rules for products, in which a piece that is zero costs nothing.

#include "rewrites/components/rules.h"

namespace rushlight::primitives::components {
namespace {

/// Sums that have so many factors in a term are computed before they get more.
constexpr size_t kHighestDegree = 7;
/// A product may make a few nodes, which cost as much as so many terms of a sum.
constexpr int64_t kTermsForProduct = 8;

/// The pairs of pieces that meet in a product.
class Pairs {
 public:
  Pairs(Algebra& algebra, const std::array<Pieces, 2>& sides, const Space& space, int free)
      : algebra_(algebra), sides_(sides) {
    std::vector<int64_t> counts;
    for (const Axis& axis : space) counts.push_back(axis.count());
    for (size_t i = 0; i < sides.size(); ++i) {
      std::vector<int64_t> steps(space.size());
      int64_t step = 1;
      for (size_t k = space.size(); k-- > 0; step *= sides[i].space[k].count())
        steps[k] = sides[i].space[k].partition != nullptr ? step : 0;
      results_[i] = offsets_of(0, std::span(counts).first(free), std::span(steps).first(free));
      terms_[i] = offsets_of(0, std::span(counts).subspan(free), std::span(steps).subspan(free));
      for (const Value& value : sides[i].values)
        states_[i].push_back(value.is_zero() ? State::Zero : State::Other);
    }
  }

  /// The cells of the whole space that add something to a result. What meets a zero is counted on.
  std::vector<int64_t> cells_for(int64_t result) {
    std::vector<int64_t> cells;
    const int64_t count = std::ssize(terms_[0]);
    for (int64_t term = 0; term < count; ++term) {
      const std::array places = {results_[0][result] + terms_[0][term],
                                 results_[1][result] + terms_[1][term]};
      if (states_[0][places[0]] != State::Zero && states_[1][places[1]] != State::Zero) {
        cells.push_back(result * count + term);
        continue;
      }
      for (size_t i = 0; i < places.size(); ++i) {
        if (states_[i][places[i]] != State::Other) continue;
        states_[i][places[i]] = State::CountedOn;
        algebra_.count_on(sides_[i].values[places[i]]);
      }
    }
    algebra_.spend(kTermsForProduct * std::ssize(cells));
    return cells;
  }

  const Value& value(size_t side, int64_t cell) const {
    const int64_t count = std::ssize(terms_[0]);
    return sides_[side].values[results_[side][cell / count] + terms_[side][cell % count]];
  }

 private:
  enum class State : uint8_t { Zero, Other, CountedOn };

  Algebra& algebra_;
  const std::array<Pieces, 2>& sides_;
  /// For each side, what each result and each term adds to the place of its piece.
  std::array<std::vector<int64_t>, 2> results_;
  std::array<std::vector<int64_t>, 2> terms_;
  std::array<std::vector<State>, 2> states_;
};

/// The axes of the space that a side's piece has in a cell, in that piece's order.
std::vector<int> axes_in(const Pieces& side, const Cell& cell) {
  std::vector<int> axes;
  for (int k = 0; k < std::ssize(side.space); ++k) {
    if (cell.places[k] >= 0 && !side.space[k].size->equals(1)) axes.push_back(k);
  }
  std::ranges::sort(axes, {}, [&](int k) { return cell.places[k]; });
  return axes;
}

/// Null unless each side has a free dimension to itself.
Node* matrix_product(Algebra& algebra, const std::array<Pieces, 2>& sides,
                     const std::array<Node*, 2>& factors, const Cell& cell, const Cell& result) {
  const int free = static_cast<int>(result.places.size());
  const std::array axes = {axes_in(sides[0], cell), axes_in(sides[1], cell)};
  payload::Contraction sum{result.shape, static_cast<int>(result.shape.size())};
  std::vector<int> places = result.places;
  for (size_t k = free; k < cell.places.size(); ++k) {
    places.push_back(static_cast<int>(sum.space.size()));
    if (cell.places[k] >= 0) sum.space.push_back(cell.shape[cell.places[k]]);
  }
  if (std::ssize(sum.space) == sum.free) return nullptr;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto is_own = [&](int k) { return k < free && std::ranges::count(axes[1 - i], k) == 0; };
    if (factors[i]->rank() == 0 || std::ranges::none_of(axes[i], is_own)) return nullptr;
    std::vector<int> picked;
    for (int k : axes[i]) picked.push_back(places[k]);
    sum.maps[i] = algebra.b.picking_map(picked, static_cast<int>(sum.space.size()));
  }
  return algebra.b.contract(factors[0], factors[1], result.shape, std::move(sum));
}

}  // namespace

std::array<Store::Sums, 2> Rules::sums_for_product(const Node& node) const {
  std::array<Sums, 2> sums{};
  for (size_t i = 0; i < sums.size(); ++i)
    sums[i] = store_.degree_of(*node.operands[i]) < kHighestDegree ? Sums::Kept : Sums::Computed;
  // Multiplying two sums out would make many terms, which might cancel.
  if (store_.degree_of(*node.operands[0]) > 0 && store_.degree_of(*node.operands[1]) > 0)
    sums = {Sums::Computed, Sums::Computed};
  return sums;
}

Pieces Rules::multiply(const Node& node, const Space& space, int free, const std::array<IndexMap, 2>& maps) {
  const std::array<Sums, 2> sums = sums_for_product(node);
  const std::array sides = {store_.read(node.operands[0], space, maps[0], sums[0]),
                            store_.read(node.operands[1], space, maps[1], sums[1])};
  for (size_t i = 0; i < sides.size(); ++i) {
    for (const Value& value : sides[i].values) algebra_.note_origin(value, *node.operands[i]);
  }
  Pairs pairs(algebra_, sides, space, free);
  Pieces pieces{{space.begin(), space.begin() + free}};
  const int64_t count = count_cells(pieces.space);
  const bool is_outer = count == count_cells(space) && count > std::ssize(sides[0].values) &&
                        count > std::ssize(sides[1].values);
  for (int64_t number = 0; number < count; ++number) {
    std::vector<std::pair<Value, Value>> products;
    for (int64_t place : pairs.cells_for(number)) {
      const Cell cell(b_, space, place);
      products.emplace_back(store_.in_cell(sides[0], space, place, cell),
                            store_.in_cell(sides[1], space, place, cell));
    }
    const Value& value = pieces.values.emplace_back(algebra_.dot(products, node.element));
    if (is_outer && value.node != nullptr && source_of(value.node)->prim == Prim::Mul &&
        !products[0].first.node->is_constant() && !products[0].second.node->is_constant())
      algebra_.note_outer_product(source_of(value.node));
  }
  return pieces;
}

Pieces Rules::contract(const Node& node, const Space& space) {
  const auto& sum = node.as<payload::Contraction>();
  const std::array sides = {store_.read(node.operands[0], space, sum.maps[0], Sums::Computed),
                            store_.read(node.operands[1], space, sum.maps[1], Sums::Computed)};
  Pairs pairs(algebra_, sides, space, sum.free);
  Pieces pieces{{space.begin(), space.begin() + sum.free}};
  for (int64_t number = 0; number < count_cells(pieces.space); ++number) {
    const Cell result(b_, pieces.space, number);
    Value total{b_.constant(node.element, 0)};
    // The other products are added up where they have one shape, and then summed along their terms.
    std::map<std::vector<int64_t>, std::pair<Cell, Node*>> unsummed;
    for (int64_t place : pairs.cells_for(number)) {
      const Cell cell(b_, space, place);
      if (Node* product = matrix_product(
              algebra_, sides, {pairs.value(0, place).node, pairs.value(1, place).node}, cell, result)) {
        total = algebra_.add(total, {product}, node.element);
        continue;
      }
      std::vector<int64_t> counts;
      for (const Part& part : cell.parts) counts.push_back(part.count);
      Node*& partial = unsummed.try_emplace(counts, cell, nullptr).first->second.second;
      partial = algebra_.multiply_add(store_.in_cell(sides[0], space, place, cell).node,
                                      store_.in_cell(sides[1], space, place, cell).node, partial);
    }
    for (const auto& [counts, group] : unsummed) {
      const auto& [cell, partial] = group;
      std::vector<int> folded;
      std::copy_if(cell.places.begin() + sum.free, cell.places.end(), std::back_inserter(folded),
                   [](int place) { return place >= 0; });
      std::ranges::sort(folded);
      Node* summed = folded.empty()
                         ? partial
                         : b_.reduce(Prim::Add, store_.node_of({partial}, cell.shape, node.element), folded);
      total = algebra_.add(total, {summed}, node.element);
    }
    pieces.values.push_back(total);
  }
  return pieces;
}

}  // namespace rushlight::primitives::components
