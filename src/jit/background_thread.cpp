#include "jit/background_thread.h"

#include <pthread.h>
#include <sched.h>

#include <csignal>
#include <memory>

namespace rushlight::runtime::jit {
namespace {

struct Start {
  void (*work)() = nullptr;
  /// Those of the thread that started it. Empty if they are not known.
  cpu_set_t cores{};
};

void* run(void* argument) {
  const std::unique_ptr<Start> start(static_cast<Start*>(argument));
  pthread_setname_np(pthread_self(), "rushlight-jit");
  if (CPU_COUNT(&start->cores) > 0) sched_setaffinity(0, sizeof start->cores, &start->cores);
  start->work();
  return nullptr;
}

}  // namespace

bool start_background_thread(void (*work)()) {
  auto start = std::make_unique<Start>(work);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);

  // A thread that began on the caller's core would take it for a time slice, which is several milliseconds.
  if (sched_getaffinity(0, sizeof start->cores, &start->cores) == 0 && CPU_COUNT(&start->cores) > 1) {
    cpu_set_t others = start->cores;
    CPU_CLR(sched_getcpu(), &others);
    pthread_attr_setaffinity_np(&attributes, sizeof others, &others);
  }

  // The host's signals should go to the host's threads. A fault that is blocked would end the process
  // without a word from its handler.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&all, fault);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t thread{};
  Start* handed = start.release();
  // A sandbox may not let a thread's cores be chosen.
  const bool has_started = pthread_create(&thread, &attributes, run, handed) == 0 ||
                           pthread_create(&thread, nullptr, run, handed) == 0;
  if (has_started) {
    pthread_detach(thread);
  } else {
    start.reset(handed);
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  pthread_attr_destroy(&attributes);
  return has_started;
}

}  // namespace rushlight::runtime::jit
