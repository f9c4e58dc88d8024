// Functions as values, cancellation, threads and errors, on the `Tools` and the decoder of test_hosts.py.

#include <ATen/ops/arange.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randn.h>
#include <rushlight/rushlight.h>

#include <chrono>
#include <iostream>
#include <thread>

#include "expect.h"

namespace {

using c10::IValue;
using rushlight::Module;
using rushlight::ProgramError;

template <class Action>
std::string raised(const Action& action) {
  try {
    action();
  } catch (const ProgramError& error) {
    return error.type();
  }
  return "nothing";
}

void check_lambdas(const Module& tools) {
  const at::Tensor x = at::arange(3.0);
  const auto add = rushlight::callable([](double a, double b) { return a + 10 * b; });
  EXPECT(tools.forward({x.clone(), x, add}).toTensor().equal(x.mul(11)));
  EXPECT(
      tools.run_method("twice", x, [](const at::Tensor& t) { return t.mul(3); }).toTensor().equal(x.mul(9)));
  const auto general = [](const std::vector<IValue>& inputs, const rushlight::Kwargs& kwargs) {
    return IValue(inputs.at(0).toTensor().mul(kwargs.at("by").toInt()));
  };
  EXPECT(tools.run_method("by_keyword", x, general).toTensor().equal(x.mul(7)));
  EXPECT(tools.run_method("twice", x, tools.get_method("gate"))
             .toTensor()
             .allclose(tools.run_method("gate", tools.run_method("gate", x)).toTensor()));

  const IValue shift = tools.run_method("shifter", 2.0);
  EXPECT(rushlight::call(shift, {x}).toTensor().equal(x.add(2)));
  EXPECT(tools.run_method("twice", x, shift).toTensor().equal(x.add(4)));
}

void check_streaming(const Module& decoder) {
  std::vector<int64_t> tokens;
  const auto take = [&](int64_t token) {
    tokens.push_back(token);
    return tokens.size() < 5;
  };
  EXPECT(decoder.run_method("forward", at::arange(4).unsqueeze(0), 100, take).toInt() == 4 + 5);
  for (const int64_t token : tokens) std::cout << token << ' ';
}

void check_lambdas_that_fail(const Module& tools) {
  const at::Tensor x = at::arange(3.0);
  EXPECT(throws<ProgramError>("takes 2 arguments but 1",
                              [&] { tools.run_method("twice", x, [](double, double) {}); }));
  EXPECT(throws<ProgramError>("cannot take a Tensor", [&] { tools.run_method("twice", x, [](bool) {}); }));
  EXPECT(throws<ProgramError>("no keyword",
                              [&] { tools.run_method("by_keyword", x, [](const at::Tensor&) {}); }));
  EXPECT(throws<ProgramError>("mine", [&] {
    tools.run_method("twice", x, [](const at::Tensor&) { throw std::logic_error("mine"); });
  }));
  const auto refuse = [](const at::Tensor&) -> at::Tensor { throw ProgramError("ValueError", "no"); };
  EXPECT(tools.run_method("attempt", x, refuse).toTensor().equal(x.neg()));
  EXPECT(raised([&] { rushlight::call(1, {}); }) == "TypeError");
}

void check_errors(const Module& tools) {
  const at::Tensor indices = at::arange(4);
  for (int repeat = 0; repeat < 3; ++repeat) {
    EXPECT(tools.run_method("pick", at::ones({4}), indices, 1).isTensor());
    EXPECT(raised([&] { tools.run_method("pick", at::ones({3}), indices, 1); }) == "IndexError");
    EXPECT(throws<ProgramError>("ZeroDivisionError",
                                [&] { tools.run_method("pick", at::ones({4}), indices, 0); }));
  }
  EXPECT(tools.run_method("descend", 100).toInt() == 100);
  EXPECT(raised([&] { tools.run_method("descend", -1); }) == "RecursionError");
  EXPECT(raised([&] { tools.run_method("gate", "text"); }) == "TypeError");
}

void check_cancellation(const Module& tools) {
  const rushlight::Cancellation stop;
  {
    const rushlight::Cancellation::Scope scope(stop);
    const rushlight::Cancellation::Scope inner{rushlight::Cancellation()};
    EXPECT(tools.run_method("spin", at::ones({4}), 6.0).isTensor());
    const std::jthread canceller([stop] {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      stop.cancel();
    });
    EXPECT(throws<rushlight::Cancelled>("cancelled", [&] { tools.run_method("spin", at::ones({4}), 1e9); }));
    EXPECT(throws<rushlight::Cancelled>("cancelled", [&] { tools.run_method("descend", 1); }));
  }
  EXPECT(tools.run_method("spin", at::ones({4}), 6.0).isTensor());
}

/// Each rank and dtype is a new kernel, so some are being built while others run.
void check_threads(const Module& tools, bool has_machine_code) {
  const auto call_a_while = [&](int number) {
    for (int call = 0; call < 100; ++call) {
      const std::vector<int64_t> shape(1 + number % 4, 2 + call % 5);
      const at::Tensor x = at::randn(shape, number < 4 ? at::kFloat : at::kDouble);
      EXPECT(tools.run_method("gate", x).toTensor().allclose(x.mul(2).add(1).tanh(), 1e-4, 1e-5));
    }
  };
  do {
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (int number = 0; number < 8; ++number) threads.emplace_back(call_a_while, number);
  } while (rushlight::explain(tools).find("being compiled") != std::string::npos);
  call_a_while(0);
  EXPECT(has_machine_code == (rushlight::explain(tools).find("kernel: ran") != std::string::npos));
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const Module tools = rushlight::load(argv[1]);
  check_threads(tools, std::string_view(argv[2]) != "off");
  check_lambdas(tools);
  check_lambdas_that_fail(tools);
  check_streaming(rushlight::load(argv[3]));
  check_errors(tools);
  check_cancellation(tools);
  // A kernel is still being built at the exit.
  rushlight::load(argv[1]).run_method("gate", at::ones({2, 3, 2, 3, 2}));
  return failures;
}
