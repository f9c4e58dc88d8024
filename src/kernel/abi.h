#pragma once

#include <cstdint>
#include <string_view>

// How a kernel is called, what it may ask of its caller, and how it ends. It needs only the C library.

namespace rushlight::kernel {

/// An address or a scalar in 64 bits: an int or a bool by its value, and any float as a double.
using Word = int64_t;

/// After any but Done, the call has had no effect, but for what it has asked of Service::Call.
enum class Status : uint8_t {
  Done,
  /// A guard failed, so the kernel is not for this call.
  Mismatch,
  BadIndex,
  /// Sizes that are computed in the call do not fit together.
  BadSize,
  /// A number is outside what an operation takes, or a function of `math` has no finite result.
  BadValue,
  DivisionByZero,
  /// An int has left 64 bits, or a number does not fit the dtype that it is given.
  Overflow,
  /// The program raises an exception of its own.
  Raised,
  /// Eager takes a rare path that the kernel leaves out, which may end in an answer or an error.
  RarePath,
  /// Winograd's method has met values that it would round badly, or spread too far.
  Imprecise,
  OutOfMemory,
  Interrupted,
};
inline constexpr std::string_view kStatusNames[] = {
    "done",     "mismatch", "bad_index", "bad_size",  "bad_value",     "division_by_zero",
    "overflow", "raised",   "rare_path", "imprecise", "out_of_memory", "interrupted"};
static_assert(std::size(kStatusNames) == static_cast<size_t>(Status::Interrupted) + 1);

constexpr std::string_view name_of(Status status) { return kStatusNames[static_cast<int>(status)]; }

/// What a kernel returns, as one int that is 0 for Done.
struct Outcome {
  static constexpr int kStatusBits = 8;

  Status status = Status::Done;
  /// Which of the program's checks failed, counted from 1. It is 0 for a failure that is no check's.
  int site = 0;

  constexpr int32_t code() const { return site << kStatusBits | static_cast<int>(status); }
  static constexpr Outcome of(int32_t code) {
    return {static_cast<Status>(code & ((1 << kStatusBits) - 1)), code >> kStatusBits};
  }
};

/// What a kernel asks of its caller. Each gives 0 if it fails.
enum class Service : Word {
  /// (number, sizes..., strides...). Makes that output tensor, and gives the address of its data.
  Allocate,
  /// (bytes, bytes for each thread). Memory that lasts until the kernel returns. It gives the first part, and
  /// makes the others the threads' workspaces.
  Scratch,
  /// (task, environment, count, grain). Runs the Task on ranges that cover [0, count), on any threads. A
  /// range
  /// shorter than `grain` is not worth handing to a thread, even to one that is waiting for it.
  Parallel,
  /// Checks for an interrupt, and gives the number of turns until the next check.
  Poll,
  /// (number, address of a word, then for each argument its address and how many bytes of it are no floats).
  /// Calls that function of the host's, and puts its result in the word.
  Call,
};
inline constexpr std::string_view kServiceNames[] = {"allocate", "scratch", "parallel", "poll", "call"};

constexpr bool takes_arguments(Service service, size_t count) {
  constexpr size_t kCounts[] = {0, 2, 4, 0};
  if (service == Service::Call) return count >= 2 && count % 2 == 0;
  return service == Service::Allocate ? count % 2 == 1 : count == kCounts[static_cast<int>(service)];
}

struct Caller {
  Word (*serve)(Caller* self, Service service, const Word* arguments) noexcept;
  /// That of the calling thread.
  char* workspace = nullptr;
};

/// `words` hold its arguments, and receive the scalars that it yields. It gives an Outcome's code.
using Kernel = int32_t (*)(Word* words, Caller* caller);
using Task = void (*)(const Word* environment, Word begin, Word end, char* workspace);

}  // namespace rushlight::kernel
