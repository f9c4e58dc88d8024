#include "quantizing/calibration.h"

#include <c10/core/GradMode.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "archive/tensors.h"
#include "quantizing/operators.h"

namespace rushlight::quantizing {
namespace {

using ir::Kind;
using ir::Literal;
using ir::Op;

constexpr size_t kBins = size_t{1} << 16;
constexpr const char* kObserver = "<observer>";
/// Each range that is tried is this much of the last, down to a tenth of the largest number.
constexpr double kShrinking = 0.97;
constexpr int kRanges = 76;
/// Other inputs will have longer tails than the few that were seen.
constexpr double kWeightOfClipping = 8;
constexpr double kHeadroom = 4;

struct Bin {
  double value;
  double count;
};

/// Those that are not empty, nor as good as zero.
std::vector<Bin> bins_of(const std::vector<int64_t>& counts) {
  std::vector<Bin> bins;
  for (uint32_t bin = 0; bin < counts.size(); ++bin) {
    const double value = std::bit_cast<float>((bin << 16U) | 0x8000U);
    if (counts[bin] > 0 && std::abs(value) > 0x1p-100)
      bins.push_back({value, static_cast<double>(counts[bin])});
  }
  return bins;
}

/// The sum of the squared changes. A number that is neither clipped nor lost may fall anywhere in its step.
double noise_of(const std::vector<Bin>& bins, const Steps& steps, double weight_of_clipping) {
  const double lowest = static_cast<double>(steps.low) * steps.step;
  const double highest = static_cast<double>(steps.high) * steps.step;
  double noise = 0;
  for (const auto& [value, count] : bins) {
    const double clipped = value - std::clamp(value, lowest, highest);
    const bool is_lost = std::abs(value) < steps.step / 2;
    noise += count * (is_lost ? value * value
                              : weight_of_clipping * clipped * clipped + steps.step * steps.step / 12);
  }
  return noise;
}

}  // namespace

at::Tensor Statistics::pass(const at::Tensor& activations) {
  if (is_counting_) add(activations);
  if (!tried_) return activations;
  return round_to_steps(activations, tried_->step, tried_->low, tried_->high).type_as(activations);
}

void Statistics::add(const at::Tensor& activations) {
  if (!activations.is_floating_point() || !archive::is_plain(activations) || activations.dim() < -axis_ ||
      activations.numel() == 0)
    return;
  const c10::NoGradGuard no_grad;
  const at::Tensor rows = activations.detach().movedim(axis_, -1).to(at::kCPU, at::kFloat).contiguous();
  const at::Tensor squares = rows.view({-1, rows.size(-1)}).square().sum(0).to(at::kDouble);
  const at::Tensor sums = rows.view({-1, rows.size(-1)}).sum(0).to(at::kDouble);
  const std::scoped_lock lock(mutex_);
  is_finite_ = is_finite_ && squares.isfinite().all().item<bool>();
  if (!squares_.defined() || squares_.sizes() == squares.sizes()) {
    sums_ = sums_.defined() ? sums_.add(sums) : sums;
    squares_ = squares_.defined() ? squares_.add(squares) : squares;
    rows_ += rows.numel() / rows.size(-1);
  }
  if (!has_range_) return;
  counts_.resize(kBins);
  for (const float x : std::span(rows.const_data_ptr<float>(), rows.numel()))
    ++counts_[std::bit_cast<uint32_t>(x) >> 16U];
}

at::Tensor Statistics::mean_squares() const {
  return squares_.defined() ? squares_.div(rows_).to(at::kFloat) : at::Tensor();
}

bool Statistics::has_negatives() const {
  return std::ranges::any_of(bins_of(counts_), [](const Bin& bin) { return bin.value < 0; });
}

Steps Statistics::best_steps(int bits) const {
  const std::vector<Bin> bins = bins_of(counts_);
  double lowest = 0;
  double highest = 0;
  double signal = 0;
  for (const auto& [value, count] : bins) {
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
    signal += count * value * value;
  }
  const int64_t count = (int64_t{1} << bits) - 1;
  const auto steps_for = [&](double bottom, double top) {
    Steps steps{static_cast<float>((top - bottom) / static_cast<double>(count))};
    steps.low = std::llround(bottom / steps.step);
    steps.high = steps.low + count;
    steps.error = std::sqrt(noise_of(bins, steps, 1) / signal);
    return steps;
  };
  if (bits > 8) return steps_for(kHeadroom * lowest, kHeadroom * highest);
  Steps best = steps_for(lowest, highest);
  for (int range = 1; range < kRanges; ++range) {
    // Only the longer tail is cut, until it is as short as the other.
    const double limit = std::max(highest, -lowest) * std::pow(kShrinking, range);
    const Steps steps = steps_for(std::max(lowest, -limit), std::min(highest, limit));
    if (noise_of(bins, steps, kWeightOfClipping) < noise_of(bins, best, kWeightOfClipping)) best = steps;
  }
  return best;
}

std::unique_ptr<ir::Module> observe(ir::Module& module, const std::vector<Weight>& weights,
                                    runtime::Overrides& overrides, Observations& observations) {
  std::multimap<const ir::Node*, const Site*> watched;
  // Convolutions of one tensor get the same steps, so that it is stored once.
  std::map<std::pair<const ir::Value*, int64_t>, std::shared_ptr<Statistics>> shared;
  for (const Weight& weight : weights) {
    for (const Part& part : weight.parts) {
      for (const Use& use : part.uses) {
        if (!use.site->activations || observations.contains(use.site)) continue;
        // An image may come without a batch, so its channels are counted from the end.
        const bool is_filter = use.site->role == Role::Filter;
        const int64_t axis = is_filter ? 1 - part.tensor.dim() : -1;
        std::shared_ptr<Statistics>& statistics =
            shared[{value_at(*use.site->node, *use.site->activations), axis}];
        if (statistics == nullptr) statistics = std::make_shared<Statistics>(axis, is_filter);
        observations[use.site] = statistics;
        watched.emplace(use.site->node, use.site);
      }
    }
  }

  // Sites point into the module, so the nodes are added to it, and taken out again once it has been copied.
  ir::Region* body = module.arena.make_region();
  ir::Builder(module.arena, body).node(Op::Return, {module.arena.add_parameter(body, ir::Type::any())});
  module.functions.push_back({kObserver, body});
  std::vector<ir::Node*> calls;
  std::vector<std::pair<ir::Value**, ir::Value*>> replaced;
  freezing::rebuild(module, [&](ir::Node& node, ir::Builder& builder) {
    for (auto [entry, end] = watched.equal_range(&node); entry != end; ++entry) {
      const Site& site = *entry->second;
      const std::string name = kObserver + std::to_string(calls.size());
      const Place place =
          site.activations.value();  // NOLINT(*-optional-access): only such a site is watched.
      ir::Value* given = value_at(node, place);
      calls.push_back(builder.value(Op::Call, {given}, ir::Type::any())->node);
      if (site.role == Role::Filter) {
        replaced.emplace_back(&node.inputs[place.input], given);
        node.inputs[place.input] = calls.back()->output();
      }
      calls.back()->attributes = {{"callee", Literal::of_str(kObserver)},
                                  {"opaque", Literal::of_str(name)},
                                  {"arguments", Literal::of_int(1)},
                                  {"names", Literal::of_tuple({Literal::of_str("activations")})},
                                  {"keywords", Literal::of_tuple({})}};
      overrides.set(name, [statistics = observations[&site]](const runtime::Args& arguments) {
        if (!arguments[0].is(Kind::Tensor)) return runtime::Value(arguments[0]);
        return runtime::Value::of_tensor(statistics->pass(arguments[0].as_tensor()));
      });
    }
  });
  std::unique_ptr<ir::Module> observed = module.clone();
  for (ir::Node* call : calls) std::erase(call->parent->nodes, call);
  for (const auto& [input, given] : replaced) *input = given;
  module.functions.pop_back();
  return observed;
}

}  // namespace rushlight::quantizing
