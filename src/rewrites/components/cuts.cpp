// First the dimensions that go together are united, and those that views, reshapes and concatenations relate
// are linked. Cuts then begin in two places only: at constants that are mostly zero, and at the tensors with
// a row for each edge of a graph. From there they spread, so that other programs are left as they are.

#include "rewrites/components/cuts.h"

#include <cmath>

#include "rewrites/components/dimensions.h"

namespace rushlight::primitives::components {
namespace {

using Numbers = std::vector<int>;

/// As of a point.
constexpr int64_t kTiny = 3;
constexpr int64_t kVector = 16;
/// Of an index that is taken for a constant, and of what it picks from.
constexpr int64_t kLongestIndexTable = 32;
constexpr int64_t kFewestEdges = 32;
constexpr int64_t kFewestChannels = 32;
/// Of a sparse constant.
constexpr int64_t kLongestSide = 128;
constexpr int64_t kMostNonZeros = 40'000;
constexpr int64_t kLargestSparseMatrix = 4096;

/// It would not fill vectors, nor be a usual number of heads or channels.
bool is_short(int64_t size) { return size > 1 && size < kVector && size % 4 != 0; }

bool has_windows(const payload::Contraction& sum) {
  const auto slides = [](const IndexRow& row) { return dimensions_in(row).size() > 1; };
  return std::ranges::any_of(sum.maps[0], slides) || std::ranges::any_of(sum.maps[1], slides);
}

bool can_follow(const Node& node) {
  // Sizes and offsets are known by their nodes.
  if (node.is_index() || is_narrow_float(node.element)) return false;
  const bool is_fixed = std::ranges::all_of(node.shape, &Node::invariant);
  if (node.prim == Prim::Reshape) return is_fixed && merged_dimensions(node.operands[0]->shape, node.shape);
  if (const auto* concat = node.find<payload::Concat>()) return node.shape[concat->axis]->invariant;
  if (const auto* sum = node.find<payload::Contraction>())
    return !has_windows(*sum) &&
           merged_dimensions({sum->space.begin(), sum->space.begin() + sum->free}, node.shape);
  return is_pointwise(node.prim) || info(node.prim).family == Family::Movement || node.prim == Prim::Update ||
         node.prim == Prim::Scatter || node.prim == Prim::Reduce;
}

/// The dimensions along which an operand of a pointwise node, or an index, is not all the same.
Numbers varying_dimensions(const Node& operand) {
  Numbers varying;
  for (int k = 0; k < operand.rank(); ++k) {
    if (!operand.shape[k]->equals(1) && (operand.prim != Prim::View || uses_dimension(map_of(operand), k)))
      varying.push_back(k);
  }
  return varying;
}

class Chooser {
 public:
  Chooser(Builder& b, Constants& constants) : b_(b), constants_(constants) {}

  Cuts run() {
    walk(b_.program().main, [&](const Node& node) { relate(node); });
    for (Work& work : works_) mark(work);
    for (const Work& work : works_) {
      // A matrix alone, such as a filter's, would gain too little.
      for (const Candidate& sparse : work.sparse) {
        if (sparse.dimensions.size() > 2) separate(sparse);
      }
      for (size_t i = work.first_link; i < work.end_link; ++i)
        dimensions_.links[i].makes_cuts = any_of(work, &Dimensions::Facts::is_edges);
    }
    for (bool changed = true; changed;) {
      dimensions_.spread_cuts();
      changed = false;
      for (const Work& work : works_) changed |= is_concerned(work) && cut_short_dimensions(work);
    }
    if (std::ranges::none_of(works_, [&](const Work& work) { return is_cut(work); })) return {};
    for (const Work& work : works_) {
      if (is_concerned(work)) describe(work);
    }
    return std::move(cuts_);
  }

