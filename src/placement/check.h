#pragma once

#include <functional>
#include <string>
#include <vector>

#include "jit/program.h"

namespace rushlight::runtime::placement {

/// What the host supplies, so that a program can run on tensors that have devices and sizes and no elements.
struct Simulation {
  /// New such copies of the arguments, followed by the state.
  std::function<std::vector<Value>()> make_inputs;
  /// How often so far an operator has made up a number or a size that depends on elements.
  std::function<int64_t()> count_guesses;
};

/// Follows a method down every path that the elements of its tensors could choose, and throws the
/// PlacementError of the first operation that mixes devices. Throws any other error that no choice avoids.
/// Gives a sentence for each part that it could not examine.
std::vector<std::string> check(const Program& program, const ir::Method& method,
                               const Simulation& simulation);

}  // namespace rushlight::runtime::placement
