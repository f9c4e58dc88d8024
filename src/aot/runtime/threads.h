#pragma once

#include "basics.h"

// A parallel step, on the host's threads. As in jit/team.h, each has its own stretch of the parts, so that it
// meets the same data in the next step, and then takes what the others have left.

enum { kMostThreads = 256, kHalf = 32 };
/// So much work pays for waking the host's threads.
static const Word kGrainsToWakeThreads = 16;
static const Word kPartsForThread = 16;

typedef void (*Task)(const Word* environment, Word begin, Word end, char* workspace);

/// The threads of one call.
struct Team {
  int threads;
  bool is_awake;
  bool goes_backwards;
  Task last_task;
  Word shared_work;
  Word workspace_bytes;
};

struct Step {
  Task task;
  const Word* environment;
  Word count;
  Word parts;
  char* workspaces;
  Word workspace_bytes;
  int threads;
  bool goes_backwards;
  /// The first of a thread's parts that are left, in the low half, and their end in the high.
  struct {
    _Alignas(kAlignment) uint64_t parts;
  } stretches[kMostThreads];
};

static int threads_of(const model_context* context) {
#ifdef __wasm__
  // The code has no atomic instructions, as those need a shared memory.
  (void)context;
  return 1;
#else
  return context->parallel_for ? (int)most(1, least(context->threads, kMostThreads)) : 1;
#endif
}

/// The first part of a stretch or the last, or -1.
static Word take_part(uint64_t* stretch, bool last) {
  for (uint64_t parts = __atomic_load_n(stretch, __ATOMIC_RELAXED);;) {
    const uint32_t begin = (uint32_t)parts;
    const uint32_t end = (uint32_t)(parts >> kHalf);
    if (begin >= end) return -1;
    const uint64_t rest = last ? parts - ((uint64_t)1 << kHalf) : parts + 1;
    if (__atomic_compare_exchange_n(stretch, &parts, rest, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
      return last ? end - 1 : begin;
  }
}

static void take_parts(void* closure, int thread) {
  struct Step* step = closure;
  if (thread < 0 || thread >= step->threads) return;
  for (int next = 0; next < step->threads; ++next) {
    uint64_t* stretch = &step->stretches[(thread + next) % step->threads].parts;
    // Another's stretch is taken from its far end.
    for (Word part; (part = take_part(stretch, step->goes_backwards == (next == 0))) >= 0;) {
      step->task(step->environment, step->count * part / step->parts, step->count * (part + 1) / step->parts,
                 step->workspaces + thread * step->workspace_bytes);
    }
  }
}

/// Apart, so that a call with one thread does not have the stretches on its stack.
__attribute__((noinline)) static void share_out(model_context* context, const struct Team* team,
                                                const Word* arguments, Word parts, char* workspaces) {
  struct Step step;
  step.task = team->last_task;
  step.environment = pointer_in(arguments[1]);
  step.count = arguments[2];
  step.parts = parts;
  step.workspaces = workspaces;
  step.workspace_bytes = team->workspace_bytes;
  step.threads = (int)least(team->threads, parts);
  step.goes_backwards = team->goes_backwards;
  uint64_t begin = 0;
  for (int thread = 0; thread < step.threads; ++thread) {
    const uint64_t end = (uint64_t)((parts * (thread + 1) + step.threads - 1) / step.threads);
    step.stretches[thread].parts = begin | end << kHalf;
    begin = end;
  }
  context->parallel_for(context->pool, step.threads, take_parts, &step);
}

/// Serves kernel::Service::Parallel.
static void share(model_context* context, struct Team* team, const Word* arguments, char* workspaces) {
  const Task task = (Task)(uintptr_t)arguments[0];
  const Word grains = team->threads > 1 ? arguments[2] / arguments[3] : 0;
  team->shared_work += grains;
  if (grains < (team->is_awake ? 2 : kGrainsToWakeThreads)) {
    task(pointer_in(arguments[1]), 0, arguments[2], workspaces);
    return;
  }
  team->is_awake = true;
  // A step that is repeated, as in a recurrent layer, starts with the weights that it left in the cache.
  team->goes_backwards = task == team->last_task && !team->goes_backwards;
  team->last_task = task;
  share_out(context, team, arguments, least(grains, kPartsForThread * team->threads), workspaces);
}
