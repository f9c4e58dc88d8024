#include "jit/team.h"

#include <ATen/Parallel.h>
#include <dlfcn.h>

#include <optional>
#include <thread>
#include <vector>

namespace rushlight::runtime::jit {
namespace {

/// A waiting thread spins so many times, then offers its core so many times, and then sleeps.
constexpr int kSpins = 2000;
constexpr int kYields = 2000;
constexpr int kHalf = 32;

/// libtorch's own OpenMP runtime. `at::parallel_for` is a header that needs OpenMP at compile time,
/// and with another compiler than libtorch's that would bring in a second pool of threads.
struct OpenMp {
  void (*parallel)(void (*)(void*), void*, unsigned,
                   unsigned) = reinterpret_cast<decltype(parallel)>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  int (*thread)() = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "omp_get_thread_num"));
};

const OpenMp* open_mp() {
  static const OpenMp kOpenMp;
  return AT_PARALLEL_OPENMP && kOpenMp.parallel != nullptr ? &kOpenMp : nullptr;
}

void relax(int turn) {
  if (turn >= kSpins) return std::this_thread::yield();
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

/// Takes the first part of a stretch, or the last.
std::optional<Word> take(std::atomic<uint64_t>& stretch, bool last) {
  for (uint64_t parts = stretch.load(std::memory_order_relaxed);;) {
    const auto begin = static_cast<uint32_t>(parts);
    const auto end = static_cast<uint32_t>(parts >> kHalf);
    if (begin >= end) return std::nullopt;
    if (stretch.compare_exchange_weak(parts, last ? parts - (uint64_t{1} << kHalf) : parts + 1,
                                      std::memory_order_acquire, std::memory_order_relaxed))
      return last ? end - 1 : begin;
  }
}

}  // namespace

int Team::threads_at_hand() { return at::in_parallel_region() ? 1 : at::get_num_threads(); }

void Team::gather(int threads, c10::function_ref<void(Team&)> lead) {
  // A kernel that an interrupt's handler runs meanwhile has one thread, and so no team.
  thread_local std::vector<Stretch> stretches;
  if (std::ssize(stretches) != threads) stretches = std::vector<Stretch>(threads);
  Team team(stretches);
  auto join = [&](int thread) {
    if (thread > 0) return team.follow(thread);
    lead(team);
    team.is_over_.store(true, std::memory_order_relaxed);
    team.announce();
  };
  // libtorch's other pool also gives the first range to the calling thread.
  if (open_mp() == nullptr)
    return at::parallel_for(0, threads, 1, [&](int64_t first, int64_t) { join(static_cast<int>(first)); });
  open_mp()->parallel([](void* work) { (*static_cast<decltype(join)*>(work))(open_mp()->thread()); }, &join,
                      threads, 0);
}

void Team::announce() {
  ++round_;
  round_.notify_all();
}

void Team::follow(int thread) {
  for (uint32_t seen = 0;;) {
    for (int turn = 0; round_.load(std::memory_order_acquire) == seen; ++turn) {
      if (turn < kSpins + kYields) {
        relax(turn);
      } else {
        round_.wait(seen);
      }
    }
    seen = round_.load(std::memory_order_acquire);
    if (is_over_.load(std::memory_order_relaxed)) return;
    take_parts(thread);
  }
}

void Team::take_parts(int thread) {
  const bool backwards = goes_backwards_.load(std::memory_order_relaxed);
  Word taken = 0;
  for (size_t next = 0; next < stretches_.size(); ++next) {
    std::atomic<uint64_t>& stretch = stretches_[(thread + next) % stretches_.size()].parts;
    // Another's stretch is taken from its far end.
    for (; const std::optional<Word> part = take(stretch, backwards == (next == 0)); ++taken)
      work_.run(*part, thread);
    if (taken > 0) done_.fetch_add(std::exchange(taken, 0), std::memory_order_release);
  }
}

void Team::share(const Work& work) {
  // A step that is repeated, as in a recurrent layer, starts with the weights that it left in the cache.
  goes_backwards_.store(work.task == work_.task && !goes_backwards_.load(std::memory_order_relaxed),
                        std::memory_order_relaxed);
  work_ = work;
  done_.store(0, std::memory_order_relaxed);
  const auto threads = static_cast<uint64_t>(stretches_.size());
  const auto start_of = [&](uint64_t thread) { return (work.parts * thread + threads - 1) / threads; };
  for (uint64_t thread = 0; thread < threads; ++thread)
    stretches_[thread].parts.store(start_of(thread) | start_of(thread + 1) << kHalf,
                                   std::memory_order_release);
  announce();
  take_parts(0);
  for (int turn = 0; done_.load(std::memory_order_acquire) != work.parts; turn = std::min(turn + 1, kSpins))
    relax(turn);
}

}  // namespace rushlight::runtime::jit
