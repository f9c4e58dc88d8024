#include "quantizing/trials.h"

namespace rushlight::quantizing {
namespace {

/// The fastest first. With 7, no sum of two products leaves 16 bits, which AVX2 needs. With 13, a sum of 2048
/// fits in 32.
constexpr int kBits[] = {7, 8, 13};
/// To a tensor itself. It decides alone for a branch that the trials do not take.
constexpr double kMostError = 0.1;
/// To the results, by one tensor.
constexpr double kMostChange = 0.03;

/// The fewest bits above `above` that suit the tensor itself.
std::optional<Steps> next_steps(const Statistics& input, int above) {
  for (const int bits : kBits) {
    if (bits <= above || (bits < 8 && input.has_negatives())) continue;
    if (const Steps steps = input.best_steps(bits); steps.error <= kMostError) return steps;
  }
  return std::nullopt;
}

class Search {
 public:
  explicit Search(const Trial& trial) : trial_(trial) {}

  /// Few tensors matter, so whole runs of them are cleared at once, and the others are halved.
  void refine(std::span<Statistics* const> inputs) {
    if (inputs.empty() || is_harmless(inputs)) return;
    if (inputs.size() > 1) {
      refine(inputs.first(inputs.size() / 2));
      refine(inputs.subspan(inputs.size() / 2));
    } else if (const std::optional<Steps> finer = next_steps(*inputs[0], steps.at(inputs[0]).bits())) {
      steps[inputs[0]] = *finer;
      refine(inputs);
    } else {
      steps.erase(inputs[0]);
    }
  }

  std::map<const Statistics*, Steps> steps;

 private:
  bool is_harmless(std::span<Statistics* const> inputs) const {
    for (Statistics* input : inputs) input->try_steps(steps.at(input));
    const double change = trial_();
    for (Statistics* input : inputs) input->try_steps(std::nullopt);
    return change <= kMostChange;
  }

  const Trial& trial_;
};

}  // namespace

std::map<const Statistics*, Steps> choose_steps(std::span<Statistics* const> inputs, const Trial& trial) {
  Search search(trial);
  std::vector<Statistics*> candidates;
  for (Statistics* input : inputs) {
    const std::optional<Steps> steps = next_steps(*input, 0);
    if (steps && search.steps.emplace(input, *steps).second) candidates.push_back(input);
  }
  search.refine(candidates);
  return std::move(search.steps);
}

}  // namespace rushlight::quantizing
