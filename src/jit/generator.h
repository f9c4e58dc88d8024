#pragma once

#include <c10/util/FunctionRef.h>

#include <mutex>

#include "values/value.h"

// Torch's default CPU generator as an input of kernels. lowering/tracing/generator_layout.h says what they
// see.

namespace at {
struct Generator;
}

namespace rushlight::runtime::jit {

/// A copy of a CPU generator's state, in that layout.
Value tensor_for(const at::Generator& generator);

/// The tensor that stands for the default generator in this thread's kernels.
const Value& generator_copy();

/// A kernel keeps the generator for all of its run, where eager keeps it for one draw. So once threads have
/// met there, no more kernels draw.
bool is_generator_contended();

/// For Modes::draws_through_mkl.
bool draws_through_mkl();

/// Locks the default generator, and fills `generator_copy` from it.
class HeldGenerator {
 public:
  HeldGenerator();

  /// False if another thread has it.
  bool is_held() const { return lock_.owns_lock(); }
  /// Lets go of it for `action`, which may wait for a thread that wants it. False if it was used meanwhile.
  bool lend(c10::function_ref<void()> action);
  /// Gives it the state that the kernel has left in the copy, and lets go of it.
  void commit();

 private:
  std::unique_lock<std::mutex> lock_;
};

}  // namespace rushlight::runtime::jit