 private:
  /// A constant that is written into the program if these dimensions are cut into single indices.
  struct Candidate {
    const Node* node = nullptr;
    Numbers dimensions;
  };
  /// A node that could be made piece by piece, with its dimensions.
  struct Work {
    const Node* node = nullptr;
    Numbers own;
    std::vector<Numbers> inner;
    /// Of the source of a gather, or the base of a scatter.
    Numbers indexed;
    size_t first_link = 0;
    size_t end_link = 0;
    std::vector<Candidate> sparse;
    std::vector<Candidate> indices;
  };

  // Relating dimensions.

  Numbers fresh(const Shape& shape) {
    Numbers numbers;
    for (const Node* size : shape) numbers.push_back(dimensions_.add(size->is_constant() ? size->hint : 0));
    return numbers;
  }

  /// What is whole in memory can be cut in another way for each use.
  Numbers dimensions_of(const Node& operand) {
    const auto found = places_.find(&operand);
    return found != places_.end() ? works_[found->second].own : fresh(operand.shape);
  }

  void unite(const Numbers& own, const Node& operand) {
    if (!places_.contains(&operand) || operand.rank() == 0) return;
    const Numbers other = dimensions_of(operand);
    for (size_t d = 0; d < own.size(); ++d) dimensions_.unite(own[d], other[d]);
  }

  void relate(const IndexRow& row, const Numbers& from, const Shape& shape, int target, const Node* size) {
    if (size->equals(1)) return;
    Numbers moving = dimensions_in(row);
    std::erase_if(moving, [&](int k) { return shape[k]->equals(1); });
    if (moving.size() == 1 && row.offset->equals(0) && row.steps[moving[0]]->equals(1) &&
        shape[moving[0]] == size)
      return dimensions_.unite(from[moving[0]], target);
    Dimensions::Link link{target, row.offset->hint};
    bool is_constant = row.offset->is_constant();
    for (int k : moving) {
      link.sources.push_back(from[k]);
      link.steps.push_back(row.steps[k]->hint);
      is_constant &= row.steps[k]->is_constant() && shape[k]->is_constant();
    }
    if (is_constant) dimensions_.links.push_back(std::move(link));
  }

  void relate(const IndexMap& map, const Numbers& from, const Shape& shape, const Numbers& to,
              const Shape& sizes) {
    for (size_t d = 0; d < map.size(); ++d) relate(map[d], from, shape, to[d], sizes[d]);
  }

  void relate_merged(const Numbers& from, const Shape& shape, const Work& work) {
    const std::vector<Numbers> groups =
        merged_dimensions(shape, work.node->shape).value_or(std::vector<Numbers>());
    for (size_t d = 0; d < groups.size(); ++d) {
      IndexRow row{b_.integer(0), Nodes(shape.size(), b_.integer(0))};
      Node* step = b_.integer(1);
      for (size_t k = groups[d].size(); k-- > 0; step = b_.mul(step, shape[groups[d][k]]))
        row.steps[groups[d][k]] = step;
      relate(row, from, shape, work.own[d], work.node->shape[d]);
    }
  }

  void relate_indices(Work& work, const Numbers& from, const Shape& shape) {
    const Node& base = *work.node->operands[0];
    const auto indices = std::span(work.node->operands).last(base.rank());
    for (size_t d = 0; d < indices.size(); ++d) {
      if (const auto row = counting_row(b_, indices[d], static_cast<int>(shape.size()))) {
        relate(*row, from, shape, work.indexed[d], base.shape[d]);
      } else if (indices[d]->prim != Prim::View) {
        unite(from, *indices[d]);
      }
    }
  }

  void relate_concat(Work& work) {
    const Node& node = *work.node;
    IndexMap map = b_.identity_map(node.rank());
    const int axis = node.as<payload::Concat>().axis;
    for (const Node* piece : node.operands) {
      relate(map, work.inner.emplace_back(dimensions_of(*piece)), piece->shape, work.own, node.shape);
      map[axis].offset = b_.add(map[axis].offset, piece->shape[axis]);
    }
  }

