#include "lowering/equal_sizes.h"

namespace rushlight::lowering {
namespace {

using namespace primitives;

bool sums_into_rows(const Node& node) {
  return node.prim == Prim::Scatter && node.as<payload::Scatter>().combine != Prim::Update;
}

/// Classes of words, of which one is that of the constants.
class Classes {
 public:
  static constexpr int kConstant = -1;

  explicit Classes(const Program& program) : program_(program) {}

  void join(int a, int b) {
    const int first = first_of(a);
    const int second = first_of(b);
    if (first != second) earlier_[std::max(first, second)] = std::min(first, second);
  }

  void learn(const Node& guard) {
    if (guard.prim == Prim::And) {
      for (const Node* part : guard.operands) learn(*part);
    }
    if (guard.prim != Prim::Eq || !guard.operands[0]->is_index()) return;
    const Polynomial gap = guard.operands[0]->polynomial - guard.operands[1]->polynomial;
    const Polynomial::Terms& terms = gap.terms();
    if (terms.size() != 2) return;
    // Sizes are positive, so what both sides have cancels.
    std::vector<int> rest[2];
    for (const size_t side : {0, 1})
      std::ranges::set_difference(terms[side].first, terms[1 - side].first, std::back_inserter(rest[side]));
    if (rest[0].size() < rest[1].size()) std::swap(rest[0], rest[1]);
    const auto is_argument = [&](int id) { return program_.nodes[id].prim == Prim::Argument; };
    const auto word_of = [&](int id) { return program_.nodes[id].as<payload::InWord>().word; };
    if (rest[0].size() != 1 || !is_argument(rest[0][0])) return;
    if (rest[1].empty()) {
      join(word_of(rest[0][0]), kConstant);
    } else if (is_argument(rest[1][0]) && terms[0].second == -terms[1].second) {
      join(word_of(rest[0][0]), word_of(rest[1][0]));
    }
  }

  EqualSizes result() const {
    EqualSizes sizes;
    for (const auto& [word, unused] : earlier_) {
      if (const int first = first_of(word); first == kConstant) {
        sizes.constants.insert(word);
      } else {
        sizes.firsts[word] = first;
      }
    }
    return sizes;
  }

 private:
  int first_of(int word) const {
    while (earlier_.contains(word)) word = earlier_.at(word);
    return word;
  }

  const Program& program_;
  std::map<int, int> earlier_;
};

}  // namespace

EqualSizes find_equal_sizes(const Program& program, std::span<const int> coordinates) {
  if (std::ranges::none_of(program.nodes, sums_into_rows)) return {};
  Classes classes(program);
  for (const int word : coordinates) classes.join(word, Classes::kConstant);
  for (const Node* guard : program.guards) classes.learn(*guard);
  return classes.result();
}

}  // namespace rushlight::lowering
