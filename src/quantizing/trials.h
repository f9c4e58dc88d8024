#pragma once

#include <functional>

#include "quantizing/calibration.h"

// How many bits the input of each convolution needs. A tensor's own error says little of that: a network may
// amplify one in its first block a hundred times more than one in its last. So they are tried.

namespace rushlight::quantizing {

/// Runs the observed module on a few inputs, and gives the change to its results over their spread.
using Trial = std::function<double()>;

/// `inputs` are in program order. One that no steps suit is left out.
std::map<const Statistics*, Steps> choose_steps(std::span<Statistics* const> inputs, const Trial& trial);

}  // namespace rushlight::quantizing
