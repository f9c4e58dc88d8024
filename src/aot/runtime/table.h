#pragma once

#include <stdint.h>

// The table from which the runtime runs a plan. This is both C and C++. Every field is a word, so the layout
// is the same on each target. A message is the offset of its text in the table, in bytes.

#ifdef __cplusplus
namespace rushlight::aot::table {
#endif

enum {
  kAlignment = 64,
  kGeneratorWords = 632,
  /// A file of weights has this much before them, and begins with their checksum.
  kWeightsHeaderBytes = 64,
  kFirstCapacity = 16,
};

/// As kernel::Status and kernel::Service.
enum { kDone, kMismatch, kBadIndex, kRaised = 7, kRarePath, kImprecise, kOutOfMemory, kInterrupted };
enum { kStatusBits = 8 };
enum { kAllocate, kScratch, kParallel, kPoll, kCall };

/// So many records in a row, from this word of the table on.
struct List {
  int64_t start;
  int64_t count;
};

/// It stands at the table's start.
struct Library {
  /// Every size has a bound, so all memory is the host's.
  int64_t is_bounded;
  /// If so, the workspace has two areas for results, then the scratch, and then a part for each thread.
  int64_t result_bytes;
  int64_t scratch_bytes;
  int64_t thread_bytes;

  int64_t has_weights_outside;
  int64_t weight_bytes;
  int64_t checksum;

  /// The first word of a state that has been reset, or 0 if there is no state.
  int64_t stamp;
  /// The word of the state where the generator is, or 0.
  int64_t generator;
  int64_t capacity_count;
  /// Whether any kernel is for a processor that adds dot products to another.
  int64_t has_dots;
  int64_t has_callables;
  struct List variables;
  struct List methods;
};

struct Variable {
  /// Where in the state it has its number, or its Held.
  int64_t word;
  int64_t is_tensor;
  /// What it begins as. The elements are at this offset in the weights, or are zeros if that is -1.
  int64_t number;
  struct List sizes;
  int64_t elements;
  int64_t bytes;
  /// The offsets of its two sides in the state, and the room in each. With no room, they are allocated.
  int64_t sides[2];
  int64_t room;
};

/// A tensor in the state, whose sizes follow. A kernel writes its next value to the side that is not in use.
struct Held {
  int64_t side;
  int64_t blocks[2];
  int64_t rooms[2];
};

struct Method {
  struct List sizes;
  struct List tensors;
  struct List callables;
  struct List variants;
  int64_t word_count;
  int64_t mismatch_message;
};

/// A parameter that is a size.
struct Size {
  int64_t parameter;
  int64_t bound;
  int64_t negative_message;
  int64_t bound_message;
};

/// A parameter that is a tensor's address.
struct Tensor {
  int64_t parameter;
  int64_t element_bytes;
  /// Its bytes are the product of this, and of the parameters with these numbers.
  int64_t fixed_bytes;
  struct List sizes;
  int64_t is_written;
  int64_t pointer_message;
  int64_t overlap_message;
};

/// A parameter that is a function. Its user pointer is the next.
struct Callable {
  int64_t parameter;
  /// Its place among those of the library, which says what type it has.
  int64_t place;
  /// Of its parameters in C, after the user pointer.
  int64_t count;
  int64_t null_message;
};

struct Variant {
  /// Pairs of a word of the state and its value.
  struct List conditions;
  struct List limits;
  struct List moves;
  /// Two for each processor. The second is for when the first ends as imprecise.
  struct List kernels;
  struct List sites;
  struct List outputs;
  struct List results;
  struct List stores;
};

struct Pair {
  int64_t word;
  int64_t value;
};

/// The most that a word of the state may be, for a variant to run.
struct Limit {
  int64_t word;
  int64_t most;
  int64_t message;
};

enum { kFromConstant, kFromParameter, kFromState, kFromVariable, kFromGenerator, kFromCapacity };

/// What goes in one of a kernel's words.
struct Move {
  int64_t word;
  int64_t from;
  int64_t value;
};

struct Kernel {
  int64_t number;
  /// Pairs of a word and an offset in the weights.
  struct List weights;
};

enum { kMeansError, kMeansOtherPath, kMeansOutOfRoom, kMeansPastBound };

struct Site {
  int64_t means;
  int64_t capacity;
  int64_t message;
};

struct Output {
  int64_t element_bytes;
  int64_t rank;
  /// Where the call keeps its address, and then its sizes. These come after the kernel's own words.
  int64_t word;
  /// The variable whose spare side the kernel writes it to, or -1 for the area of the results.
  int64_t variable;
};

enum { kMadeWord, kMadeBool, kMadeTensor, kMadeForm };

/// A result, or a variable's new value.
struct Made {
  int64_t kind;
  /// That of a number or of the first size. For a form, its number.
  int64_t word;
  int64_t rank;
  int64_t output;
  /// An offset in the host's struct of results, or the number of a variable.
  int64_t place;
};

/// Memory that is handed out in order, and taken back all at once.
struct Area {
  int64_t start;
  int64_t room;
  int64_t used;
  /// Where it is allocated: the newest block, what has been asked of them all, and what to get next time.
  int64_t blocks;
  int64_t asked;
  int64_t expected;
  int64_t wasteful_calls;
};

/// The end of a context. The capacities follow.
struct Own {
  /// A bit for each of the target's processors that this one can stand for, or 0 before the first call.
  int64_t processors;
  /// In grains, by the last call.
  int64_t shared_work;
  /// Two for results, so that those of one call may be the arguments of the next.
  struct Area results[2];
  struct Area scratch;
};

/// Of a whole number of 64-byte lines. Each step can be undone, so a change to one word always shows.
static inline int64_t checksum_of(const char* bytes, int64_t count) {
  const uint64_t odd = 0x9e3779b97f4a7c15U;
  uint64_t lanes[8] = {0};
  for (int64_t line = 0; line < count; line += kAlignment) {
    for (int64_t lane = 0; lane < 8; ++lane) {
      uint64_t word = 0;
      __builtin_memcpy(&word, bytes + line + 8 * lane, 8);
      word = (lanes[lane] ^ word) * odd + 1;
      lanes[lane] = word ^ word >> 32;
    }
  }
  uint64_t sum = (uint64_t)count;
  for (int lane = 0; lane < 8; ++lane) sum = (sum ^ sum >> 32 ^ lanes[lane]) * odd + 1;
  return (int64_t)sum;
}

#ifdef __cplusplus
}  // namespace rushlight::aot::table
#endif