  void relate(const Node& node) {
    if (!can_follow(node)) return;
    const Node& first = *node.operands[0];
    if (node.prim == Prim::View && (!places_.contains(&first) || first.rank() == 0)) return;
    if (node.prim == Prim::Reshape && !places_.contains(&first)) return;
    Work work{.node = &node, .own = fresh(node.shape), .first_link = dimensions_.links.size()};
    if (is_pointwise(node.prim)) {
      for (const Node* operand : node.operands) unite(work.own, *operand);
    } else if (node.prim == Prim::View) {
      relate(map_of(node), work.own, node.shape, dimensions_of(first), first.shape);
    } else if (node.prim == Prim::Reshape) {
      relate_merged(work.inner.emplace_back(dimensions_of(first)), first.shape, work);
    } else if (node.prim == Prim::Concat) {
      relate_concat(work);
    } else if (node.prim == Prim::Gather) {
      work.indexed = dimensions_of(first);
      relate_indices(work, work.own, node.shape);
    } else if (const auto* fold = node.find<payload::Fold>()) {
      const Numbers& all = work.inner.emplace_back(dimensions_of(first));
      for (int d = 0, kept = 0; d < first.rank(); ++d) {
        if (!std::ranges::binary_search(fold->axes, d)) dimensions_.unite(work.own[kept++], all[d]);
      }
    } else if (const auto* sum = node.find<payload::Contraction>()) {
      const Numbers& all = work.inner.emplace_back(fresh(sum->space));
      for (size_t i = 0; i < 2; ++i)
        relate(sum->maps[i], all, sum->space, dimensions_of(*node.operands[i]), node.operands[i]->shape);
      relate_merged(all, {sum->space.begin(), sum->space.begin() + sum->free}, work);
    } else {
      const Node& value = *node.operands[1];
      unite(work.own, first);
      work.indexed = work.own;
      const Numbers& all = work.inner.emplace_back(dimensions_of(value));
      if (node.prim == Prim::Update) relate(map_of(node), all, value.shape, work.own, node.shape);
      if (node.prim == Prim::Scatter) relate_indices(work, all, value.shape);
    }
    work.end_link = dimensions_.links.size();
    places_[&node] = works_.size();
    works_.push_back(std::move(work));
  }

  // What the dimensions are used for.

  bool are_within(const Numbers& numbers, int64_t most) {
    return std::ranges::all_of(
        numbers, [&](int one) { return dimensions_[one].size > 0 && dimensions_[one].size <= most; });
  }

  int64_t count_of(const Numbers& numbers) {
    int64_t count = 1;
    for (int one : numbers) count = std::min(count * dimensions_[one].size, int64_t{1} << 30);
    return count;
  }

  void mark_indices(Work& work, const Numbers& all) {
    const Node& node = *work.node;
    const Node& base = *node.operands[0];
    const auto* scatter = node.find<payload::Scatter>();
    const bool overwrites = scatter != nullptr && scatter->combine == Prim::Update;
    const auto indices = std::span(node.operands).last(base.rank());
    std::set<int> counted;
    std::set<int> looked_up;
    Numbers picked;
    for (size_t d = 0; d < indices.size(); ++d) {
      if (const auto row = counting_row(b_, indices[d], static_cast<int>(all.size()))) {
        if (const Numbers moving = dimensions_in(*row); moving.size() == 1) counted.insert(all[moving[0]]);
        continue;
      }
      Candidate index{source_of(indices[d])};
      for (int k : varying_dimensions(*indices[d])) index.dimensions.push_back(all[k]);
      if (!overwrites && count_of(index.dimensions) <= kLongestIndexTable &&
          are_within({work.indexed[d]}, kLongestIndexTable) && constants_.find(*index.node) != nullptr) {
        index.dimensions.push_back(work.indexed[d]);
        work.indices.push_back(std::move(index));
      } else {
        looked_up.insert(index.dimensions.begin(), index.dimensions.end());
        picked.push_back(work.indexed[d]);
      }
    }
    // The last of the elements that meet must still be the last.
    for (int one : all) dimensions_[one].is_whole |= overwrites && !counted.contains(one);
    for (int one : picked) dimensions_[one].is_whole = true;
    if (std::ranges::any_of(looked_up, [&](int one) { return counted.contains(one); })) return;
    // An embedding is no graph.
    const bool is_embedding =
        !places_.contains(&base) && base.rank() > 0 && base.shape.back()->hint > kTiny + 1;
    for (int one : picked) dimensions_[one].is_rows = true;
    for (int one : looked_up) {
      Dimensions::Facts& facts = dimensions_[one];
      facts.is_whole = facts.is_rows = true;
      if (!is_float(node.element) || (facts.size > 0 && facts.size < kFewestEdges)) continue;
      facts.is_gathered |= scatter == nullptr && !is_embedding;
      facts.is_scattered |= scatter != nullptr && scatter->combine == Prim::Add;
    }
  }

