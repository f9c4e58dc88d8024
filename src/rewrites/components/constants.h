#pragma once

#include <set>
#include <unordered_map>

#include "primitives/program.h"
#include "rewrites/components/circumstances.h"

namespace rushlight::primitives::components {

/// Works out the elements of what follows from the module's constants by views and pointwise work.
class Constants {
 public:
  struct Table {
    /// In row-major order.
    std::vector<Word> elements;
    /// Of the inputs that they follow from.
    std::set<int> words;
    /// An Iota is among its sources, as for a mask or the basis of a Jacobian.
    bool counts = false;
  };

  explicit Constants(const Circumstances& circumstances) : circumstances_(circumstances) {}

  /// Null unless they can be known.
  const Table* find(const Node& node, int depth = 0);
  /// Whether `find` has given them.
  bool has(const Node& node) const {
    const auto found = tables_.find(&node);
    return found != tables_.end() && found->second;
  }

 private:
  std::optional<Table> evaluate(const Node& node, int depth);
  std::optional<Table> read(const Node& input) const;

  const Circumstances& circumstances_;
  std::unordered_map<const Node*, std::optional<Table>> tables_;
};

/// What it is a view of, or else itself.
template <class AnyNode>
AnyNode* source_of(AnyNode* node) {
  while (node->prim == Prim::View) node = node->operands[0];
  return node;
}

/// The strides of a row-major tensor whose sizes are constants.
std::vector<int64_t> row_major_strides(const Shape& shape);
/// `first` plus each sum of a multiple of each step, from 0 up to its count, in row-major order.
std::vector<int64_t> offsets_of(int64_t first, std::span<const int64_t> counts,
                                std::span<const int64_t> steps);

}  // namespace rushlight::primitives::components
