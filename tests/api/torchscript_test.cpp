// One program that holds TorchScript and rushlight, and a file that needs a library of operators.

#include <rushlight/rushlight.h>
#include <torch/script.h>

#include "expect.h"

namespace {

/// Written once for both, as a host that is being moved over would be.
template <class Module>
torch::Tensor run(Module& module, const torch::Tensor& x) {
  module.eval();
  module.to(torch::kCPU);
  const auto& arguments = module.get_method("forward").function().getSchema().arguments();
  EXPECT(arguments.size() == 2 && arguments[1].name() == "x" &&
         *arguments[1].type() == *c10::TensorType::get());
  EXPECT(module.hasattr("gain") && module.attr("gain").toDouble() == 3 &&
         module.attr("absent", 1).toInt() == 1);
  std::vector<torch::jit::IValue> inputs;
  inputs.emplace_back(x);
  const torch::NoGradGuard no_grad;
  return module.forward(inputs).toTensor();
}

}  // namespace

int main(int /*argc*/, char** argv) {
  EXPECT(throws<rushlight::ArchiveError>("not registered: workshop::load_balance",
                                         [&] { rushlight::load(argv[1]); }));
  EXPECT(throws<std::runtime_error>("absent.so", [&] { rushlight::load_library("absent.so"); }));
  rushlight::load_library(argv[2]);
  rushlight::Module ours;
  ours = rushlight::load(argv[1], torch::kCPU);

  torch::jit::Module old("Balanced");
  old.register_attribute("training", c10::BoolType::get(), true);
  old.register_attribute("gain", c10::FloatType::get(), 3.0);
  old.define("def forward(self, x):\n  return (x - x.mean()) * self.gain\n");

  const torch::Tensor x = torch::randn({5});
  EXPECT(run(ours, x).allclose(run(old, x)));
  return failures;
}