  /// Whether its non-zeros are worth taking one at a time, each for all of the `others` dimensions.
  bool is_sparse(const Candidate& factor, const Numbers& others) {
    const Numbers& sides = factor.dimensions;
    if (sides.size() < 2 || !are_within(sides, kLongestSide) ||
        (count_of(others) > 0 && count_of(others) < kVector))
      return false;
    // A matrix product is so fast that a wide matrix must be very sparse.
    const bool is_wide_matrix = sides.size() == 2 && !are_within(sides, kVector);
    if (is_wide_matrix && (count_of(sides) > kLargestSparseMatrix ||
                           std::min(dimensions_[sides[0]].size, dimensions_[sides[1]].size) > kVector))
      return false;
    const Constants::Table* table = constants_.find(*factor.node);
    if (table == nullptr || table->counts) return false;
    const std::vector<Word>& elements = table->elements;
    const int64_t count = std::ranges::count_if(elements, [](Word word) { return to_real(word) != 0; });
    return count > 0 && count <= kMostNonZeros && count * (is_wide_matrix ? 7 : 3) <= std::ssize(elements) &&
           std::ranges::all_of(elements, [](Word word) { return std::isfinite(to_real(word)); });
  }

  void mark_factor(Work& work, const Node& operand, const Numbers& all, const Numbers& used) {
    Candidate factor{source_of(&operand)};
    Numbers others;
    for (int k = 0; k < std::ssize(all); ++k)
      (std::ranges::count(used, k) > 0 ? factor.dimensions : others).push_back(all[k]);
    const bool contracts = work.node->prim == Prim::Contract;
    // Else it is more likely a mask.
    const bool may_couple = contracts || (used.size() > 2 && are_within(factor.dimensions, kVector));
    if (may_couple && is_sparse(factor, others)) {
      work.sparse.push_back(std::move(factor));
    } else if (contracts && used.size() == 2 && !places_.contains(factor.node)) {
      for (int one : factor.dimensions)
        dimensions_[one].is_channels |= dimensions_[one].size >= kFewestChannels;
    }
  }

  void mark(Work& work) {
    const Node& node = *work.node;
    if (node.prim == Prim::Gather) mark_indices(work, work.own);
    if (node.prim == Prim::Scatter) mark_indices(work, work.inner[0]);
    for (size_t i = 0; i < 2 && is_float(node.element); ++i) {
      if (node.prim == Prim::Mul)
        mark_factor(work, *node.operands[i], work.own, varying_dimensions(*node.operands[i]));
      const auto* sum = node.find<payload::Contraction>();
      if (sum == nullptr) continue;
      Numbers used;
      for (int k = 0; k < std::ssize(sum->space); ++k) {
        if (!sum->space[k]->equals(1) && uses_dimension(sum->maps[i], k)) used.push_back(k);
      }
      mark_factor(work, *node.operands[i], work.inner[0], used);
    }
  }

  // Cutting.

