// Exercises rushlight::Module on the file that test_hosts.py saves. Prints each check that fails.

#include <ATen/ops/ones.h>
#include <c10/core/InferenceMode.h>
#include <rushlight/rushlight.h>

#include <iostream>
#include <sstream>
#include <thread>

namespace {

int failures = 0;

#define EXPECT(condition) (void)((condition) || (++failures, std::cerr << __LINE__ << ": " #condition "\n"))

template <class Error, class Action>
bool throws(std::string_view text, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return std::string_view(error.what()).find(text) != std::string_view::npos;
  }
  return false;
}

at::Tensor step(const rushlight::Module& cell) {
  return cell.forward({at::ones({1, 4}), at::ones({1, 4})}).toTensor();
}

void check_methods(const rushlight::Module& cell) {
  const at::Tensor x = at::ones({1, 4});
  EXPECT(cell.run_method("forward", x, x).toTensor().equal(step(cell)));
  EXPECT(cell.forward({x}, {{"h", x}}).toTensor().equal(step(cell)));
  EXPECT(cell.get_methods().at(0).parameters().at(1).name == "h");
  EXPECT(!cell.find_method("absent"));
  EXPECT(throws<std::exception>("'h'", [&] { cell.forward({x, "text"}); }));
  EXPECT(throws<std::exception>("self.mix(x)", [&] { cell.forward({at::ones({5}), x}); }));
}

void check_attributes(rushlight::Module cell) {
  EXPECT(cell.named_parameters().at(0).name == "mix.weight" && cell.parameters(false).empty());
  EXPECT(cell.named_children().at(0).value.class_name() == "Linear");
  EXPECT(cell.attr("squash").toStringRef() == "tanh");
  EXPECT(throws<std::invalid_argument>("rushlight.Attribute", [&] { cell.setattr("squash", "none"); }));
  EXPECT(throws<std::invalid_argument>("float", [&] { cell.setattr("gain", "text"); }));
  EXPECT(throws<std::invalid_argument>("mix.absent", [&] { cell.attr("mix.absent"); }));

  const rushlight::Module copy = cell.clone();
  cell.setattr("gain", 2.0);
  EXPECT(step(cell).allclose(step(copy).mul(2)));
  cell.attr("mix.bias").toTensor().detach().add_(1);
  EXPECT(!cell.attr("mix.bias").toTensor().equal(copy.attr("mix.bias").toTensor()));
}

void check_freezing_and_saving(rushlight::Module cell) {
  EXPECT(throws<std::runtime_error>("eval", [&] { rushlight::freeze(cell); }));
  cell.eval();
  EXPECT(!cell.named_children().at(0).value.is_training());
  std::stringstream stream;
  rushlight::freeze(cell).save(stream, {{"note", "text"}});
  const at::Tensor expected = step(cell);

  const c10::InferenceMode inference;
  rushlight::ExtraFilesMap extra_files;
  const rushlight::Module frozen = rushlight::load(stream, std::nullopt, extra_files);
  EXPECT(step(frozen).allclose(expected, 1e-4, 1e-5) && frozen.parameters().empty() &&
         extra_files["note"] == "text");
  std::istringstream truncated(stream.str().substr(0, 100));
  EXPECT(throws<rushlight::ArchiveError>("truncated", [&] { rushlight::load(truncated); }));
}

void check_threads(const rushlight::Module& cell) {
  {
    std::vector<std::jthread> threads(8);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int call = 0; call < 100; ++call) step(cell);
      });
    }
  }
  EXPECT(cell.attr("calls").toInt() == 800);
}

void check_overriding(rushlight::Module cell) {
  const at::Tensor own = step(cell);
  rushlight::override(cell, "Linear",
                      [](const std::vector<c10::IValue>& inputs, const rushlight::Kwargs& settings) {
                        const at::Tensor zero = inputs.at(2).toTensor().mul(0);
                        return inputs.at(0).toTensor().mul(settings.at("in_features").toInt()).add(zero);
                      });
  const at::Tensor expected = at::ones({1, 4}).mul(5).tanh();
  EXPECT(step(cell).allclose(expected) && step(cell.clone()).allclose(expected));
  std::stringstream stream;
  cell.save(stream);
  EXPECT(step(rushlight::load(stream)).allclose(own));
  EXPECT(throws<std::invalid_argument>("has Linear", [&] { rushlight::override(cell, "Conv2d", {}); }));
  rushlight::override(cell, "Linear", [](const auto&, const auto&) { return c10::IValue(1); });
  EXPECT(throws<rushlight::ProgramError>("returned int", [&] { step(cell); }));
  rushlight::override(cell, "Linear", {});
  EXPECT(step(cell).allclose(own));
}

}  // namespace

int main(int /*argc*/, char** argv) {
  check_methods(rushlight::load(argv[1]));
  check_attributes(rushlight::load(argv[1]));
  check_freezing_and_saving(rushlight::load(argv[1]));
  check_threads(rushlight::load(argv[1]));
  check_overriding(rushlight::load(argv[2]));
  return failures;
}
