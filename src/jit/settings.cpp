#include "jit/settings.h"

#include <cstdlib>
#include <optional>
#include <span>

#include "values/error.h"

namespace rushlight::runtime::jit {
namespace {

using codegen::host_vectors;
using codegen::kVectorNames;
using codegen::Vectors;

constexpr std::string_view kModes[] = {"off", "background", "always"};
constexpr std::string_view kSwitch[] = {"off", "on"};
constexpr std::string_view kGpuModes[] = {"off", "fuse"};
/// It stays off until `make test-gpu` has passed on hardware.
constexpr bool kFusesOnGpusByDefault = false;

template <class Choice>
std::optional<Choice> read_choice(const char* variable, std::span<const std::string_view> choices) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  if (value == nullptr || *value == '\0') return std::nullopt;
  std::string listed;
  for (size_t i = 0; i < choices.size(); ++i) {
    if (choices[i] == value) return static_cast<Choice>(i);
    listed += (i == 0 ? "'" : i + 1 < choices.size() ? ", '" : " or '") + std::string(choices[i]) + "'";
  }
  raise("ValueError", std::string(variable) + " is '" + value + "', but must be " + listed);
}

}  // namespace

Settings Settings::from_environment() {
  const Mode mode = read_choice<Mode>("RUSHLIGHT_NATIVE", kModes).value_or(Mode::Background);
  const Vectors vectors = read_choice<Vectors>("RUSHLIGHT_VECTORS", kVectorNames).value_or(host_vectors());
  if (vectors > host_vectors()) {
    raise("ValueError",
          "RUSHLIGHT_VECTORS is '" + std::string(name_of(vectors)) + "', which this processor lacks");
  }
  return {mode, vectors, read_choice<bool>("RUSHLIGHT_WINOGRAD", kSwitch).value_or(true),
          read_choice<bool>("RUSHLIGHT_GPU", kGpuModes).value_or(kFusesOnGpusByDefault),
          read_choice<bool>("RUSHLIGHT_CUDA_GRAPHS", kSwitch).value_or(true)};
}

std::string_view name_of(Mode mode) { return kModes[static_cast<size_t>(mode)]; }
std::string_view name_of(Vectors vectors) { return kVectorNames[static_cast<size_t>(vectors)]; }

}  // namespace rushlight::runtime::jit