  template <class Test>
  bool any_of(const Work& work, const Test& test) {
    const auto has = [&](const Numbers& numbers) {
      return std::ranges::any_of(numbers, [&](int one) { return std::invoke(test, dimensions_[one]); });
    };
    return has(work.own) || has(work.indexed) || std::ranges::any_of(work.inner, has);
  }
  bool is_cut(const Work& work) {
    return any_of(work, [](const Dimensions::Facts& facts) { return facts.partition.has_value(); });
  }
  bool is_concerned(const Work& work) { return is_cut(work) || any_of(work, &Dimensions::Facts::is_edges); }

  bool separate(const Candidate& constant) {
    const auto resists = [&](int one) {
      return dimensions_[one].is_channels || (dimensions_[one].is_whole && dimensions_[one].size != 1);
    };
    if (std::ranges::any_of(constant.dimensions, resists)) return false;
    cuts_.tables[constant.node] = constants_.find(*constant.node);
    bool changed = false;
    for (int one : constant.dimensions) changed |= dimensions_.separate(one);
    return changed;
  }

  /// Many small matrix products are faster as multiply-adds, with the rows or the channels in the vectors.
  bool cut_small_products(const payload::Contraction& sum, const Numbers& all) {
    bool is_batched = false;
    for (int k = 0; k < sum.free; ++k)
      is_batched |=
          !sum.space[k]->equals(1) && uses_dimension(sum.maps[0], k) && uses_dimension(sum.maps[1], k);
    const bool has_channels = std::ranges::any_of(
        all, [&](int one) { return !dimensions_[one].is_rows && dimensions_[one].size >= kVector; });
    bool changed = false;
    for (int k = 0; k < std::ssize(all); ++k) {
      const int64_t size = dimensions_[all[k]].size;
      if (size <= kTiny ||
          (is_batched && (is_short(size) || (k >= sum.free && has_channels && size < kVector))))
        changed |= dimensions_.separate(all[k]);
    }
    return changed;
  }

  bool cut_short_dimensions(const Work& work) {
    bool changed = false;
    for (const Candidate& index : work.indices) changed |= separate(index);
    for (const Candidate& sparse : work.sparse) changed |= separate(sparse);
    if (!is_float(work.node->element)) return changed;
    if (const auto* sum = work.node->find<payload::Contraction>())
      changed |= cut_small_products(*sum, work.inner[0]);
    int64_t widest = 0;
    for (int one : work.own) {
      const Dimensions::Facts& facts = dimensions_[one];
      if (facts.size <= kTiny || (is_short(facts.size) && widest >= Partition::kShortestPart))
        changed |= dimensions_.separate(one);
      if (!facts.is_rows) widest = std::max(widest, facts.size);
    }
    return changed;
  }

  Space space_of(const Numbers& numbers, const Shape& shape) {
    Space space;
    for (size_t d = 0; d < numbers.size(); ++d) {
      const Dimensions::Facts& facts = dimensions_[numbers[d]];
      const Partition*& partition = partitions_[dimensions_.leader_of(numbers[d])];
      if (facts.partition && partition == nullptr)
        partition = &cuts_.partitions.emplace_back(*facts.partition);
      space.push_back({shape[d], partition, facts.is_rows});
    }
    return space;
  }

  void describe(const Work& work) {
    const Node& node = *work.node;
    Cuts::Spaces& spaces = cuts_.spaces[&node] = {space_of(work.own, node.shape)};
    const auto* sum = node.find<payload::Contraction>();
    const size_t first = node.prim == Prim::Update || node.prim == Prim::Scatter ? 1 : 0;
    for (size_t i = 0; i < work.inner.size(); ++i)
      spaces.inner.push_back(
          space_of(work.inner[i], sum != nullptr ? sum->space : node.operands[first + i]->shape));
  }

  Builder& b_;
  Constants& constants_;
  Dimensions dimensions_;
  std::vector<Work> works_;
  std::unordered_map<const Node*, size_t> places_;
  Cuts cuts_;
  /// By leader.
  std::unordered_map<int, const Partition*> partitions_;
};

}  // namespace

Cuts choose_cuts(Builder& b, Constants& constants) { return Chooser(b, constants).run(); }

}  // namespace rushlight::primitives::components
