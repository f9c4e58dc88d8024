#include "primitives/run_in_slabs.h"

#include <map>
#include <set>

#include "primitives/builder.h"

namespace rushlight::primitives {
namespace {

/// In bytes: a product's result that is worth splitting, and the most that one should have in a slab.
constexpr int64_t kLarge = 4 << 20;
constexpr int64_t kSlab = 2 << 20;
/// What a band hands on is copied, so it must keep so many times as much to itself.
constexpr int64_t kLeastGain = 3;
/// So many places to end are tried after the last large product.
constexpr int kLaterCuts = 4;

int64_t bytes_of(const Node& node) { return count_hint(node.shape) * info(node.element).bytes; }

/// The dimension that is all of a row, if one is.
std::optional<int> sole_dimension(const IndexRow& row, const Shape& space, const Node* size) {
  std::optional<int> found;
  for (int k = 0; k < std::ssize(space); ++k) {
    if (row.steps[k]->equals(0) || space[k]->equals(1)) continue;
    if (found || !row.steps[k]->equals(1) || space[k]->hint != size->hint) return std::nullopt;
    found = k;
  }
  return row.offset->equals(0) ? found : std::nullopt;
}

std::optional<int> row_of(const IndexMap& map, int k) {
  const auto found = std::ranges::find_if(map, [&](const IndexRow& row) { return !row.steps[k]->equals(0); });
  return found != map.end() ? std::optional(static_cast<int>(found - map.begin())) : std::nullopt;
}

/// The dimension of operand `i` that goes with dimension `axis` of the node, one element to one. It is kNone
/// if the operand is the same all along that, and empty if the node mixes the elements.
constexpr int kNone = -1;
std::optional<int> operand_axis(const Node& node, size_t i, int axis) {
  const Node& operand = *node.operands[i];
  const auto through = [&](const IndexMap& map, const Shape& space, int k) -> std::optional<int> {
    const std::optional<int> d = row_of(map, k);
    if (!d) return kNone;
    const bool is_alone = !row_of({map.begin() + *d + 1, map.end()}, k);
    return is_alone && sole_dimension(map[*d], space, operand.shape[*d]) == k ? d : std::nullopt;
  };
  if (operand.rank() == 0) return kNone;
  if (is_pointwise(node.prim) || (node.prim == Prim::Gather && i > 0)) return axis;
  if (node.prim == Prim::View) return through(map_of(node), node.shape, axis);
  if (const auto* sum = node.find<payload::Contraction>()) {
    const std::optional<int> k = sole_dimension(sum->maps[2][axis], sum->space, node.shape[axis]);
    return k ? through(sum->maps[i], sum->space, *k) : std::nullopt;
  }
  if (node.prim == Prim::Gather) {
    for (int d = 0; d < operand.rank(); ++d) {
      const Node& index = *node.operands[1 + d];
      if (index.prim == Prim::View && index.operands[0]->prim == Prim::Iota &&
          operand.shape[d] == node.shape[axis] &&
          sole_dimension(map_of(index)[0], node.shape, operand.shape[d]) == axis)
        return d;
    }
    return kNone;
  }
  if (node.prim == Prim::Reshape) {
    const int64_t before = count_hint({node.shape.begin(), node.shape.begin() + axis});
    for (int d = 0; d < operand.rank(); ++d) {
      if (operand.shape[d] == node.shape[axis] &&
          count_hint({operand.shape.begin(), operand.shape.begin() + d}) == before)
        return d;
    }
  }
  if (node.prim == Prim::Reduce) {
    for (int folded : node.as<payload::Fold>().axes) axis += folded <= axis ? 1 : 0;
    return axis;
  }
  const bool keeps = (node.prim == Prim::Concat && node.as<payload::Concat>().axis != axis) ||
                     (node.prim == Prim::Attend && axis < node.rank() - 2);
  return keeps ? std::optional(axis) : std::nullopt;
}

/// The nodes that follow from one large product along one of its dimensions.
class Band {
 public:
  Band(Program& program, size_t first)
      : program_(program), b_(program), nodes_(program.main.nodes), first_(first) {}

