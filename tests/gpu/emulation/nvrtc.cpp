// The double of NVRTC. It compiles a source for the host, and has the real NVRTC, which RUSHLIGHT_TEST_NVRTC
// names, compile it for two architectures.

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <span>
#include <sstream>
#include <utility>
#include <vector>

#include "image.h"
#include "records.h"

namespace emulation {
namespace {

enum NvrtcResult : int { kDone = 0, kInvalidProgram = 4, kInvalidOption = 5, kCompilationError = 6 };

constexpr int kArchitectures[] = {75, 80, 86, 89, 90};

struct Program {
  std::string source, log, cubin, ptx;
};

std::string shell_word(const std::string& word) {
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return text + "'";
}

std::string contents(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

/// Exports each kernel, and the threads that its launch bounds allow.
std::string entries_of(const std::string& source) {
  std::string text;
  for (size_t at = 0; (at = source.find("__global__", at)) != std::string::npos; ++at) {
    const std::string head = source.substr(at, 200);
    char name[100];
    unsigned threads = kMostThreads;
    if (std::sscanf(head.c_str(), "__global__ void __launch_bounds__(%u%*[), 0-9]%99[^( ]", &threads, name) ==
            2 ||
        std::sscanf(head.c_str(), "__global__ void %99[^( ]", name) == 1) {
      text += "\nEMULATION_ENTRY(" + std::string(name) + ")\n";
      text += "extern \"C\" __attribute__((visibility(\"default\"))) const unsigned threads_" +
              std::string(name) + " = " + std::to_string(threads) + ";\n";
    }
  }
  return text;
}

std::filesystem::path own_path() {
  Dl_info self;
  dladdr(kArchitectures, &self);
  return self.dli_fname;
}

/// Gives a shared object, or nothing and a log.
std::string compile_for_host(Program& program) {
  constexpr char kCompiler[] =
      "g++ -std=c++17 -O0 -pipe -w -fmax-errors=3 -ffp-contract=off -fwrapv -fno-strict-aliasing "
      "-fno-math-errno -fno-exceptions -fno-asynchronous-unwind-tables -fno-stack-protector -fno-gnu-unique "
      "-fsanitize=thread --param=tsan-instrument-func-entry-exit=0 "
      "-fvisibility=hidden -fPIC -shared -nostdlib -nostdinc -s";
  std::string folder = std::filesystem::temp_directory_path() / "emulated-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    program.log = "there is no folder for temporary files";
    return "";
  }
  std::ofstream(folder + "/kernels.cpp") << program.source << entries_of(program.source);
  const std::string command = "cd " + shell_word(folder) + " && " + kCompiler + " -include " +
                              shell_word(own_path().replace_filename("kernel.h")) + " kernels.cpp " +
                              shell_word(own_path()) + " -o kernels.so 2> log";
  // Unlike `system`, this leaves interrupts to the process.
  if (FILE* compiler = popen(command.c_str(), "r")) pclose(compiler);
  program.log = contents(folder + "/log");
  std::string object = contents(folder + "/kernels.so");
  std::filesystem::remove_all(folder);
  return object;
}

template <class... Arguments>
int call(void* library, const char* name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...);
}

/// The real NVRTC's path, or nothing.
std::string real_nvrtc() {
  const char* path = std::getenv("RUSHLIGHT_TEST_NVRTC");
  return path == nullptr || std::string(path) == "off" ? "" : path;
}

/// This takes most of the tests' time, so a good log is kept beside the library, for later runs.
bool compile_for_gpus(const std::string& source, std::vector<const char*> options, std::string& log) {
  if (real_nvrtc().empty()) return true;
  const std::string key = std::accumulate(options.begin(), options.end(), real_nvrtc()) + source;
  const std::string kept =
      own_path().replace_filename(std::to_string(std::hash<std::string>()(key)) + ".log");
  if (log = contents(kept); !log.empty()) return true;
  void* real = dlopen(real_nvrtc().c_str(), RTLD_NOW);
  if (real == nullptr) {
    log = dlerror();
    return false;
  }
  options.insert(options.end(), {"--disable-warnings", "--ptxas-options=-v", nullptr});
  for (const char* architecture : {"--gpu-architecture=sm_80", "--gpu-architecture=sm_90"}) {
    options.back() = architecture;
    void* program = nullptr;
    size_t bytes = 0;
    call(real, "nvrtcCreateProgram", &program, source.c_str(), "kernels.cu", 0, nullptr, nullptr);
    const int result =
        call(real, "nvrtcCompileProgram", program, static_cast<int>(options.size()), options.data());
    call(real, "nvrtcGetProgramLogSize", program, &bytes);
    std::string said(bytes, '\0');
    call(real, "nvrtcGetProgramLog", program, said.data());
    call(real, "nvrtcDestroyProgram", &program);
    log += said.substr(0, said.find('\0'));
    if (result != kDone) return false;
  }
  const std::string unfinished = kept + std::to_string(gettid());
  if (std::ofstream(unfinished) << log << std::flush) std::rename(unfinished.c_str(), kept.c_str());
  return true;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVRTC's
EXPORTED int nvrtcVersion(int* major, int* minor) {
  *major = 13;
  // The product's cache then keeps apart the images that have no log.
  *minor = real_nvrtc().empty() ? 0 : 1;
  return kDone;
}

EXPORTED const char* nvrtcGetErrorString(int result) {
  return result == kCompilationError ? "NVRTC_ERROR_COMPILATION" : "NVRTC_ERROR";
}

EXPORTED int nvrtcGetNumSupportedArchs(int* count) {
  *count = std::size(kArchitectures);
  return kDone;
}

EXPORTED int nvrtcGetSupportedArchs(int* architectures) {
  std::memcpy(architectures, kArchitectures, sizeof kArchitectures);
  return kDone;
}

EXPORTED int nvrtcCreateProgram(Program** program, const char* source, const char* /*name*/,
                                int /*header_count*/, const char* const* /*headers*/,
                                const char* const* /*header_names*/) {
  *program = new Program{source, "", "", ""};
  return kDone;
}

EXPORTED int nvrtcDestroyProgram(Program** program) {
  if (*program == nullptr) return kInvalidProgram;
  delete std::exchange(*program, nullptr);
  return kDone;
}

EXPORTED int nvrtcCompileProgram(Program* program, int count, const char* const* options) {
  Image image;
  std::vector<const char*> others;
  for (const char* option : std::span(options, count)) {
    if (std::sscanf(option, "--gpu-architecture=compute_%d", &image.architecture) == 1)
      image.is_virtual = 1;
    else if (std::sscanf(option, "--gpu-architecture=sm_%d", &image.architecture) != 1)
      others.push_back(option);
  }
  if (std::ranges::count(kArchitectures, image.architecture) == 0) return kInvalidOption;

  std::string log;
  const bool is_cuda = compile_for_gpus(program->source, others, log);
  const std::string object = is_cuda ? compile_for_host(*program) : "";
  if (object.empty()) {
    if (!is_cuda) program->log = log;
    mistake(kInvalidImage, (is_cuda ? "g++" : "NVRTC") + std::string(" refuses a source:\n") + program->log);
    return kCompilationError;
  }
  image.source_hash = std::hash<std::string>()(program->source);
  image.object_bytes = object.size();
  image.log_bytes = log.size();
  record("compiled " + std::to_string(image.source_hash) + " " + log);
  (image.is_virtual != 0 ? program->ptx : program->cubin) =
      std::string(reinterpret_cast<const char*>(&image), sizeof image) + object + log;
  return kDone;
}

/// The sizes of texts count their final zero.
#define GETTERS(Name, member, zeros)                                              \
  EXPORTED int nvrtcGet##Name##Size(Program* program, size_t* bytes) {            \
    *bytes = program->member.size() + (zeros);                                    \
    return kDone;                                                                 \
  }                                                                               \
  EXPORTED int nvrtcGet##Name(Program* program, char* into) {                     \
    std::memcpy(into, program->member.c_str(), program->member.size() + (zeros)); \
    return kDone;                                                                 \
  }
GETTERS(ProgramLog, log, 1)
GETTERS(PTX, ptx, 1)
GETTERS(CUBIN, cubin, 0)
// NOLINTEND(readability-identifier-naming)

}  // namespace emulation
