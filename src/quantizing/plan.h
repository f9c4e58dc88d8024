#pragma once

#include <functional>

#include "quantizing/encode.h"
#include "quantizing/trials.h"

// How each weight is stored.

namespace rushlight::quantizing {

struct Choice {
  const Weight* weight = nullptr;
  /// Empty if it stays as it is. Integer codes have the weight's `order`.
  std::optional<Encoding> encoding;
  /// Why it has more bits than were asked for.
  std::string reason;
  /// For each convolution whose activations are rounded.
  std::map<const Site*, Steps> steps;
  /// For some of those, what to add to the bias so that each channel's mean stays as it was.
  std::map<const Site*, at::Tensor> shifts;
};

struct Request {
  Precision precision = Precision::Int8;
  /// Null without calibration.
  const Observations* observations = nullptr;
  Trial trial;
  /// Whether the user asks for a weight to stay.
  std::function<bool(const Weight&)> keeps;
  /// Told how many weights are done.
  std::function<void(size_t)> progress;
};

/// A choice for each weight.
std::vector<Choice> plan(const std::vector<Weight>& weights, const Request& request);

}  // namespace rushlight::quantizing