  /// Gives the position to look on from.
  size_t run() {
    const Node& seed = *nodes_[first_];
    const auto axis = std::ranges::find_if(seed.shape, [](const Node* size) { return !size->equals(1); }) -
                      seed.shape.begin();
    items_ = seed.shape[axis];
    if (!join(seed, static_cast<int>(axis)) || !choose_end(extend())) return first_ + 1;
    const size_t after = nodes_.size() - end_;
    rewrite();
    return nodes_.size() - after;
  }

 private:
  struct Member {
    int axis = 0;
    /// The dimension that its products have in their vectors, or kNone.
    int inner = kNone;
  };

  bool join(const Node& node, int axis) {
    bool fits = node.shape[axis] == items_;
    for_each_extent(node, [&](const Node* extent) { fits &= extent->is_constant(); });
    Member made{axis};
    for (size_t i = 0; fits && i < node.operands.size(); ++i) {
      const std::optional<int> along = operand_axis(node, i, axis);
      const auto member = members_.find(node.operands[i]);
      fits = along && (member == members_.end() || member->second.axis == *along);
      for (int d = 0; member != members_.end() && member->second.inner != kNone && d < node.rank(); ++d) {
        if (!node.shape[d]->equals(1) && operand_axis(node, i, d) == member->second.inner) made.inner = d;
      }
    }
    if (const auto* sum = node.find<payload::Contraction>()) {
      for (int k = 0; k < sum->free; ++k) {
        if (uses_dimension(sum->maps[1], k) && !sum->space[k]->equals(1))
          made.inner = row_of(sum->maps[2], k).value();
      }
    }
    return fits && members_.emplace(&node, made).second;
  }

  /// Takes in nodes until one cannot be split, and gives the places where the band could end. None parts a
  /// product from the work that is done with it.
  std::vector<size_t> extend() {
    std::vector<size_t> cuts;
    for (size_t position = first_ + 1; position < nodes_.size(); ++position) {
      const Node& node = *nodes_[position];
      const bool is_effect = info(node.prim).family >= Family::Control;
      const bool uses_member =
          std::ranges::any_of(node.operands, [&](const Node* one) { return members_.contains(one); });
      if (node.prim == Prim::Contract || node.prim == Prim::Output) cuts.push_back(position);
      if (body_of(node) != nullptr || (is_effect && uses_member)) break;
      int axis = 0;
      while (uses_member && axis < node.rank() && !join(node, axis)) ++axis;
      if (uses_member && axis == node.rank()) break;
    }
    return cuts;
  }

  /// The members before a position that are used from there on.
  Nodes handed_on(size_t end) const {
    std::set<const Node*> used;
    walk({.nodes = {nodes_.begin() + static_cast<ptrdiff_t>(end), nodes_.end()}},
         [&](const Node& node) { used.insert(node.operands.begin(), node.operands.end()); });
    Nodes results;
    std::copy_if(nodes_.begin(), nodes_.begin() + static_cast<ptrdiff_t>(end), std::back_inserter(results),
                 [&](const Node* node) { return members_.contains(node) && used.contains(node); });
    return results;
  }

  /// Later layers, whose tensors are small beside their weights, are better done for all the items at once.
  bool choose_end(const std::vector<size_t>& cuts) {
    int64_t kept = 0;
    int64_t largest = 0;
    int64_t best = 0;
    size_t position = first_;
    for (int since_large = 0; size_t cut : cuts) {
      for (; position < cut; ++position) {
        const Node& node = *nodes_[position];
        if (node.prim != Prim::Contract || !members_.contains(&node) || bytes_of(node) <= kLarge) continue;
        kept += bytes_of(node);
        largest = std::max(largest, bytes_of(node));
        since_large = 0;
      }
      if (++since_large > kLaterCuts) continue;
      int64_t gain = kept;
      for (const Node* result : handed_on(cut)) gain -= kLeastGain * bytes_of(*result);
      if (gain <= best) continue;
      best = gain;
      end_ = cut;
    }
    const int64_t most = std::max<int64_t>(items_->hint * kSlab / std::max(largest, kSlab), 1);
    for (slab_ = most; items_->hint % slab_ != 0;) --slab_;
    return best > 0 && 4 * slab_ > most;
  }

  Shape slab_shape(Shape shape, int axis) {
    shape[axis] = b_.integer(slab_);
    return shape;
  }

  IndexMap slab_map(int rank, int axis, Node* start) {
    IndexMap map = b_.identity_map(rank);
    map[axis].offset = start;
    return map;
  }

