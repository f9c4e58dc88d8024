#pragma once

#include "autodiff/custom.h"
#include "primitives/control.h"

// Derivatives through branches and loops that depend on the data.
//
// Control carries only plain values. A Junction notes which tracked ones they stood for, and gives the
// receivers a joint. A sweep through that joint *replays* the control: it writes a copy of its body, and
// sweeps inside each path of the copy. A loop's joint stands for all the turns before the present one.

namespace rushlight::autodiff {

class Crossing;

class Junction {
 public:
  /// For a Block that has been closed, or a Loop whose body has just been opened.
  Junction(Builder& b, Node* owner);

  /// One of the owner's receivers, tracked.
  Node* follow(Node* receiver);
  /// To be called once the owner has its operands and all its jumps, which may be tracked until then.
  void close();

 private:
  Builder* b_;
  std::shared_ptr<Crossing> crossing_;
  Node* hub_;
};

/// Whether it is the hub of a junction.
bool is_control(const Node* node);
/// A receiver is another node than what was passed to it. So this throws Unsupported if the variable is one,
/// and the outputs may depend on what was passed in another way than through it.
void check_variable(Node* variable, const Nodes& outputs);

/// Like primitives::loop and Builder::repeat. With `follows`, the floats that they carry are tracked.
Nodes loop(Builder& b, const Nodes& initial, bool follows,
           const std::function<Nodes(const Nodes&, const primitives::LeaveIf&)>& turn);
Nodes repeat(Builder& b, Node* count, Nodes initial, bool follows,
             const std::function<Nodes(Node*, const Nodes&)>& turn);

}  // namespace rushlight::autodiff
