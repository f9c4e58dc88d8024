// Steps a saved recurrent cell, `forward(x, h) -> h`, and then trains it for one step. No Python is involved.
//
//   host cell.rush WIDTH

#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>
#include <rushlight/rushlight.h>

#include <iostream>
#include <string>

namespace {

at::Tensor loss(const rushlight::Module& cell, int64_t width) {
  at::Tensor h = at::zeros({1, width});
  for (int step = 0; step < 3; ++step) h = cell.forward({at::ones({1, width}), h}).toTensor();
  return h.square().sum();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: host FILE WIDTH\n";
    return 2;
  }
  try {
    const rushlight::Module cell = rushlight::load(argv[1]);
    const int64_t width = std::stoll(argv[2]);
    const at::Tensor before = loss(cell, width);
    before.backward();
    for (const at::Tensor& parameter : cell.parameters()) parameter.detach().sub_(parameter.grad(), 0.01);
    std::cout << before.item<float>() << ' ' << loss(cell, width).item<float>() << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
