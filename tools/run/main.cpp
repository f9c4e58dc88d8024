#include <ATen/Context.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <iostream>
#include <span>

#include "archive/files.h"
#include "ir/spelling.h"
#include "npy.h"
#include "rushlight/rushlight.h"
#include "values.h"
#include "values/host.h"
#include "values/libraries.h"

namespace {

using namespace rushlight;

constexpr int kFailed = 1;
constexpr int kMisused = 2;

constexpr std::string_view kHelp =
    R"(usage: rushlight-run FILE [ARG...] -o DIR [--method NAME] [--device DEVICE] [--library PATH]...
                     [--seed N] [--mmap] [--explain]

Runs a .rush file, with no Python.

Each ARG is an .npy file or a JSON literal. Inside a literal, a string that ends in .npy is a
tensor too: '["h.npy", "c.npy"]'. The tensors of the result are written, depth first, as DIR/0.npy,
DIR/1.npy..., and the whole result is printed as JSON with those names in their places. What the
program itself prints goes to standard error.

options:
  -o, --output DIR   where to write the tensors; it is made if need be
  --method NAME      the method to run (default: forward)
  --device DEVICE    where to put the model and the arguments' tensors: cpu, cuda, cuda:1...
                     (default: the model where it was saved, and the arguments on the CPU)
  --library PATH     a shared library of custom operators or a device's backend, to load first
  --seed N           seed the random numbers just before the call, as torch.manual_seed does
  --mmap             map the weights instead of reading them; nothing may overwrite FILE meanwhile
  --explain          afterwards, show the assumptions and what ran as machine code
  --version, --help

exit status: 0 on success, 1 if loading, an argument or the program fails, 2 for a wrong command line
)";

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Options {
  std::string file;
  std::vector<std::string> arguments;
  std::filesystem::path output;
  std::string method = "forward";
  std::optional<std::string> device;
  std::vector<std::string> libraries;
  std::optional<uint64_t> seed;
  bool mapped = false;
  bool explain = false;
};

/// Much of what goes to standard error comes from the file, which must not be able to drive a terminal.
void show(std::string_view text) {
  for (size_t end = 0; (end = text.find_first_of("\n\t")) != std::string_view::npos;
       text.remove_prefix(end + 1))
    std::cerr << ir::printable(text.substr(0, end)) << text[end];
  std::cerr << ir::printable(text);
}

void complain(const std::string& problem) { show("rushlight-run: " + problem + "\n"); }

uint64_t parse_seed(std::string_view text) {
  uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), seed);
  if (error != std::errc() || end != text.end())
    throw UsageError("--seed needs a whole number from 0 to 2^64 - 1");
  return seed;
}

/// Empty after --help or --version.
std::optional<Options> parse_options(std::span<char*> words) {
  Options options;
  for (size_t index = 0; index < words.size(); ++index) {
    const std::string word = words[index];
    const auto operand = [&]() -> std::string {
      if (++index == words.size()) throw UsageError(word + " needs a value");
      return words[index];
    };
    if (word == "-h" || word == "--help" || word == "--version") {
      std::cout << (word == "--version" ? "rushlight-run " RUSHLIGHT_VERSION "\n" : kHelp);
      return std::nullopt;
    }
    if (word == "-o" || word == "--output") {
      options.output = operand();
    } else if (word == "--method") {
      options.method = operand();
    } else if (word == "--device") {
      options.device = operand();
    } else if (word == "--library") {
      options.libraries.push_back(operand());
    } else if (word == "--seed") {
      options.seed = parse_seed(operand());
    } else if (word == "--mmap") {
      options.mapped = true;
    } else if (word == "--explain") {
      options.explain = true;
    } else if (word.starts_with("--")) {
      throw UsageError("there is no option " + word);
    } else if (options.file.empty()) {
      options.file = word;
    } else {
      options.arguments.push_back(word);
    }
  }
  if (options.file.empty()) throw UsageError("name the file to run");
  if (options.output.empty()) throw UsageError("name a directory for the results with -o");
  return options;
}

std::vector<c10::IValue> read_arguments(const Options& options, const Method& method, c10::Device device) {
  const std::vector<Method::Parameter> parameters = method.parameters();
  std::vector<c10::IValue> arguments;
  for (const std::string& argument : options.arguments) {
    const size_t index = arguments.size();
    const Method::Parameter parameter = index < parameters.size() ? parameters[index] : Method::Parameter();
    try {
      arguments.push_back(run::parse_argument(argument, parameter.type, device));
    } catch (const std::exception& error) {
      const std::string name = parameter.name.empty() ? "" : " ('" + parameter.name + "')";
      throw std::runtime_error("argument " + std::to_string(index + 1) + name + ": " + error.what());
    }
  }
  return arguments;
}

void write_tensors(const std::vector<at::Tensor>& tensors, const std::filesystem::path& directory) {
  if (std::ranges::any_of(tensors, &at::Tensor::is_meta))
    throw std::runtime_error("the result is on the meta device, and has no data to write");
  std::filesystem::create_directories(directory);
  for (size_t index = 0; index < tensors.size(); ++index) {
    const std::string name = std::to_string(index) + ".npy";
    at::Tensor tensor = tensors[index];
    if (!npy::has_dtype(tensor.scalar_type())) {
      std::cerr << "rushlight-run: NumPy has no " << tensor.scalar_type() << ", so " << name
                << " is written as " << (tensor.is_complex() ? "complex64\n" : "float32\n");
      tensor = tensor.to(tensor.is_complex() ? at::kComplexFloat : at::kFloat);
    }
    archive::replace_file(directory / name, [&](const auto& append) { append(npy::serialize(tensor)); });
  }
}

c10::Device parse_device(const std::string& name) {
  try {
    return {name};
  } catch (const c10::Error& error) {
    throw UsageError(std::string("--device: ") + error.what_without_backtrace());
  }
}

void run_file(const Options& options) {
  for (const std::string& library : options.libraries) load_library(library);
  // Parsed only now, since a library may name a device.
  const auto device = options.device ? std::optional(parse_device(*options.device)) : std::nullopt;
  if (device) runtime::load_backend(device->type());
  runtime::Host host = runtime::default_host();
  host.print = [](std::string_view text, bool /*flush*/) { show(text); };
  host.warn = [](std::string_view message, std::string_view category) {
    show(std::string(category) + ": " + std::string(message) + "\n");
  };
  const runtime::HostScope scope(host);

  const Module module = options.mapped ? load_mapped(options.file, device) : load(options.file, device);
  const Method method = module.get_method(options.method);
  if (options.seed) at::manual_seed(*options.seed);
  std::vector<at::Tensor> tensors;
  const std::string json =
      run::describe_result(method(read_arguments(options, method, device.value_or(c10::kCPU))), tensors);
  write_tensors(tensors, options.output);
  if (!(std::cout << json << '\n' << std::flush)) throw std::runtime_error("cannot write to standard output");
  if (options.explain) show(explain(module) + "\n");
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (const auto options = parse_options(std::span(argv, argc).subspan(1))) run_file(*options);
    return 0;
  } catch (const UsageError& error) {
    complain(error.what());
    std::cerr << kHelp.substr(0, kHelp.find('\n') + 1);
    return kMisused;
  } catch (const std::filesystem::filesystem_error& error) {
    complain(error.path1().string() + ": " + error.code().message());
  } catch (const c10::Error& error) {
    complain(error.what_without_backtrace());
  } catch (const std::exception& error) {
    complain(error.what());
  }
  return kFailed;
}
