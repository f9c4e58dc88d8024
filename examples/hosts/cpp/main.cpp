// Trains a saved cell with libtorch's optimizer, and then runs a frozen copy. It prints the loss before and
// after.
//
//   host cell.rush

#include <rushlight/rushlight.h>
#include <torch/optim/sgd.h>

#include <iostream>

namespace {

torch::Tensor loss(const rushlight::Module& cell) {
  const int64_t width = cell.attr("width").toInt();
  torch::Tensor h = torch::zeros({1, width});
  for (int step = 0; step < 3; ++step) h = cell.forward({torch::ones({1, width}), h}).toTensor();
  return h.square().sum();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: host FILE\n";
    return 2;
  }
  try {
    const rushlight::Module cell = rushlight::load(argv[1]);
    std::cout << loss(cell).item<float>() << '\n';

    torch::optim::SGD optimizer(cell.parameters(), torch::optim::SGDOptions(0.01).momentum(0.9));
    for (int step = 0; step < 10; ++step) {
      optimizer.zero_grad();
      loss(cell).backward();
      optimizer.step();
    }

    const rushlight::Module frozen = cell.freeze();
    const c10::InferenceMode inference;
    std::cout << loss(frozen).item<float>() << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
