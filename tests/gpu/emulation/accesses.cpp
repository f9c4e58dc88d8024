// Kernels are compiled with -fsanitize=thread, only for the calls that it puts before loads and stores. Those
// come here. A clock ticks at every barrier, so two accesses race if the threads have not met since the
// first.

#include "accesses.h"

#include <cstring>
#include <initializer_list>

namespace emulation::accesses {
namespace {

struct Access {
  uint64_t time = 0;
  uint16_t thread = 0;
  Kind kind = Kind::Read;
};

/// Addresses that share one evict each other, which can only hide a race.
struct History {
  uintptr_t address = 0;
  Access write, first_read, last_read;
};

struct Meeting {
  unsigned mask;
  uint64_t time, time_of_writes;
};

constexpr unsigned kHistories = 1 << 15, kKnownRanges = 256, kMeetings = 64, kReadOnlyPlaces = 251;

History histories[kHistories];
/// The allocations that this launch has touched lately.
Range known[kKnownRanges];
/// For each warp, when each set of its lanes last met.
struct {
  unsigned count;
  Meeting meetings[kMeetings];
} warps[kMostThreads / kWarpThreads];

/// Where its pointers to const point. Of two that share a place here, only one is watched.
uintptr_t read_only[kReadOnlyPlaces];

Grid watched;
Range local, constants, shared;
uint64_t now = 0, grid_began, block_began, last_barrier;

struct {
  History* history = nullptr;
  Access rival;
  size_t bytes;
  char before[8];
} suspect;

/// Whether something orders it before what the current thread does now.
bool is_past(const Access& earlier, bool is_shared) {
  if (earlier.time < block_began) return is_shared || earlier.time < grid_began;
  const unsigned thread = thread_index().x;
  if (earlier.time < last_barrier || earlier.thread == thread) return true;
  if (earlier.thread / kWarpThreads != thread / kWarpThreads) return false;
  const unsigned both = 1U << earlier.thread % kWarpThreads | 1U << thread % kWarpThreads;
  const auto& warp = warps[thread / kWarpThreads];
  for (unsigned i = 0; i < warp.count; ++i) {
    const Meeting& meeting = warp.meetings[i];
    if ((meeting.mask & both) == both &&
        earlier.time < (earlier.kind == Kind::Read ? meeting.time : meeting.time_of_writes))
      return true;
  }
  return false;
}

const char* verb(Kind kind) {
  return kind == Kind::Read ? "read" : kind == Kind::Atomic ? "atomic update" : "write";
}

[[noreturn]] void report_race(uintptr_t address, Kind kind, const Access& rival) {
  const bool is_shared = shared.holds(address, 1);
  const Range whole = is_shared ? shared : allocation_at(address, watched.device);
  stop(kLaunchFailed, "its %s of %s memory (byte %zu of %zu) races with the %s by thread %d of %s block",
       verb(kind), is_shared ? "shared" : "global", address - whole.begin, whole.end - whole.begin,
       verb(rival.kind), rival.thread, rival.time < block_began ? "another" : "this");
}

void check_order(uintptr_t address, size_t bytes, Kind kind, bool is_shared) {
  History& history = histories[(address / 4 + address % 4 * 8209 + (address >> 17) * 4099) % kHistories];
  if (history.address != address) history = {address, {}, {}, {}};
  const Access access = {now, static_cast<uint16_t>(thread_index().x), kind};
  // A GPU reads such memory through a cache that sees no writes, and at any time, whatever the barriers.
  if ((kind == Kind::Read ? history.write : history.first_read).time >= grid_began &&
      read_only[address % kReadOnlyPlaces] == address)
    stop(kLaunchFailed, "what a pointer to const points at is written through another");
  if (kind == Kind::Read) {
    if (history.write.kind != Kind::Agreed && !is_past(history.write, is_shared))
      report_race(address, kind, history.write);
    (is_past(history.first_read, is_shared) ? history.first_read : history.last_read) = access;
    return;
  }
  for (const Access* earlier : {&history.write, &history.first_read, &history.last_read}) {
    if ((kind == Kind::Atomic && earlier->kind == kind) || is_past(*earlier, is_shared)) continue;
    if (kind == Kind::Atomic) report_race(address, kind, *earlier);
    suspect = {&history, *earlier, bytes, {}};
    std::memcpy(suspect.before, reinterpret_cast<void*>(address), bytes);
    break;
  }
  history.write = access;
}

void check_bounds(uintptr_t address, size_t bytes, Kind kind) {
  Range& range = known[address / 512 % kKnownRanges];
  if (range.holds(address, bytes)) return;
  range = allocation_at(address, watched.device);
  if (range.holds(address, bytes)) return;
  stop(kIllegalAddress, "its %s of %zu bytes at %#zx is outside the device's allocations", verb(kind), bytes,
       address);
}

void check_range(const void* place, size_t bytes, Kind kind) {
  const auto address = reinterpret_cast<uintptr_t>(place);
  settle();
  if (local.holds(address, bytes) || (kind == Kind::Read && constants.holds(address, bytes))) return;
  const bool is_shared = shared.holds(address, bytes);
  // CUDA's allocations are whole words.
  if (!is_shared) check_bounds(address, kind == Kind::Swap ? 1 : bytes, kind);
  if (!watched.finds_races || kind == Kind::Swap) return;
  if (bytes <= 8) return check_order(address, bytes, kind, is_shared);
  for (size_t offset = 0; offset + 4 <= bytes; offset += 4) check_order(address + offset, 4, kind, is_shared);
}

}  // namespace

void begin_grid(const Grid& grid, Range stacks) {
  const auto at = [](char* place) { return reinterpret_cast<uintptr_t>(place); };
  watched = grid;
  local = stacks;
  constants = {at(grid.entry->start), at(grid.entry->shared)};
  shared = {at(grid.entry->shared), at(grid.entry->end)};
  for (Range& range : known) range = {};
  for (uintptr_t& address : read_only) address = 0;
  for (size_t i = 0; grid.entry->parameters[i] != 0; ++i) {
    const uintptr_t address = grid.arguments[i];
    if (grid.entry->parameters[i] == 'c') read_only[address % kReadOnlyPlaces] = address;
  }
  suspect.history = nullptr;
  grid_began = ++now;
}

void begin_block() {
  pass_barrier();
  block_began = now;
}

void pass_barrier() {
  last_barrier = ++now;
  for (auto& warp : warps) warp.count = 0;
}

void pass_meeting(unsigned warp, unsigned mask, bool orders_writes) {
  auto& [count, meetings] = warps[warp];
  unsigned i = 0;
  while (i < count && meetings[i].mask != mask) ++i;
  if (i == kMeetings) stop(kLaunchFailed, "its warp uses more masks than the emulator follows");
  if (i == count) meetings[count++] = {mask, 0, 0};
  meetings[i].time = ++now;
  if (orders_writes) meetings[i].time_of_writes = now;
}

void check(const void* place, size_t bytes, Kind kind) {
  if ((reinterpret_cast<uintptr_t>(place) & (bytes - 1)) != 0)
    stop(kMisalignedAddress, "its %s of %zu bytes at %p is misaligned", verb(kind), bytes, place);
  check_range(place, bytes, kind);
}

void settle() {
  History* history = suspect.history;
  if (history == nullptr) return;
  suspect.history = nullptr;
  if (std::memcmp(suspect.before, reinterpret_cast<void*>(history->address), suspect.bytes) != 0)
    report_race(history->address, Kind::Write, suspect.rival);
  history->write.kind = Kind::Agreed;
}

#pragma GCC visibility push(default)
extern "C" {

#define ACCESSES_OF(bytes)                                                  \
  void __tsan_read##bytes(void* place) { check(place, bytes, Kind::Read); } \
  void __tsan_write##bytes(void* place) { check(place, bytes, Kind::Write); }
ACCESSES_OF(1)
ACCESSES_OF(2)
ACCESSES_OF(4)
ACCESSES_OF(8)
ACCESSES_OF(16)

// NOLINTBEGIN(readability-identifier-naming): the names are the compiler's
void __tsan_read_range(void* place, long bytes) { check_range(place, bytes, Kind::Read); }
void __tsan_write_range(void* place, long bytes) { check_range(place, bytes, Kind::Write); }
void __tsan_init() {}
// NOLINTEND(readability-identifier-naming)
}
#pragma GCC visibility pop

}  // namespace emulation::accesses
