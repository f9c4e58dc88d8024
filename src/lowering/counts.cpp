#include "lowering/counts.h"

namespace rushlight::lowering {
namespace {

using namespace primitives;

/// Larger than the widths that it could be compared with, and equal to none.
constexpr int64_t kGuess = 10'007;
/// Enough for the distances that `cdist` takes by a product.
constexpr int64_t kMostCheapTerms = 8;

bool is_costly_itself(const Node& node) {
  if (const auto* sum = node.find<payload::Contraction>())
    return count_hint({sum->space.begin() + sum->free, sum->space.end()}) > kMostCheapTerms;
  return node.prim == Prim::Attend || node.prim == Prim::Parameter ||
         info(node.prim).family == Family::Control;
}

template <class Visit>
void for_each_source(const Node& node, const Visit& visit) {
  std::ranges::for_each(node.operands, visit);
  for_each_extent(node, visit);
}

}  // namespace

std::vector<bool> Counts::find_costly() const {
  std::vector<bool> costly(b_.program().nodes.size());
  for (const Node& node : b_.program().nodes) {
    bool is_costly = is_costly_itself(node);
    for_each_source(node, [&](const Node* source) { is_costly |= costly[source->id]; });
    costly[node.id] = is_costly;
  }
  return costly;
}

Node* Counts::expect(Node* computed) {
  require(computed->batches == 0, "each row of a batch has a size of its own");
  const size_t place = std::ranges::find(computed_, computed) - computed_.begin();
  if (place == computed_.size()) {
    require(place < kMost && !find_costly()[computed->id], "a size depends on much that the region computes");
    words.push_back(b_.program().add_words(2));
    computed_.push_back(computed);
    arguments_.push_back(
        b_.argument(words.back(), Element::Int64, place < examples_.size() ? examples_[place] : kGuess));
  }
  const payload::InWord answer{words[place] + 1};
  const auto tells = [&](const Node* node) {
    return node->prim == Prim::Yield && node->as<payload::InWord>().word == answer.word;
  };
  if (std::ranges::none_of(b_.current().nodes, tells))
    b_.append(b_.make({.prim = Prim::Yield, .operands = {computed}, .payload = answer}));
  b_.check(b_.eq(computed, arguments_[place]), Status::RarePath);
  return arguments_[place];
}

size_t Counts::put_first() {
  if (empty()) return 0;
  Nodes& nodes = b_.program().main.nodes;
  const std::vector<bool> costly = find_costly();
  const auto checks_count = [&](const Node* node) {
    return node->prim == Prim::Check &&
           std::ranges::any_of(node->operands[0]->operands,
                               [&](Node* side) { return std::ranges::count(arguments_, side) > 0; }) &&
           node->operands[0]->prim == Prim::Eq;
  };
  // The checks before a count go with it, since they keep its gathers inside their tensors.
  std::vector<bool> goes_first(costly.size());
  for (auto node = std::find_if(nodes.rbegin(), nodes.rend(), checks_count); node != nodes.rend(); ++node) {
    if (info((*node)->prim).family == Family::Effect && !costly[(*node)->id]) goes_first[(*node)->id] = true;
    if (goes_first[(*node)->id])
      for_each_source(**node, [&](const Node* source) { goes_first[source->id] = true; });
  }
  const auto is_first = [&](const Node* node) { return goes_first[node->id]; };
  Nodes first;
  std::ranges::copy_if(nodes, std::back_inserter(first), is_first);
  std::erase_if(nodes, is_first);
  nodes.insert(nodes.begin(), first.begin(), first.end());
  return first.size();
}

std::vector<int64_t> Counts::examples() const {
  std::vector<int64_t> examples;
  for (const Node* argument : arguments_) examples.push_back(argument->hint);
  return examples;
}

bool Counts::lead_to_sums() const {
  const auto& nodes = b_.program().nodes;
  return std::any_of(nodes.begin() + first_node(), nodes.end(), [](const Node& node) {
    return node.prim == Prim::Scatter && node.as<payload::Scatter>().combine != Prim::Update &&
           is_float(node.element);
  });
}

}  // namespace rushlight::lowering
