#include "options.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

namespace rushlight::opt {
namespace {

constexpr std::string_view kStageNames[] = {"ir",   "primitives", "schedule", "loops",
                                            "llvm", "assembly",   "cuda"};

constexpr std::string_view kUsage =
    R"(usage: rushlight-opt [FILE] [--PASS]... [--no-locations] [--stop-after STAGE] [OPTION]...

Reads IR text from FILE or standard input, runs the passes in order, verifying after each,
and prints the result. Given a signature, it goes on through the later stages. It also reads
the text of a primitive program or a loop program, and starts from there.

  --stop-after STAGE  ir, primitives, schedule, loops, and then llvm or assembly, or for a GPU cuda
  --input FORM        one for each parameter: 'float32[n<=512,48]', 'int64[n=100] strides=[2]',
                      'float32[3] requires_grad', int=3, float, bool, None, '(int, float32[n])'
  --slot FORM         one for each of the module's slots. A tensor may have its elements: 'int64[3]=[0,2,1]'
  --function NAME     what to lower (default: the first method)
  --grad              lower with grad mode on
  --fix-sizes         make every size a constant, as in a kernel for fixed sizes
  --gpu               compile for tensors on cuda:0, which is the default device
  --vectors NAME      portable, avx2 or avx512 (default: this processor's)
  --target NAME       compile as `rushlight build` does for that target, on x86 with those vectors
  --processor NAME    or for that one of the target's processors, such as avx512-vnni or neon-dot

passes:
)";

template <class Choice>
Choice choose(const std::string& option, const std::string& value, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, value);
  if (found == names.end()) throw UsageError(option + " cannot be '" + value + "'");
  return static_cast<Choice>(found - names.begin());
}

}  // namespace

Options read_options(std::span<char*> arguments) {
  Options options;
  bool has_path = false;
  std::optional<std::string> processor;
  for (size_t i = 0; i < arguments.size() && !options.wants_help; ++i) {
    const std::string argument = arguments[i];
    const auto value = [&]() -> std::string {
      if (++i == arguments.size()) throw UsageError(argument + " needs a value");
      return arguments[i];
    };
    const auto known = passes::named_passes();
    const auto pass = std::ranges::find_if(
        known, [&](const auto& entry) { return argument == "--" + std::string(entry.name); });
    if (argument == "--help" || argument == "-h") {
      options.wants_help = true;
    } else if (pass != known.end()) {
      options.passes.push_back(*pass);
    } else if (argument == "--no-locations") {
      options.with_locations = false;
    } else if (argument == "--stop-after") {
      options.last = choose<Stage>(argument, value(), kStageNames);
    } else if (argument == "--input" || argument == "--slot") {
      (argument == "--input" ? options.inputs : options.slots).push_back(value());
    } else if (argument == "--function") {
      options.function = value();
    } else if (argument == "--grad") {
      options.grad_enabled = true;
    } else if (argument == "--fix-sizes") {
      options.fixes_sizes = true;
    } else if (argument == "--gpu") {
      options.is_for_gpu = true;
    } else if (argument == "--vectors") {
      options.vectors = choose<codegen::Vectors>(argument, value(), codegen::kVectorNames);
    } else if (argument == "--target") {
      const std::string name = value();
      options.target = std::ranges::find(codegen::kTargets, name, &codegen::Target::name);
      if (options.target == std::end(codegen::kTargets))
        throw UsageError("--target cannot be '" + name + "'");
    } else if (argument == "--processor") {
      processor = value();
    } else if (!has_path && !argument.starts_with("--")) {
      options.path = argument;
      has_path = true;
    } else {
      throw UsageError("unexpected argument " + argument);
    }
  }
  if (processor) {
    if (options.target == nullptr) throw UsageError("--processor needs a --target");
    std::vector<std::string_view> names;
    for (const codegen::Processor& one : options.target->processors) names.push_back(one.name);
    options.processor = choose<int>("--processor", *processor, names);
  } else if (options.target != nullptr && options.target->name.starts_with("x86")) {
    options.processor = static_cast<int>(options.vectors);
  }
  return options;
}

std::string help() {
  std::ostringstream text;
  text << kUsage;
  for (const passes::NamedPass& pass : passes::named_passes())
    text << "  --" << std::left << std::setw(18) << pass.name << pass.summary << '\n';
  return text.str();
}

}  // namespace rushlight::opt
