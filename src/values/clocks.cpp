// The clocks of Python's `time`.

#include <chrono>

#include "values/routine.h"

namespace rushlight::runtime {
namespace {

template <class Clock>
Value nanoseconds(const Args& /*in*/) {
  return Value::of_int(std::chrono::nanoseconds(Clock::now().time_since_epoch()).count());
}

template <class Clock>
Value seconds(const Args& in) {
  return Value::of_float(static_cast<double>(nanoseconds<Clock>(in).as_int()) / 1e9);
}

}  // namespace

std::vector<Routine> clock_builtins() {
  using std::chrono::steady_clock;
  using std::chrono::system_clock;
  // A reading counts as a write, so that no pass folds, shares or moves it.
  return {
      {"time.time", 0, 0, Kind::Float, seconds<system_clock>, ir::kWrites},
      {"time.time_ns", 0, 0, Kind::Int, nanoseconds<system_clock>, ir::kWrites},
      {"time.monotonic", 0, 0, Kind::Float, seconds<steady_clock>, ir::kWrites},
      {"time.monotonic_ns", 0, 0, Kind::Int, nanoseconds<steady_clock>, ir::kWrites},
  };
}

}  // namespace rushlight::runtime
