// Streams audio through one model under TorchScript and under rushlight, in turns: `host OLD NEW`.
// Prints the least seconds that each took for a chunk, and the largest difference between their results.

#include <ATen/Parallel.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/randn.h>
#include <c10/core/InferenceMode.h>
#include <rushlight/rushlight.h>
#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/serialization/import.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <limits>
#include <vector>

namespace {

constexpr int64_t kRate = 16000;
constexpr int64_t kChunk = 512;
constexpr int64_t kChunks = 100;
constexpr int kRounds = 30;

template <class Module>
at::Tensor stream(Module& detector, const std::vector<at::Tensor>& chunks, double& least_seconds) {
  std::vector<at::Tensor> results;
  results.reserve(chunks.size());
  const auto start = std::chrono::steady_clock::now();
  detector.run_method("reset_states");
  for (const at::Tensor& chunk : chunks) results.push_back(detector.forward({chunk, kRate}).toTensor());
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  least_seconds = std::min(least_seconds, taken.count() / kChunks);
  return at::cat(results);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  at::set_num_threads(1);
  torch::jit::Module theirs = torch::jit::load(argv[1]);
  rushlight::Module ours = rushlight::load(argv[2]);
  const c10::InferenceMode inference;
  const std::vector<at::Tensor> chunks = at::randn({kChunks, 1, kChunk}).mul(0.1).unbind();
  double their_seconds = std::numeric_limits<double>::infinity();
  double our_seconds = their_seconds;
  double difference = 0;
  for (int round = 0; round < kRounds; ++round) {
    const at::Tensor expected = stream(theirs, chunks, their_seconds);
    difference =
        std::max(difference, stream(ours, chunks, our_seconds).sub(expected).abs().max().item<double>());
  }
  std::printf("%g %g %g\n", their_seconds, our_seconds, difference);
}
