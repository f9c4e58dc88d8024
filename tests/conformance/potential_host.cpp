// Gets forces as a molecular dynamics engine does. Each line of standard input is a molecule: x, y, z and the
// element of each atom. Each gives two lines of an energy and its forces: by `backward`, then by the model.

#include <ATen/ops/tensor.h>
#include <rushlight/rushlight.h>

#include <iostream>
#include <iterator>
#include <sstream>

namespace {

void print(const at::Tensor& energy, const at::Tensor& forces) {
  std::cout << energy.item<double>();
  const at::Tensor flat = forces.flatten();
  for (int64_t index = 0; index < flat.numel(); ++index) std::cout << ' ' << flat[index].item<double>();
  std::cout << '\n';
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const rushlight::Module model = rushlight::load(argv[1]);
  std::cout.precision(17);
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    const std::vector<float> numbers(std::istream_iterator<float>(words), {});
    const at::Tensor atoms = at::tensor(numbers).view({-1, 4});
    const at::Tensor elements = atoms.select(1, 3).to(at::kLong);

    const at::Tensor positions = atoms.narrow(1, 0, 3).clone().requires_grad_();
    const at::Tensor energy = model.forward({positions, elements}).toTensor();
    energy.backward();
    print(energy, positions.grad().neg());

    const auto both = model.run_method("energy_and_forces", positions.detach(), elements).toTuple();
    print(both->elements()[0].toTensor(), both->elements()[1].toTensor());
  }
}
