#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "archive/model.h"

// `rushlight.quantize`. docs/quantization.md says what it does. Its steps are:
//   sites.h, flow.h, weights.h   find the weights, and what is done with each
//   calibration.h                watches the activations, if there are inputs to run on
//   trials.h                     finds how many bits those need
//   plan.h, encode.h             choose each weight's bits and blocks, and make its codes
//   stored_activations.h         finds what else must read a convolution's input in 8 bits
//   rewrite.h                    has the program read those

namespace rushlight::quantizing {

/// A line of the report.
struct Layer {
  /// The submodule whose `weight` it is, or else the weight's own dotted name. `keep` takes either.
  std::string name;
  std::vector<int64_t> shape;
  /// A dtype's name, or "int4".
  std::string precision;
  /// How many elements share a scale. It is 0 for a scale for each channel, and for floats.
  int64_t block = 0;
  size_t bytes = 0;
  /// The norm of the change to the weight, over the weight's.
  double error = 0;
  /// Those of a calibrated convolution's input, and else 0. The error is as the weight's.
  int activation_bits = 0;
  double activation_error = 0;
  /// Why something has more bits than were asked for.
  std::string reason;
};

struct Quantized {
  archive::Model model;
  std::vector<Layer> layers;
};

/// It works on a frozen copy of a model. Throws std::invalid_argument for a wrong request, and
/// std::runtime_error for a module in training mode.
class Quantizer {
 public:
  Quantizer(const archive::Model& model, std::string_view precision, std::span<const std::string> keep);
  ~Quantizer();

  /// The model in floats, with state of its own. Calls of it are the calibration.
  archive::Model observed();
  /// It can be called once. `progress` is told how many weights are done, and of how many. `trial` repeats
  /// the first calls of the calibration on a model, and gives the change to their results over the spread of
  /// those.
  Quantized finish(const std::function<void(size_t, size_t)>& progress,
                   const std::function<double(archive::Model)>& trial);

 private:
  struct Work;
  std::unique_ptr<Work> work_;
};

}  // namespace rushlight::quantizing