  /// One turn's part of a member.
  Node* slab_of(const Node& node, Node* start) {
    const int axis = members_.at(&node).axis;
    Node part = node;
    part.shape = slab_shape(node.shape, axis);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      Node*& operand = part.operands[i];
      const int along = operand_axis(node, i, axis).value();
      if (members_.contains(operand)) {
        operand = slabs_.at(operand);
      } else if (along != kNone) {
        operand =
            b_.view(operand, slab_shape(operand->shape, along), slab_map(operand->rank(), along, start));
      }
    }
    if (auto* sum = std::get_if<payload::Contraction>(&part.payload))
      sum->space = slab_shape(sum->space, sole_dimension(sum->maps[2][axis], sum->space, items_).value());
    if (const int d = node.prim == Prim::Gather ? operand_axis(node, 0, axis).value() : kNone; d != kNone)
      part.operands[1 + d] = b_.spread(b_.iota(b_.integer(slab_)), part.shape, {axis});
    return b_.copy(part, std::identity());
  }

  /// Where each dimension of a result goes in the tensor that gathers it. That has the vectors' dimension
  /// last.
  std::vector<int> places_of(const Node& result) const {
    std::vector<int> places(result.rank());
    const int inner = members_.at(&result).inner;
    for (int d = 0; d < result.rank(); ++d)
      places[d] = d == inner ? result.rank() - 1 : inner != kNone && d > inner ? d - 1 : d;
    return places;
  }

  Node* permuted(Node* x, const std::vector<int>& places) {
    Shape shape = x->shape;
    for (size_t d = 0; d < places.size(); ++d) shape[places[d]] = x->shape[d];
    return b_.spread(x, shape, places);
  }

  void rewrite() {
    const Nodes results = handed_on(end_);
    const Nodes band(nodes_.begin() + static_cast<ptrdiff_t>(first_),
                     nodes_.begin() + static_cast<ptrdiff_t>(end_));
    const Body rest{.nodes = {nodes_.begin() + static_cast<ptrdiff_t>(end_), nodes_.end()}};
    nodes_.resize(end_);
    Nodes wholes;
    for (const Node* result : results) wholes.push_back(permuted(b_.zeros_like(result), places_of(*result)));
    wholes = b_.repeat(b_.integer(items_->hint / slab_), wholes, [&](Node* turn, Nodes gathered) {
      Node* start = b_.mul(turn, b_.integer(slab_));
      for (const Node* node : band) {
        if (members_.contains(node)) slabs_[node] = slab_of(*node, start);
      }
      for (size_t i = 0; i < results.size(); ++i) {
        const std::vector<int> places = places_of(*results[i]);
        gathered[i] = b_.update(gathered[i], permuted(slabs_.at(results[i]), places),
                                slab_map(results[i]->rank(), places[members_.at(results[i]).axis], start));
      }
      return gathered;
    });
    std::map<const Node*, Node*> replacements;
    for (size_t i = 0; i < results.size(); ++i)
      replacements[results[i]] = b_.view(
          wholes[i], results[i]->shape, b_.picking_map(order_of(places_of(*results[i])), results[i]->rank()));
    walk(rest, [&](Node& node) {
      for (Node*& operand : node.operands)
        operand = replacements.contains(operand) ? replacements[operand] : operand;
    });
    nodes_.insert(nodes_.end(), rest.nodes.begin(), rest.nodes.end());
    remove_dead_code(program_);
  }

  static std::vector<int> order_of(const std::vector<int>& places) {
    std::vector<int> order(places.size());
    for (int d = 0; d < std::ssize(places); ++d) order[places[d]] = d;
    return order;
  }

  Program& program_;
  Builder b_;
  Nodes& nodes_;
  const size_t first_;
  size_t end_ = 0;
  const Node* items_ = nullptr;
  int64_t slab_ = 1;
  std::map<const Node*, Member> members_;
  std::map<const Node*, Node*> slabs_;
};

}  // namespace

void run_in_slabs(Program& program) {
  const Nodes& nodes = program.main.nodes;
  for (size_t position = 0; position < nodes.size();) {
    const Node& node = *nodes[position];
    const bool is_large = node.prim == Prim::Contract &&
                          std::ranges::all_of(node.shape, &Node::is_constant) && bytes_of(node) > kLarge;
    position = is_large ? Band(program, position).run() : position + 1;
  }
}

}  // namespace rushlight::primitives
