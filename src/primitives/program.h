#pragma once

#include <deque>
#include <span>

#include "primitives/node.h"

// A functional program over tensors, in SSA form with structured control. See primitives.def.

namespace rushlight::primitives {

struct Program {
  Program() = default;
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  /// Gives the node its id. It is in no body yet.
  Node* add(Node node);
  /// Makes room for more words in a call, and gives the first of them.
  int add_words(int count) { return (word_count += count) - count; }

  int word_count = 0;
  /// The invariants and inputs, then the conditions on them under which the rest is right.
  Body prologue;
  Nodes guards;
  Body main;

  std::deque<Node> nodes;
  std::deque<Body> bodies;
};

/// Calls `visit` on every node under `body`, each before the nodes inside it.
template <class Visit>
void walk(const Body& body, const Visit& visit) {
  for (Node* node : body.nodes) {
    visit(*node);
    if (const Body* inner = body_of(*node)) walk(*inner, visit);
  }
}

/// Drops what no effect or guard needs, parameters and summaries included.
void remove_dead_code(Program& program);

/// Whether the guards hold for a call with these words. Machine code tests the same, faster.
bool guards_hold(const Program& program, std::span<const Word> words);

}  // namespace rushlight::primitives
