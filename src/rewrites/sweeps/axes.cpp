#include "rewrites/sweeps/axes.h"

#include "primitives/sweep.h"

namespace rushlight::primitives::sweeps {
namespace {

constexpr int64_t kFewestRows = 8;

bool is_count(const Node& node) {
  return node.prim == Prim::Iota || (node.prim == Prim::View && node.operands[0]->prim == Prim::Iota);
}

/// Equal counts and equal constants are one node, whatever they are used for, so they join nothing.
bool joins(const Node& node) {
  return !is_count(node) && (node.prim != Prim::View || !node.operands[0]->is_single());
}

int first_long_dimension(const Node& node) {
  return static_cast<int>(
      std::ranges::find_if(node.shape, [](const Node* size) { return !size->equals(1); }) -
      node.shape.begin());
}

/// Whether it is a formula on an input of 8 or 16 bits, which must be frozen if `only_frozen`.
bool widens_an_input(const Node& node, bool only_frozen, int depth = 0) {
  constexpr int kDeepest = 8;
  if (const auto* input = node.find<payload::Input>())
    return (input->frozen || !only_frozen) && node.element != Element::Bool && info(node.element).bytes < 4;
  return depth < kDeepest &&
         (is_pointwise(node.prim) || node.prim == Prim::View || node.prim == Prim::Reshape) &&
         std::ranges::any_of(
             node.operands,
             [&](const Node* operand) { return widens_an_input(*operand, only_frozen, depth + 1); });
}

class Finder {
 public:
  Finder(const Stretch& stretch, const Rows& rows) : stretch_(stretch), rows_(rows) {
    for (const Node* node : stretch.nodes) {
      for (int d = 0; d < node->rank() && joins(*node); ++d) {
        if (!node->shape[d]->equals(1)) join(*node, Place(node->id, d), rows.operand_axes(*node, d));
      }
      const auto* sum = node->find<payload::Contraction>();
      const size_t rank = sum != nullptr                ? sum->space.size()
                          : node->prim == Prim::Scatter ? node->operands[1]->shape.size()
                                                        : 0;
      for (int d = 0; std::cmp_less(d, rank); ++d) join(*node, std::nullopt, rows.folded_axes(*node, d));
    }
  }

  std::optional<Axis> best(const std::set<Place>& tried) {
    for (const Node* node : stretch_.nodes) weigh(*node);
    for (const Place& place : tried) {
      if (leaders_.contains(place)) scores_.erase(find(place));
    }
    for (const Node* node : stretch_.nodes) spare_narrow_weights(*node);
    std::erase_if(scores_, [&](const auto& entry) {
      const Node* size = size_at(entry.first);
      const bool may_be_long = !size->is_constant() && (entry.second.is_sent || entry.second.is_target);
      return entry.second.elements == 0 ||
             (!may_be_long && bound_of(size_at(entry.first))->hint < kFewestRows);
    });
    if (scores_.empty()) return std::nullopt;
    const auto& [leader, score] = *std::ranges::max_element(scores_, {}, [](const auto& entry) {
      return std::pair(entry.second.is_sent, entry.second.elements);
    });
    Axis axis{size_at(leader), {}, score.is_sent, score.is_target};
    for (const auto& [place, unused] : leaders_) {
      if (find(place) != leader) continue;
      axis.places.insert(place);
      // The best known of the sizes, which is there before all the others.
      const auto rank = [](const Node* size) {
        return std::tuple(!size->is_constant(), !size->invariant, size->id);
      };
      if (rank(size_at(place)) < rank(axis.size)) axis.size = size_at(place);
    }
    return axis;
  }

 private:
  struct Score {
    int64_t elements = 0;
    bool is_sent = false;
    bool is_target = false;
  };

  Node* size_at(Place place) const { return stretch_.program.nodes[place.first].shape[place.second]; }

  Place find(Place place) {
    Place leader = place;
    while (leaders_.try_emplace(leader, leader).first->second != leader) leader = leaders_[leader];
    while (place != leader) place = std::exchange(leaders_[place], leader);
    return leader;
  }

  void join(const Node& node, std::optional<Place> place, const std::optional<std::vector<int>>& along) {
    if (place) find(*place);
    for (size_t i = 0; along && i < along->size(); ++i) {
      const Node& operand = *node.operands[i];
      if ((*along)[i] == kNoAxis || !joins(operand) || operand.shape[(*along)[i]]->equals(1)) continue;
      const Place other = find({operand.id, (*along)[i]});
      if (!place) place = other;
      leaders_[other] = find(*place);
    }
  }

  /// Their products widen them in registers, but a block of one would be widened into memory.
  void spare_narrow_weights(const Node& node) {
    for (size_t i = 0; node.prim == Prim::Contract && i < node.operands.size(); ++i) {
      const Node& weight = *node.operands[i];
      if (!widens_an_input(weight, /*only_frozen=*/i == 0)) continue;
      for (int d = 0; d < weight.rank(); ++d) scores_.erase(find({weight.id, d}));
    }
  }

  void weigh(const Node& node) {
    constexpr int64_t kNarrowestSent = 4;
    if (node.prim == Prim::Sweep) {
      const SweepParts sweep(node);
      for (const Node* result : sweep.keys->rank() > 0 ? sweep.results : sweep.results.first(0)) {
        if (result->rank() > 1 && !rows_.are_equal(result->shape[0], sweep.count))
          scores_[find({result->id, 0})].is_target = true;
      }
    }
    if (const int d = first_long_dimension(node); node.prim == Prim::Contract)
      scores_[find({node.id, d})].elements += count_hint(node.shape);
    if (node.prim != Prim::Scatter) return;
    const Node& value = *node.operands[1];
    for (int d = 0; d < value.rank(); ++d) {
      const std::optional<int> key = key_dimension(node, d);
      if (!key || count_hint(value.shape) < kNarrowestSent * bound_of(value.shape[d])->hint) continue;
      Score& score = scores_[find({node.operands[2 + *key]->id, d})];
      score = {score.elements + count_hint(value.shape), true, score.is_target};
    }
  }

  const Stretch& stretch_;
  const Rows& rows_;
  std::map<Place, Place> leaders_;
  /// By leader.
  std::map<Place, Score> scores_;
};

}  // namespace

std::optional<int> key_dimension(const Node& scatter, int axis) {
  const Shape& shape = scatter.operands[1]->shape;
  for (int d = 0; d < scatter.rank() && !shape[axis]->equals(1); ++d) {
    const Node& index = *scatter.operands[2 + d];
    if (index.rank() == 0 || is_count(index)) continue;
    bool is_key = true;
    for (int k = 0; k < index.rank(); ++k) {
      const bool moves =
          !shape[k]->equals(1) && (index.prim != Prim::View || uses_dimension(map_of(index), k));
      is_key &= moves == (k == axis);
    }
    if (is_key) return d;
  }
  return std::nullopt;
}

std::optional<Axis> best_axis(const Stretch& stretch, const Rows& rows, const std::set<Place>& tried) {
  return Finder(stretch, rows).best(tried);
}

}  // namespace rushlight::primitives::sweeps
