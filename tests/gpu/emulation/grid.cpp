// A thread runs until it waits or ends, and then any other that can. Only one that waits keeps its stack.

#include "grid.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <cstdarg>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "accesses.h"

namespace emulation {
namespace {

/// For __builtin_setjmp, which costs a few instructions.
using Place = void* [5];

struct Fiber {
  Place top, waiting;
};

enum class Wait : uint8_t { Nothing, Barrier, Meeting, Shuffle };

struct Thread {
  Fiber* fiber;
  Wait wait;
  unsigned mask, source;
  uint64_t offered, received;
};

/// CUDA gives a thread half of this.
constexpr size_t kStackBytes = 1 << 20;

Range stacks;
Fiber fibers[kMostThreads];
unsigned fiber_count = 0, fibers_used;
Fiber* idle[kMostThreads];
unsigned idle_count;
Place launcher;

Grid running;
Fault fault;
unsigned block, current;
Thread threads[kMostThreads];
uint16_t ready[kMostThreads];
unsigned ready_count, at_barrier;
int barrier_line;
/// For each warp, the lanes that wait for others of it.
unsigned meeting_lanes[kMostThreads / kWarpThreads];
Fiber* current_fiber;

unsigned random_below(unsigned limit) {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (state >> 32) * limit >> 32;
}

[[noreturn, gnu::noinline]] void jump(Place to) { __builtin_longjmp(to, 1); }

[[gnu::noinline]] void jump_and_come_back(Place here, Place to) {
  if (__builtin_setjmp(here) == 0) jump(to);
}

Thread& choose_thread() {
  uint16_t& chosen = ready[random_below(ready_count)];
  current = chosen;
  chosen = ready[--ready_count];
  return threads[current];
}

/// Where the chosen thread goes on, or begins.
void** place_of(const Thread& thread) {
  if (thread.fiber != nullptr) return thread.fiber->waiting;
  current_fiber = idle_count > 0 ? idle[--idle_count] : &fibers[fibers_used++];
  return current_fiber->top;
}

[[noreturn, gnu::noinline]] void run_threads() {
  Fiber* self = current_fiber;
  do {
    threads[current].fiber = self;
    running.entry->call(running.arguments);
    accesses::settle();
    if (ready_count == 0) jump(launcher);
  } while (choose_thread().fiber == nullptr);
  idle[idle_count++] = self;
  jump(threads[current].fiber->waiting);
}

void begin_fiber() {
  // This frame stays, so a fiber can begin here again and again.
  if (__builtin_setjmp(current_fiber->top) == 0) jump(launcher);
  run_threads();
}

void make_fibers(unsigned count) {
  if (fiber_count == 0) {
    void* memory = mmap(nullptr, kMostThreads * kStackBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) std::abort();
    stacks.begin = reinterpret_cast<uintptr_t>(memory);
    stacks.end = stacks.begin + kMostThreads * kStackBytes;
  }
  for (; fiber_count < count; ++fiber_count) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = reinterpret_cast<void*>(stacks.begin + fiber_count * kStackBytes);
    // Stacks that end alike would evict each other from the cache.
    context.uc_stack.ss_size = kStackBytes - fiber_count * 320;
    mprotect(context.uc_stack.ss_sp, 1, PROT_NONE);
    makecontext(&context, begin_fiber, 0);
    current_fiber = &fibers[fiber_count];
    if (__builtin_setjmp(launcher) == 0) setcontext(&context);
  }
}

void release(unsigned thread) {
  threads[thread].wait = Wait::Nothing;
  ready[ready_count++] = thread;
}

void run_others() {
  if (ready_count == 0) jump(launcher);
  const Thread& self = threads[current];
  const Thread& next = choose_thread();
  if (&next != &self) jump_and_come_back(self.fiber->waiting, place_of(next));
}

void describe_fault(Result code, const char* text) {
  fault.code = code;
  std::snprintf(fault.text, sizeof fault.text, "block %u, thread %u: %.900s", block, current, text);
}

void run_block() {
  fill_with_garbage(running.entry->shared, running.entry->end - running.entry->shared);
  accesses::begin_block();
  ready_count = at_barrier = idle_count = fibers_used = 0;
  std::memset(meeting_lanes, 0, sizeof meeting_lanes);
  for (unsigned thread = 0; thread < running.threads; ++thread) {
    threads[thread].fiber = nullptr;
    release(thread);
  }
  jump_and_come_back(launcher, place_of(choose_thread()));
  // A warp that is stuck keeps the others at their barrier, so it is the one to name.
  for (const Wait wait : {Wait::Shuffle, Wait::Meeting, Wait::Barrier}) {
    for (current = 0; current < running.threads && fault.code == kSuccess; ++current) {
      if (threads[current].wait != wait) continue;
      char text[100];
      if (wait == Wait::Barrier)
        std::snprintf(text, sizeof text, "only %u threads reach the barrier at line %d", at_barrier,
                      barrier_line);
      else
        std::snprintf(text, sizeof text, "some lanes of the mask %#x never come", threads[current].mask);
      describe_fault(kLaunchFailed, text);
    }
  }
}

void meet(unsigned mask, Wait wait) {
  accesses::settle();
  const unsigned warp = current / kWarpThreads, lane = current % kWarpThreads;
  if ((mask >> lane & 1) == 0) stop(kLaunchFailed, "it is not in its own mask %#x", mask);
  Thread* lanes = threads + warp * kWarpThreads;
  lanes[lane].wait = wait;
  lanes[lane].mask = mask;
  bool all_came = ((meeting_lanes[warp] |= 1U << lane) & mask) == mask;
  for (unsigned rest = mask; all_came && rest != 0; rest &= rest - 1)
    all_came = lanes[__builtin_ctz(rest)].mask == mask && lanes[__builtin_ctz(rest)].wait == wait;
  if (all_came) {
    meeting_lanes[warp] &= ~mask;
    accesses::pass_meeting(warp, mask, wait == Wait::Meeting);
    for (unsigned rest = mask; rest != 0; rest &= rest - 1) {
      Thread& other = lanes[__builtin_ctz(rest)];
      other.received = lanes[other.source].offered;
      release(&other - threads);
    }
  }
  run_others();
}

template <class Value>
Value shuffle(unsigned mask, Value value, int lane, int width) {
  if (width < 1 || width > int{kWarpThreads} || (width & (width - 1)) != 0)
    stop(kLaunchFailed, "it shuffles with a width of %d", width);
  Thread& self = threads[current];
  self.source = (current % kWarpThreads & -width) | (lane & (width - 1));
  if ((mask >> self.source & 1) == 0)
    stop(kLaunchFailed, "it shuffles from lane %u, which is not in its mask %#x", self.source, mask);
  std::memcpy(&self.offered, &value, sizeof value);
  meet(mask, Wait::Shuffle);
  std::memcpy(&value, &self.received, sizeof value);
  return value;
}

}  // namespace

