#include "rewrites/run_in_slabs.h"

#include <map>
#include <set>

#include "rewrites/sweeps/rows.h"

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

/// The nodes that follow from one large product along one of its dimensions.
class Band {
 public:
  Band(Program& program, size_t first)
      : program_(program), b_(program), rows_(program), nodes_(program.main.nodes), first_(first) {}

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
    /// The dimension that its products have in their vectors, or kNoAxis.
    int inner = kNoAxis;
  };

  bool join(const Node& node, int axis) {
    const std::optional<std::vector<int>> along = rows_.operand_axes(node, axis);
    bool fits = along && node.shape[axis] == items_ && !is_procedure(node.prim);
    for_each_extent(node, [&](const Node* extent) { fits &= extent->is_constant(); });
    Member made{axis};
    for (size_t i = 0; fits && i < node.operands.size(); ++i) {
      const auto member = members_.find(node.operands[i]);
      if (member == members_.end()) continue;
      fits = member->second.axis == (*along)[i];
      for (int d = 0; member->second.inner != kNoAxis && d < node.rank(); ++d) {
        const std::optional<std::vector<int>> others = rows_.operand_axes(node, d);
        if (!node.shape[d]->equals(1) && others && (*others)[i] == member->second.inner) made.inner = d;
      }
    }
    if (const auto* sum = node.find<payload::Contraction>()) {
      for (int d = 0; d < node.rank(); ++d) {
        for (int k = 0; k < sum->free; ++k) {
          if (uses_dimension(sum->maps[1], k) && !sum->space[k]->equals(1) &&
              !sum->maps[2][d].steps[k]->equals(0))
            made.inner = d;
        }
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

  IndexMap slab_map(int rank, int axis, Node* start) {
    IndexMap map = b_.identity_map(rank);
    map[axis].offset = start;
    return map;
  }

  /// One turn's part of a member.
  Node* slab_of(const Node& node, Node* start) {
    const int axis = members_.at(&node).axis;
    const std::vector<int> along = rows_.operand_axes(node, axis).value();
    Nodes operands = node.operands;
    for (size_t i = 0; i < operands.size(); ++i) {
      Node*& operand = operands[i];
      if (members_.contains(operand)) {
        operand = slabs_.at(operand);
      } else if (along[i] != kNoAxis) {
        operand = b_.slice(operand, along[i], start, b_.integer(slab_));
      }
    }
    return rows_.part_of(b_, node, axis, b_.integer(slab_), std::move(operands));
  }

  /// Where each dimension of a result goes in the tensor that gathers it. That has the vectors' dimension
  /// last.
  std::vector<int> places_of(const Node& result) const {
    std::vector<int> places(result.rank());
    const int inner = members_.at(&result).inner;
    for (int d = 0; d < result.rank(); ++d)
      places[d] = d == inner ? result.rank() - 1 : inner != kNoAxis && d > inner ? d - 1 : d;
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
  const Rows rows_;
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
