#include "primitives/foresee.h"

#include <map>
#include <ranges>

namespace rushlight::primitives {
namespace {

constexpr int64_t kMostElements = 1 << 20;
constexpr size_t kMostNodes = 256;

using Place = std::vector<int64_t>;

int64_t offset_of(const Shape& shape, const Place& place) {
  int64_t offset = 0;
  for (size_t d = 0; d < shape.size(); ++d) offset = offset * shape[d]->hint + place[d];
  return offset;
}

template <class Visit>
void for_each_place(const Shape& shape, const Visit& visit) {
  Place place(shape.size());
  for (int64_t left = count_hint(shape); left > 0; --left) {
    visit(place);
    for (size_t d = shape.size(); d-- > 0 && ++place[d] == shape[d]->hint;) place[d] = 0;
  }
}

/// Works out whole tensors, in row-major order.
class Evaluator {
 public:
  /// False if the node needs what only a call can give.
  bool gather(const Node& node) {
    if (!values_.try_emplace(node.id, &node, std::vector<Word>()).second || node.invariant) return true;
    constexpr Prim kKnown[] = {Prim::Iota, Prim::View, Prim::Reshape, Prim::Concat, Prim::Reduce, Prim::Scan};
    bool is_known =
        (is_pointwise(node.prim) || std::ranges::count(kKnown, node.prim) > 0) && !node.is_tracked();
    for_each_extent(node, [&](const Node* extent) { is_known &= extent->invariant; });
    return is_known && (elements_ += count_hint(node.shape)) <= kMostElements &&
           values_.size() <= kMostNodes &&
           std::ranges::all_of(node.operands, [&](const Node* operand) { return gather(*operand); });
  }

  Word run(const Node& scalar) {
    // An operand has a lower id than its user.
    for (auto& [node, elements] : std::views::values(values_)) elements = compute(*node);
    return of(&scalar)[0];
  }

 private:
  const std::vector<Word>& of(const Node* node) const { return values_.at(node->id).second; }

  std::vector<Word> compute(const Node& node) const {
    if (node.invariant) return {node.hint};
    if (node.prim == Prim::Reshape) return of(node.operands[0]);
    if (node.find<payload::Fold>() != nullptr) return compute_fold(node);
    std::vector<Word> elements;
    for_each_place(node.shape,
                   [&](const Place& place) { elements.push_back(element(node, place, elements.size())); });
    return elements;
  }

  Word element(const Node& node, Place place, size_t offset) const {
    if (node.prim == Prim::Iota) return place[0];
    if (node.prim == Prim::View) {
      Place source;
      for (const IndexRow& row : map_of(node)) {
        source.push_back(row.offset->hint);
        for (size_t k = 0; k < place.size(); ++k) source.back() += row.steps[k]->hint * place[k];
      }
      return of(node.operands[0])[offset_of(node.operands[0]->shape, source)];
    }
    if (const auto* concat = node.find<payload::Concat>()) {
      auto piece = node.operands.begin();
      for (int64_t& along = place[concat->axis]; along >= (*piece)->shape[concat->axis]->hint; ++piece)
        along -= (*piece)->shape[concat->axis]->hint;
      return of(*piece)[offset_of((*piece)->shape, place)];
    }
    std::vector<Word> operands;
    for (const Node* operand : node.operands)
      operands.push_back(of(operand)[operand->rank() == 0 ? 0 : offset]);
    return fold(node.prim, node.operands.back()->element, node.element, operands);
  }

  std::vector<Word> compute_fold(const Node& node) const {
    const payload::Fold& folding = node.as<payload::Fold>();
    const Node* source = node.operands[0];
    std::map<Place, Word> totals;
    std::vector<Word> running;
    for_each_place(source->shape, [&](Place place) {
      for (int axis : folding.axes) place[axis] = 0;
      Word& total = totals.try_emplace(place, identity_of(folding.combine, node.element)).first->second;
      const Word operands[] = {total, of(source)[running.size()]};
      running.push_back(total = fold(folding.combine, node.element, node.element, operands));
    });
    if (node.prim == Prim::Scan) return running;
    const auto results = std::views::values(totals);
    return {results.begin(), results.end()};
  }

  std::map<int, std::pair<const Node*, std::vector<Word>>> values_;
  int64_t elements_ = 0;
};

}  // namespace

std::optional<Word> foresee(const Node& scalar) {
  Evaluator evaluator;
  return evaluator.gather(scalar) ? std::optional(evaluator.run(scalar)) : std::nullopt;
}

}  // namespace rushlight::primitives
