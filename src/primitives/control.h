#pragma once

#include "primitives/builder.h"

// Branches, and loops that end on their data, for code that is written in primitives.

namespace rushlight::primitives {

/// Gives `owner` one more receiver, of the type and shape of `like`.
Node* add_receiver(Builder& b, Node* owner, const Node* like);

/// What `taken` gives if the scalar `condition` holds, and else what `otherwise` does. Only that one runs.
Nodes branch(Builder& b, Node* condition, const std::function<Nodes()>& taken,
             const std::function<Nodes()>& otherwise);

/// Ends a loop with these results, if the scalar condition holds.
using LeaveIf = std::function<void(Node* condition, const Nodes& results)>;
/// `turn` is given each turn's values, and gives the next one's. It must call its second argument.
Nodes loop(Builder& b, const Nodes& initial, const std::function<Nodes(const Nodes&, const LeaveIf&)>& turn);

}  // namespace rushlight::primitives
