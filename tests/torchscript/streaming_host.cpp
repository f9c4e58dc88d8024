// Streams raw float32 samples through a voice detector twice, with a reset between, and prints each chunk's
// probability: `host FILE SAMPLES RATE CHUNK`.

#define AT_PER_OPERATOR_HEADERS
#include <ATen/ops/from_blob.h>
#include <c10/core/InferenceMode.h>
#include <rushlight/rushlight.h>

#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

int main(int /*argc*/, char** argv) {
  const rushlight::Module detector = rushlight::load(argv[1]);
  const int64_t rate = std::stol(argv[3]);
  std::vector<float> chunk(std::stoul(argv[4]));
  const c10::InferenceMode inference;
  for (int pass = 0; pass < 2; ++pass) {
    std::ifstream samples(argv[2], std::ios::binary);
    while (samples.read(reinterpret_cast<char*>(chunk.data()), std::ssize(chunk) * int64_t{sizeof(float)})) {
      const at::Tensor input = at::from_blob(chunk.data(), {std::ssize(chunk)});
      std::printf("%.9g\n", detector.forward({input, rate}).toTensor().item<double>());
    }
    detector.run_method("reset_states");
  }
}
