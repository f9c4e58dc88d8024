#include "aot/library.h"

#include <cstring>
#include <stdexcept>

#include "aot/embedded.h"
#include "aot/spelling.h"
#include "aot/tabulate.h"
#include "aot/texts.h"
#include "aot/tied_weights.h"

namespace rushlight::aot {
namespace {

/// It follows the checksum in a file of weights, for whoever looks inside.
constexpr std::string_view kWeightsLabel = "weights of a library from `rushlight build`\n";
static_assert(sizeof(Word) + kWeightsLabel.size() <= table::kWeightsHeaderBytes);

const codegen::Target& find_target(const std::string& name) {
  std::string known;
  for (const codegen::Target& target : codegen::kTargets) {
    if (target.name == name) return target;
    known += (known.empty() ? "" : ", ") + std::string(target.name);
  }
  throw std::invalid_argument("there is no target " + json_string(name) + "; there are " + known);
}

codegen::Standalone contents_of(const Interface& interface, const Kernels& kernels) {
  codegen::Standalone contents{.prefix = interface.prefix};
  for (const Kernel& kernel : kernels.all) contents.kernels.push_back({&kernel.program, kernel.processor});
  for (const Function& function : interface.functions) {
    codegen::Standalone::Entry& entry = contents.entries.emplace_back();
    entry.name = function.name;
    for (const Parameter& parameter : function.parameters) entry.parameters.push_back(parameter.passed_as);
    for (const Parameter& parameter : function.parameters) {
      if (!parameter.takes) continue;
      codegen::Standalone::Callable& callable = contents.callables.emplace_back();
      for (const Parameter& one : *parameter.takes) callable.parameters.push_back(one.passed_as);
      const Kind gives = function.method->arguments[parameter.argument].form.prototype.back().kind;
      if (gives != Kind::None) callable.result = passed_as(gives);
    }
  }
  return contents;
}

}  // namespace

std::vector<File> write_library(Plan& plan, const Options& options, const codegen::Plugin& plugin) {
  const codegen::Target& target = find_target(options.target);
  const Interface interface = interface_of(plan, options.name);
  if (plan.methods.empty()) throw std::invalid_argument("a library needs a method");
  const std::string_view runtime = embedded(target.name);
  if (runtime.empty()) {
    throw std::runtime_error(
        "this rushlight cannot build libraries, since it was itself built without the Clang of its LLVM: "
        "install that, and build rushlight again");
  }

  look_up_in_packs(plan, target.processors.back().machine);
  Weights weights;
  const Kernels kernels = plan_kernels(plan, target, options.allows_winograd, weights);
  const std::vector<int64_t> first_values = add_first_values(plan, weights);
  const Layout layout = lay_out(plan, interface, kernels, target);
  const size_t lead = options.weights_outside ? table::kWeightsHeaderBytes : 0;
  std::string weight_bytes = weights.write(lead);
  const int64_t checksum = table::checksum_of(weight_bytes.data() + lead, weights.size());

  codegen::Standalone contents = contents_of(interface, kernels);
  contents.target = &target;
  contents.runtime = runtime;
  contents.table = tabulate(plan, interface, kernels, layout, first_values,
                            {.has_weights_outside = options.weights_outside ? 1 : 0,
                             .weight_bytes = weights.size(),
                             .checksum = checksum});
  if (!options.weights_outside) contents.weights = weight_bytes;

  const Description library{plan,   interface,      layout,
                            target, weights.size(), options.weights_outside ? std::ssize(weight_bytes) : 0};
  std::vector<File> files = {{options.name + ".h", write_header(library)},
                             {options.name + ".json", write_json(library)},
                             {options.name + "_run.c", write_host(library)},
                             {"CMakeLists.txt", write_cmake(library)}};
  files.push_back({"lib" + options.name + ".a", plugin.archive(contents)});
  if (options.weights_outside) {
    std::memcpy(weight_bytes.data(), &checksum, sizeof checksum);
    weight_bytes.replace(sizeof checksum, kWeightsLabel.size(), kWeightsLabel);
    files.push_back({options.name + ".weights", std::move(weight_bytes)});
  }
  return files;
}

}  // namespace rushlight::aot
