#include "jit/settings.h"

#include <array>
#include <cstdlib>
#include <optional>

#include "values/error.h"

namespace rushlight::runtime::jit {
namespace {

using Isa = fusion::Target::Isa;
using Choices = std::array<std::string_view, 3>;

constexpr Choices kModes = {"off", "background", "always"};
constexpr Choices kVectors = {"portable", "avx2", "avx512"};

template <class Choice>
std::optional<Choice> read_choice(const char* variable, const Choices& choices) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  if (value == nullptr || *value == '\0') return std::nullopt;
  std::string listed;
  for (size_t i = 0; i < choices.size(); ++i) {
    if (choices[i] == value) return static_cast<Choice>(i);
    listed += (i == 0 ? "'" : i + 1 < choices.size() ? ", '" : " or '") + std::string(choices[i]) + "'";
  }
  raise("ValueError", std::string(variable) + " is '" + value + "', but must be " + listed);
}

Isa host_isa() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq"))
    return Isa::Avx512;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return Isa::Avx2;
#endif
  return Isa::Portable;
}

}  // namespace

Settings Settings::from_environment() {
  const Mode mode = read_choice<Mode>("RUSHLIGHT_NATIVE", kModes).value_or(Mode::Background);
  const Isa isa = read_choice<Isa>("RUSHLIGHT_VECTORS", kVectors).value_or(host_isa());
  if (isa > host_isa()) {
    raise("ValueError", "RUSHLIGHT_VECTORS is '" + std::string(name_of(fusion::Target{isa})) +
                            "', which this processor lacks");
  }
  return {mode, {isa}};
}

std::string_view name_of(Mode mode) { return kModes[static_cast<size_t>(mode)]; }
std::string_view name_of(fusion::Target target) { return kVectors[static_cast<size_t>(target.isa)]; }

}  // namespace rushlight::runtime::jit
