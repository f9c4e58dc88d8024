#pragma once

#include <memory>

#include "autodiff/rules.h"

// Derivatives that no formula gives: those of a user's backward function, a hook, a branch and a loop.
//
// Such an operation may have several results. In the graph it is one Track, the *hub*, whose operands after
// the first are all the nodes that it uses. Each result is a Track on its value and the hub. A sweep that
// comes to a hub asks its Joint. Since a joint is told the operands anew, hubs can be copied like any Track.

namespace rushlight::autodiff {

/// What a sweep forwards carries.
enum class Carrying : uint8_t {
  Tangents,
  /// Rows of bools: whether a value depends on each variable, on the path that the call takes.
  Dependence,
};

/// In its vectors, null stands for zero or false.
class Joint {
 public:
  Joint() = default;
  Joint(const Joint&) = delete;
  Joint& operator=(const Joint&) = delete;
  virtual ~Joint() = default;

  virtual size_t result_count() const = 0;
  /// From a cotangent for each result, to one for each of the operands that are `wanted`.
  virtual Nodes pull(Builder& b, Node* hub, const Nodes& cotangents, const std::vector<bool>& wanted,
                     bool keeps_graph) const = 0;
  /// From a change for each operand to one for each result. Unless it is overridden, it refuses tangents, and
  /// has each result depend on every operand.
  virtual Nodes push(Builder& b, Node* hub, const Nodes& changes, Carrying carrying) const;
  /// It stands for the earlier turns of a loop that is still being built, so its operands are not known.
  virtual bool is_open() const { return false; }
};

Node* any_dependence(Builder& b, const Nodes& dependences);

Node* make_hub(Builder& b, std::shared_ptr<const Joint> joint, const Nodes& operands);
inline Nodes operands_of_hub(const Node* hub) { return {hub->operands.begin() + 1, hub->operands.end()}; }
Node* make_result(Builder& b, Node* hub, int index, Node* value);

/// `value`, which autograd takes to depend on `operands`. A sweep through it throws Unsupported.
Node* refuse_derivative(Builder& b, Node* value, const Nodes& operands, const char* reason);

/// Has `hook` replace the whole cotangent of a Track, after the hooks that it already has.
void add_hook(Node* track, std::function<Node*(Node* cotangent, bool keeps_graph)> hook);

/// Null for a node that is no such Track.
const primitives::Custom* custom_of(const Node* node);
/// What a Track has once `Batch::stack` has made it of `old`.
std::shared_ptr<const primitives::Custom> stacked_custom(const Node* old, int batch, Node* size);

}  // namespace rushlight::autodiff

struct rushlight::primitives::Custom {
  /// Of a hub.
  std::shared_ptr<const autodiff::Joint> joint;
  /// Of a result: which one it is.
  int result = -1;
  std::function<Node*(Node* cotangent, bool keeps_graph)> hook;
};
