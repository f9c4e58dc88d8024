#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "primitives/program.h"

namespace rushlight::primitives::sweeps {

using Replacements = std::unordered_map<const Node*, Node*>;

/// Neighbours in a body, which may go in any order that gives each what it needs.
class Stretch {
 public:
  Stretch(Program& program, Body& body, Nodes nodes);

  bool contains(const Node* node) const { return members_.contains(node); }
  /// The members that must come before one: those whose values it or its body reads, and a check.
  Nodes needs(const Node& node) const;
  /// The last check that may be keeping the indices of these in range, or those of their operands, which a
  /// builder may fold into them. Null for none.
  Node* check_for(const std::vector<const Node*>& users) const;
  /// Whether a node that comes after the stretch reads it.
  bool is_handed_on(const Node* node) const { return handed_on_.contains(node); }

  /// Takes in the nodes that `build` adds with a Builder. They follow from its own, and may need this check.
  void add(Node* check, const std::function<void()>& build);
  /// Changes the uses of some members, drops those that are then of no use, and puts the rest in order. That
  /// ends its use.
  void finish(const Replacements& replacements);

  Program& program;
  Body& body;
  Nodes nodes;

 private:
  Node* check_before(const Node& node) const;

  std::unordered_set<const Node*> members_;
  std::unordered_set<const Node*> handed_on_;
  std::unordered_map<const Node*, Node*> checks_;
  const size_t first_;
  const size_t length_;
};

/// Visits each longest stretch that has a product or a scatter, anew for as long as `visit` gives true. Then
/// it drops what is dead.
void for_each_stretch(Program& program, const std::function<bool(Stretch&)>& visit);

}  // namespace rushlight::primitives::sweeps