Fault run(const Grid& grid) {
  make_fibers(grid.threads);
  running = grid;
  fault.code = kSuccess;
  accesses::begin_grid(grid, stacks);
  // A step of a prime that is larger than any grid comes to each block once.
  constexpr uint64_t kSteps[] = {2147483659, 2654435761, 3266489917, 4294967291};
  const uint64_t first = random_below(grid.blocks), step = kSteps[random_below(4)];
  for (uint64_t turn = 0; turn < grid.blocks && fault.code == kSuccess; ++turn) {
    block = (first + turn * step) % grid.blocks;
    run_block();
  }
  return fault;
}

void stop(Result code, const char* format, ...) {
  char text[sizeof fault.text];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  describe_fault(code, text);
  jump(launcher);
}

void fill_with_garbage(void* memory, size_t bytes) {
  constexpr uint64_t kGarbage = 0xFFFEFFFEFFFEFFFE;
  auto* place = static_cast<char*>(memory);
  for (; bytes >= 8; place += 8, bytes -= 8) std::memcpy(place, &kGarbage, 8);
  std::memcpy(place, &kGarbage, bytes);
}

Index thread_index() { return {current}; }
Index block_index() { return {block}; }

}  // namespace emulation

void __syncthreads(int line) {
  using namespace emulation;
  accesses::settle();
  if (at_barrier > 0 && line != barrier_line)
    stop(kLaunchFailed, "it is at the barrier of line %d, and others at that of line %d", line, barrier_line);
  barrier_line = line;
  threads[current].wait = Wait::Barrier;
  if (++at_barrier == running.threads) {
    at_barrier = 0;
    accesses::pass_barrier();
    for (unsigned thread = 0; thread < running.threads; ++thread) release(thread);
  }
  run_others();
}

void __syncwarp(unsigned mask) { emulation::meet(mask, emulation::Wait::Meeting); }

#define SHUFFLE_OF(Value)                                              \
  Value __shfl_sync(unsigned mask, Value value, int lane, int width) { \
    return emulation::shuffle(mask, value, lane, width);               \
  }
SHUFFLE_OF(int)
SHUFFLE_OF(long long)
SHUFFLE_OF(float)
SHUFFLE_OF(double)

void __assertfail(const char* message, const char* file, unsigned line, const char* function,
                  unsigned long /*character_bytes*/) {
  emulation::stop(emulation::kAssert, "%s:%u: %s: Assertion `%s` failed.", file, line, function, message);
}
