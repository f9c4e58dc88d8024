#include "records.h"

#include <map>
#include <utility>

#include "streams.h"

namespace emulation {
namespace {

// State is never destroyed, here and elsewhere: tensors and threads outlive static objects.
auto& events = *new std::map<std::string, int64_t>;
Result sticky_code = kSuccess;
auto& sticky_text = *new std::string;

}  // namespace

std::unique_lock<std::recursive_mutex> lock() {
  static auto& mutex = *new std::recursive_mutex;
  return std::unique_lock(mutex);
}

void record(const std::string& event) {
  const auto held = lock();
  ++events[event];
}

Result mistake(Result code, const std::string& text) {
  std::fprintf(stderr, "emulated GPU: %s\n", text.c_str());
  record("mistake " + text);
  return code;
}

Result sticky_error() { return sticky_code; }

void set_sticky_error(Result code, const std::string& text) {
  if (sticky_code != kSuccess) return;
  sticky_code = code;
  sticky_text = text;
  if (code != kAssert) return void(mistake(code, text));
  std::fprintf(stderr, "%s\n", text.c_str());
  record("assertion " + text);
}

std::string describe(Result code) {
  if (code == kAssert) return "device-side assert triggered";
  return "error " + std::to_string(code) + (code == sticky_code ? ": " + sticky_text : "");
}

/// The events since the last call, each after its count.
EXPORTED const char* emulation_take_records() {
  static auto& text = *new std::string;
  const auto held = lock();
  text.clear();
  for (const auto& [event, count] : events) text += std::to_string(count) + " " + event + "\x1e";
  events.clear();
  return text.c_str();
}

/// Runs what is queued, and gives and forgets the sticky error, as only a new process would on a GPU.
EXPORTED int emulation_reset() {
  const auto held = lock();
  for (Stream& stream : all_streams()) stream.finish();
  return std::exchange(sticky_code, kSuccess);
}

}  // namespace emulation
