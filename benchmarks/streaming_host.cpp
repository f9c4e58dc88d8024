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
#include <cstdio>
#include <ctime>
#include <limits>
#include <vector>

namespace {

constexpr int64_t kRate = 16000;
constexpr int64_t kChunk = 512;
constexpr int64_t kChunks = 100;
constexpr int kRounds = 30;

/// Other work on the machine disturbs this less than it does the clock.
double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

template <class Module>
at::Tensor stream(Module& detector, const std::vector<at::Tensor>& chunks, double& least_seconds) {
  std::vector<at::Tensor> results;
  results.reserve(chunks.size());
  const double start = thread_seconds();
  detector.run_method("reset_states");
  for (const at::Tensor& chunk : chunks) results.push_back(detector.forward({chunk, kRate}).toTensor());
  least_seconds = std::min(least_seconds, (thread_seconds() - start) / kChunks);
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
