#include "schedule/stages.h"

#include "primitives/sweep.h"
#include "schedule/deposits.h"
#include "schedule/split_attention.h"

namespace rushlight::schedule {
namespace {

using primitives::Family;

/// Up to this cost, computing an element again is cheaper than storing and loading it.
constexpr int kCheap = 3;
constexpr int kCostly = 1000;
/// Up to this cost, its code is written out for each of a few slices that do not overlap.
constexpr int kSmall = 16;
constexpr size_t kMostSlices = 4;
/// A scatter may work out its indices one at a time, so costlier ones are made ahead, in vectors.
constexpr int kCostliestIndex = 24;
/// A longer chain is cut, since its code is written by recursion and compiled as one piece. Each link counts
/// for its cost and a little more.
constexpr int kLongestChain = 2048;
constexpr int kLink = 4;

bool is_edge(const Node& node) {
  return node.prim == Prim::Loop || node.prim == Prim::Exit || node.prim == Prim::Repeat;
}

bool can_inline(const Node& node) {
  if (node.prim == Prim::Reshape) {
    const Node& source = *node.operands[0];
    return source.prim == Prim::Input && is_row_major(source.shape, strides_of(source));
  }
  return is_pointwise(node.prim) || node.prim == Prim::Iota || info(node.prim).family == Family::Movement;
}

/// Whether operand `i` may be read without vectors, or its code be written out many times.
bool runs_element_by_element(const Node& node, size_t i) {
  if (node.prim == Prim::Deposit) return i == 1 && !is_done_in_rows(node);
  return (node.prim == Prim::Scatter && i == 1) || (node.prim == Prim::Bucket && i == 0) ||
         (is_procedure(node.prim) && node.prim != Prim::Fourier);
}

/// Whether a gather's vectors are plain loads, once the place of their row is known.
bool loads_whole_rows(const Node& gather) {
  const auto is_steady = [&](const Node* index) {
    return index->rank() == 0 ||
           (index->prim == Prim::View && !uses_dimension(map_of(*index), gather.rank() - 1));
  };
  return gather.rank() > 1 && counting_index(*gather.operands.back(), Index(gather.rank())) &&
         std::all_of(gather.operands.begin() + 1, gather.operands.end() - 1, is_steady);
}

bool stretches(const Node& view) {
  for (int k = 0; k < view.rank(); ++k) {
    if (!view.shape[k]->equals(1) && !uses_dimension(map_of(view), k)) return true;
  }
  return false;
}

/// Rounded down to a multiple of a power of two, so that a sum of them is the same in any order.
double share_of(const Node& view) {
  constexpr int64_t kParts = 1024;
  const int64_t parts =
      kParts * count_hint(view.shape) / std::max<int64_t>(count_hint(view.operands[0]->shape), 1);
  return static_cast<double>(parts) / kParts;
}

bool covers_in_order(const Node& commit) {
  if (commit.operands[0]->shape != commit.operands[1]->shape) return false;
  const primitives::IndexMap& map = map_of(commit);
  for (size_t d = 0; d < map.size(); ++d) {
    if (!map[d].offset->equals(0) || !map[d].steps[d]->equals(1)) return false;
  }
  return true;
}

}  // namespace

Stages::Stages(const primitives::Program& program, const Machine& machine) : facts_(program.nodes.size()) {
  for (const Node* node : program.prologue.nodes) {
    if (node->prim == Prim::Input) facts_[node->id].home = Home::Memory;
  }
  survey(program.main, 0);
  if (machine.is_gpu()) {
    find_library_products();
  } else {
    chains_ = find_chains(order_, facts_.size());
    for (const auto& [id, chain] : chains_) {
      for (const Node* member : chain.inside) facts_[member->id].is_in_chain = true;
    }
    find_narrow_products(machine);
  }
  for (const Node* node : order_) weigh(*node);
  expose_commits();
  // A node's users come after it, so going backwards each is decided with all that they ask of it.
  for (auto node = order_.rbegin(); node != order_.rend(); ++node) {
    Facts& facts = facts_[(*node)->id];
    const bool is_unused = facts.is_absorbed && facts.contexts.empty();
    facts.home = is_unused && !(*node)->is_single() ? Home::Inline : choose(**node);
    if (!is_unused || (*node)->is_single()) pass_down(**node);
  }
  for (const Node* node : order_) {
    Reads& reads = facts_[node->id].reads;
    const bool keeps_index = is_pointwise(node->prim) || node->prim == Prim::Output;
    for (const Node* operand : sources_of(*node)) {
      for (const auto& [id, same] : reads_through(*operand))
        reads.try_emplace(id, true).first->second &= same && keeps_index;
    }
    if (home(*node) == Home::Inline) continue;
    for (const auto& [id, same] : reads) facts_[id].readers.push_back(node);
  }
}

Reads Stages::reads_through(const Node& node) const {
  if (home(node) == Home::Memory) return {{node.id, true}};
  return home(node) == Home::Inline ? reads(node) : Reads{};
}

void Stages::survey(const primitives::Body& body, int loop_depth) {
  for (const Node* node : body.nodes) {
    Facts& facts = facts_[node->id];
    facts.position = static_cast<int>(order_.size());
    facts.loop_depth = loop_depth;
    order_.push_back(node);
    if (node->prim == Prim::Update || node->prim == Prim::Scatter)
      facts_[node->operands[0]->id].overwrites.push_back(facts.position);
    const auto* control = node->find<primitives::payload::Control>();
    if (control == nullptr) continue;
    const bool is_loop = node->prim == Prim::Loop;
    for (const Node* initial : is_loop ? node->operands : primitives::Nodes())
      facts_[initial->id].overwrites.push_back(facts.position);
    const bool is_sweep = node->prim == Prim::Sweep;
    for (const Node* receiver : control->receivers) {
      const bool is_scalar = is_sweep ? receiver->rank() == 0 : receiver->is_single();
      facts_[receiver->id].home = is_scalar ? Home::Register : Home::Memory;
    }
    survey(*control->body, loop_depth + (is_loop || is_sweep ? 1 : 0));
  }
}

void Stages::find_narrow_products(const Machine& machine) {
  for (const auto& [id, chain] : chains_) {
    if (chain.stage->prim == Prim::Attend) continue;
    std::optional<Factors> factors = find_factors(*chain.product, machine);
    if (!factors) continue;
    for (const Node* node : factors->absorbed) facts_[node->id].is_absorbed = true;
    if (factors->words) facts_[factors->other.node->id].dense_dimension = factors->words->dense_dimension;
    factors_.emplace(chain.product->id, *std::move(factors));
  }
}

/// Such a product has no epilogue.
void Stages::find_library_products() {
  for (const Node* node : order_) {
    if (node->prim != Prim::Contract) continue;
    chains_[node->id] = {.product = node, .stage = node};
    const std::optional<NarrowFactors> narrow = find_narrow_factors(*node);
    if (!narrow) continue;
    library_factors_[node->id] = *narrow;
    for (size_t i = 0; i < narrow->size(); ++i) {
      for (const Node* wide = node->operands[i]; wide != narrow->at(i); wide = wide->operands[0])
        facts_[wide->id].is_absorbed = true;
    }
  }
}

std::vector<const Node*> Stages::sources_of(const Node& node) const {
  if (const auto narrow = library_factors_.find(node.id); narrow != library_factors_.end())
    return {narrow->second.begin(), narrow->second.end()};
  const Factors* factors = factors_of(node);
  if (factors == nullptr) return {node.operands.begin(), node.operands.end()};
  std::vector<const Node*> sources = {factors->other.node};
  for (const Part& part : factors->weight) {
    if (part.node->prim == Prim::Input) sources.push_back(part.node);
  }
  return sources;
}

void Stages::weigh(const Node& node) {
  Facts& facts = facts_[node.id];
  facts.must_store = chains_.contains(node.id);
  if (facts.must_store || !can_inline(node) || node.is_single()) return;
  facts.cost = info(node.prim).cost;
  for (const Node* operand : node.operands) {
    // Where a value is needed again, its narrow form is what is stored.
    const bool is_rounded = operand->prim == Prim::Cast && is_float(operand->operands[0]->element) &&
                            operand->element != Element::Bool && info(operand->element).bytes < 4;
    facts.cost = std::min(kCostly, facts.cost + (is_rounded ? 0 : facts_[operand->id].cost));
    facts.chain = std::max(facts.chain, facts_[operand->id].chain + info(node.prim).cost + kLink);
  }
  if (node.prim == Prim::Gather && is_swept(node) && loads_whole_rows(node)) facts.cost = 1;
  facts.must_store = facts.chain >= kLongestChain && is_pointwise(node.prim);
  if (facts.must_store) facts.chain = 0;
}

/// A value that reads an input must be stored before that input is written, unless each element is
/// read just where it is then written.
void Stages::expose_commits() {
  std::vector<const Node*> commits;
  std::ranges::copy_if(order_, std::back_inserter(commits),
                       [](const Node* node) { return node->prim == Prim::Commit; });
  for (const Node* commit : commits) facts_[commit->operands[0]->id].exposure = Exposure::SameIndex;
  for (const Node* node : order_) {
    if (!can_inline(*node) || node->is_single()) continue;
    Exposure& exposure = facts_[node->id].exposure;
    for (const Node* operand : node->operands) exposure = std::max(exposure, facts_[operand->id].exposure);
    if (exposure != Exposure::None && !is_pointwise(node->prim)) exposure = Exposure::AnyIndex;
  }
  for (const Node* commit : commits) {
    Facts& value = facts_[commit->operands[1]->id];
    const bool alone = commits.size() == 1 && covers_in_order(*commit);
    value.must_store |= value.exposure > (alone ? Exposure::SameIndex : Exposure::None);
  }
}

Home Stages::choose(const Node& node) const {
  const Facts& facts = facts_[node.id];
  if (facts.is_in_chain) return Home::Inline;
  if (!can_inline(node)) {
    const bool stored =
        info(node.prim).family == Family::Whole || node.prim == Prim::Reshape || node.prim == Prim::Output;
    return stored ? Home::Memory : Home::Register;
  }
  if (node.is_single()) return Home::Register;
  if (facts.must_store) return Home::Memory;
  if (node.prim == Prim::View) {
    if (facts.must_multiply && node.operands[0]->is_single()) return Home::Memory;
    // Copying a slice now is cheaper than keeping all that it is a slice of from being updated in place.
    const auto outlives = [&](int position) {
      return facts.position < position && position <= facts.last_use;
    };
    return std::ranges::any_of(facts_[node.operands[0]->id].overwrites, outlives) ? Home::Memory
                                                                                  : Home::Inline;
  }
  if (node.prim == Prim::Reshape) return Home::Inline;
  return facts.must_address || (facts.repeated && facts.cost > kCheap) ? Home::Memory : Home::Inline;
}

void Stages::pass_down(const Node& node) {
  const Facts& own = facts_[node.id];
  const bool fused = own.home == Home::Inline;
  if (node.prim == Prim::Attend && has_few_rows(node)) {
    facts_[node.id].widens = true;
    if (const Chain* chain = chain_of(node)) facts_[chain->product->id].widens = true;
  }
  const Node* narrow = own.widens ? narrow_source_of(*node.operands[1]) : nullptr;
  if (narrow != nullptr) facts_[narrow->id].must_address = true;
  const std::vector<const Node*> sources = sources_of(node);
  for (size_t i = 0; i < sources.size(); ++i) {
    Facts& operand = facts_[sources[i]->id];
    if (fused && is_pointwise(node.prim)) {
      operand.contexts.insert(own.contexts.begin(), own.contexts.end());
    } else {
      operand.contexts.emplace(&node, node.prim == Prim::View ? share_of(node) : 1.0);
    }
    double shares = 0;
    for (const auto& [context, share] : operand.contexts) shares += share;
    const size_t count = operand.contexts.size();
    operand.repeated |= (fused && own.repeated) || own.loop_depth > operand.loop_depth ||
                        (count > 1 && (shares > 1 || count > kMostSlices || operand.cost > kSmall)) ||
                        (node.prim == Prim::View && stretches(node));
    operand.last_use = std::max(operand.last_use, fused ? own.last_use : own.position);
    operand.must_store |= is_edge(node);
    const bool multiplies = (node.prim == Prim::Contract || (node.prim == Prim::Attend && i == 1)) &&
                            (i == 0 || narrow == nullptr);
    operand.must_multiply |= multiplies;
    operand.must_address |= multiplies || (node.prim == Prim::Gather && i == 0) ||
                            (runs_element_by_element(node, i) && operand.cost > kCheap) ||
                            (node.prim == Prim::Scatter && i > 1 && operand.cost > kCostliestIndex) ||
                            (node.prim == Prim::View && fused && own.must_address) ||
                            (is_swept(node) && !is_swept(*sources[i]) && is_pointwise(sources[i]->prim));
  }
}

}  // namespace rushlight::schedule
