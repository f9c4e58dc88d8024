#pragma once

#include <span>

#include "primitives/node.h"

namespace rushlight::primitives {

/// The operands and the receivers of a Sweep, by the names that primitives.def gives them.
struct SweepParts {
  static constexpr size_t kSettings = 4;
  static constexpr size_t kParameters = 3;

  explicit SweepParts(const Node& sweep)
      : count(sweep.operands[0]),
        span(sweep.operands[1]),
        block(sweep.operands[2]),
        keys(sweep.operands[3]),
        initial(std::span(sweep.operands).subspan(kSettings)),
        results(std::span(sweep.as<payload::Control>().receivers).first(initial.size())),
        task(sweep.as<payload::Control>().receivers[initial.size()]),
        first_row(sweep.as<payload::Control>().receivers[initial.size() + 1]),
        rows(sweep.as<payload::Control>().receivers[initial.size() + 2]) {}

  Node* count;
  Node* span;
  Node* block;
  Node* keys;
  std::span<Node* const> initial;
  std::span<Node* const> results;
  Node* task;
  Node* first_row;
  Node* rows;
};

/// Whether it stands in the body of a Sweep.
inline bool is_swept(const Node& node) {
  return node.parent != nullptr && node.parent->owner != nullptr && node.parent->owner->prim == Prim::Sweep;
}

}  // namespace rushlight::primitives
