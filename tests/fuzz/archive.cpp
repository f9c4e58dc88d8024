// Any bytes load, or are an ArchiveError. What loads can be saved, and that loads again.

#define XXH_INLINE_ALL
#include <rushlight/rushlight.h>
#include <xxhash.h>

#include <cstdio>
#include <sstream>

namespace {

constexpr std::string_view kOpening = R"({"__metadata__":{"rushlight.checksum":")";
constexpr size_t kLengthBytes = 8;
constexpr size_t kDigits = 16;

/// A mutation almost never keeps a checksum right, so the input is what follows it in the header, a zero
/// byte and the data.
std::string seal(std::string_view input) {
  const size_t end = std::min(input.find('\0'), input.size());
  std::string rest(input.substr(0, end));
  while ((kLengthBytes + kOpening.size() + kDigits + rest.size()) % 64 != 0) rest += ' ';
  const uint64_t length = kOpening.size() + kDigits + rest.size();
  char digits[kDigits + 1];
  std::snprintf(digits, sizeof digits, "%016llx",
                static_cast<unsigned long long>(XXH3_64bits(rest.data(), rest.size())));
  return std::string(reinterpret_cast<const char*>(&length), kLengthBytes)
      .append(kOpening)
      .append(digits)
      .append(rest)
      .append(input.substr(std::min(end + 1, input.size())));
}

void try_file(std::string_view file) {
  std::stringstream again;
  try {
    const rushlight::Module module = rushlight::load(file.data(), file.size());
    module.named_attributes();
    module.named_modules();
    rushlight::explain(module);
    module.clone().save(again);
  } catch (const rushlight::ArchiveError&) {
    return;
  }
  rushlight::load(again);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  try_file(input);
  try_file(seal(input));
  return 0;
}
