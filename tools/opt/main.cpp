#include <fstream>
#include <iostream>
#include <sstream>

#include "stages.h"

namespace {

using namespace rushlight;

constexpr int kFailed = 1;
constexpr int kMisused = 2;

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
  try {
    const opt::Options options = opt::read_options({argv + 1, argv + argc});
    std::cout << (options.wants_help ? opt::help() : opt::run_stages(read_text(options.path), options))
              << std::flush;
  } catch (const opt::UsageError& error) {
    std::cerr << "rushlight-opt: " << error.what() << " (see --help)\n";
    return kMisused;
  } catch (const std::exception& error) {
    std::cerr << "rushlight-opt: " << error.what() << '\n';
    return kFailed;
  }
  return std::cout ? 0 : kFailed;
}
