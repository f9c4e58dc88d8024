#include "jit/gpu/graphs.h"

#include <algorithm>

#include "jit/gpu/capture.h"

namespace rushlight::runtime::jit::gpu {
namespace {

/// Fewer launches cost no more than a graph's.
constexpr int kLeastSteps = 3;
constexpr size_t kMostGraphs = 8;
/// After the first kMostGraphs, each capture must have been earned by so many replays.
constexpr int64_t kReplaysForCapture = 32;
/// In elements. The GPU takes longer over a larger product than the host does to launch it, and the memory
/// that libtorch took for it in a capture would stay taken.
constexpr Word kLargestOperand = 1 << 22;

bool is_large(const Product& product) {
  std::array<Word, 3> counts = {1, 1, 1};
  for (int d = 0; const auto& [extent, of_factors, of_result] : product.dimensions) {
    const auto slides = [&](int factor) {
      return std::ranges::any_of(
          product.windows, [&](const auto& window) { return window.factor == factor && window.tap == d; });
    };
    for (int factor : {0, 1}) counts[factor] *= of_factors[factor] != 0 && !slides(factor) ? extent : 1;
    counts[2] *= of_result != 0 ? extent : 1;
    ++d;
  }
  return std::ranges::max(counts) > kLargestOperand;
}

/// Then the steps belong in the user's graph.
bool is_being_captured(const Driver& driver, Handle stream) {
  int status = 0;
  return driver.is_capturing(stream, &status) != 0 || status != 0;
}

}  // namespace

void Graphs::Destroy::operator()(Handle instance) const {
  // The driver keeps one that is running until it has ended.
  const RelaxedCapture relaxed(*driver);
  driver->destroy_instance(instance);
}

bool Graphs::note_sighting(const Steps& steps) {
  const size_t hash = steps.hash();
  if (std::ranges::count(sightings_, hash) == 0) {
    sightings_[sighting_count_++ % sightings_.size()] = hash;
    return false;
  }
  return captures_ < static_cast<int64_t>(kMostGraphs) + replays_ / kReplaysForCapture &&
         std::ranges::none_of(steps.products(), is_large);
}

bool Graphs::issue(const Steps& steps, Handle stream) {
  const Driver& driver = target_.driver();
  // No call waits for another thread's capture.
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || has_failed_ || steps.size() < kLeastSteps || is_being_captured(driver, stream)) {
    lock = {};
    steps.issue(target_, stream);
    return false;
  }
  const auto settings = steps.products().empty() ? decltype(Graph::settings){} : product_settings();
  const auto found = std::ranges::find_if(graphs_, [&](const Graph& graph) {
    return graph.stream == stream && graph.settings == settings && graph.steps == steps;
  });
  if (found != graphs_.end()) {
    graphs_.splice(graphs_.begin(), graphs_, found);
    driver.check(driver.launch_graph(found->instance.get(), stream));
    ++replays_;
    return true;
  }
  // This also warms up the thread's handles of cuBLAS and cuDNN, which cannot be made in a capture.
  steps.issue(target_, stream);
  if (!note_sighting(steps)) return false;
  ++captures_;
  Handle instance = capture(steps, target_, stream);
  has_failed_ = instance == nullptr;
  if (has_failed_) return false;
  if (graphs_.size() == kMostGraphs) graphs_.pop_back();
  graphs_.push_front({stream, settings, steps, {instance, {&driver}}});
  return false;
}

}  // namespace rushlight::runtime::jit::gpu
