#include "jit/spare_core.h"

#include <ATen/Parallel.h>
#include <dlfcn.h>
#include <sched.h>

#include <utility>

#include "jit/compiler.h"

namespace rushlight::runtime::jit {
namespace {

thread_local SpareCore* current = nullptr;

/// These change only the calling thread, where `at::set_num_threads` would also change those that start
/// meanwhile.
struct Setters {
  void (*open_mp)(int) = reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT, "omp_set_num_threads"));
  /// It gives the count before.
  int (*blas)(int) = reinterpret_cast<int (*)(int)>(dlsym(RTLD_DEFAULT, "MKL_Set_Num_Threads_Local"));
};

const Setters& setters() {
  static const Setters kSetters;
  return kSetters;
}

}  // namespace

SpareCore::SpareCore() : outer_(std::exchange(current, this)) {
  if (is_compiling()) leave();
}

SpareCore::~SpareCore() {
  current = outer_;
  // The program may have set a count of its own.
  if (threads_ == 0 || at::get_num_threads() != threads_ - 1) return;
  setters().open_mp(threads_);
  if (setters().blas != nullptr) setters().blas(blas_threads_);
}

void SpareCore::leave() {
  if (current == nullptr || current->threads_ != 0 || !AT_PARALLEL_OPENMP || setters().open_mp == nullptr)
    return;
  const int threads = at::get_num_threads();
  cpu_set_t cores;
  if (threads == 1 || sched_getaffinity(0, sizeof cores, &cores) != 0 || threads != CPU_COUNT(&cores)) return;
  current->threads_ = threads;
  setters().open_mp(threads - 1);
  if (setters().blas != nullptr) current->blas_threads_ = setters().blas(threads - 1);
}

}  // namespace rushlight::runtime::jit
