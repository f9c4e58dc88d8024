#include <algorithm>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <sstream>

#include "ir/text.h"
#include "ir/verifier.h"
#include "passes/pipeline.h"

namespace {

using namespace rushlight;

constexpr int kFailed = 1;
constexpr int kMisused = 2;

void print_help() {
  std::cout << "usage: rushlight-opt [FILE] [--PASS]... [--no-locations]\n\n"
               "Reads IR text from FILE or standard input, runs the passes in order, verifying after each,\n"
               "and prints the result.\n\npasses:\n";
  for (const passes::NamedPass& pass : passes::named_passes()) {
    std::cout << "  --" << std::left << std::setw(12) << pass.name << pass.summary << '\n';
  }
}

std::string read_text(const std::string& path) {
  std::ifstream file;
  if (path != "-") file.open(path, std::ios::binary);
  std::istream& stream = path == "-" ? std::cin : file;
  if (!stream) throw std::runtime_error("cannot open " + path);
  std::ostringstream text;
  text << stream.rdbuf();
  return text.str();
}

}  // namespace

int main(int argc, char** argv) {
  std::optional<std::string> path;
  std::vector<passes::NamedPass> chosen;
  bool with_locations = true;
  for (const std::string& argument : std::vector<std::string>(argv + 1, argv + argc)) {
    const auto known = passes::named_passes();
    const auto pass = std::ranges::find_if(
        known, [&](const auto& entry) { return argument == "--" + std::string(entry.name); });
    if (argument == "--help" || argument == "-h") {
      print_help();
      return 0;
    }
    if (pass != known.end()) {
      chosen.push_back(*pass);
    } else if (argument == "--no-locations") {
      with_locations = false;
    } else if (!path && !argument.starts_with("--")) {
      path = argument;
    } else {
      std::cerr << "rushlight-opt: unexpected argument " << argument << " (see --help)\n";
      return kMisused;
    }
  }

  std::string stage;
  try {
    const auto module = ir::parse(read_text(path.value_or("-")));
    ir::verify(*module);
    for (const passes::NamedPass& pass : chosen) {
      stage = "after --" + std::string(pass.name) + ": ";
      pass.run(*module);
      ir::verify(*module);
    }
    std::cout << ir::print(*module, with_locations) << std::flush;
  } catch (const std::exception& error) {
    std::cerr << "rushlight-opt: " << stage << error.what() << '\n';
    return kFailed;
  }
  return std::cout ? 0 : kFailed;
}
