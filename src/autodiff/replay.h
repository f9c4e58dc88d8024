#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "autodiff/rules.h"

namespace rushlight::autodiff {

/// What is known of a Block or a Loop whose receivers are tracked.
struct Passage {
  Node* owner = nullptr;
  Nodes receivers;
  /// For each of those: the same, tracked, or null.
  Nodes followed;
  /// What each jump to the owner passes, as it was tracked.
  std::map<const Node*, Nodes> passed;
  /// The tracked nodes that those are made of, and that make no sense outside the body.
  std::unordered_set<const Node*> inside;
  /// The nodes from outside, plain or tracked, that the body and those use.
  Nodes free;

  /// Works out the last two.
  void survey();
};

/// Sweeps hold a receiver's value *padded* to the limits of its sizes, so that its shape is the same in every
/// turn and on every path. `value` may be a scalar that stands for a tensor that is never read.
Node* padded(Builder& b, Node* value, const Node* receiver);
Node* cropped(Builder& b, Node* value, const Shape& shape);

/// One copy of a passage's body, for other values of what it uses.
class Replay {
 public:
  /// `values` take the place of the free nodes.
  Replay(Builder& b, const Passage& passage, const Nodes& values);

  /// For a turn of a loop: the padded values of its receivers.
  void start_from(const Nodes& state);
  /// Writes the copy in a Block, and gives that. At each jump to the owner, `arrive` is given what it passes,
  /// padded, and gives the Block's results, which are like `models`.
  Node* run(const Nodes& models, const std::function<Nodes(const Nodes&)>& arrive);

 private:
  Node* copy_of(Node* old);
  /// Not yet in the program.
  Node renamed(const Node& old);
  void copy_body(const primitives::Body& body);
  void copy_jump(const Node& jump);
  void copy_control(const Node& old);
  void copy_value(const Node& old);

  Builder& b_;
  const Passage& passage_;
  std::unordered_map<const Node*, Node*> copies_;
  Node* block_ = nullptr;
  std::function<Nodes(const Nodes&)> arrive_;
};

}  // namespace rushlight::autodiff
