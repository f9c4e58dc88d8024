/* Calls a library as tests/standalone.py asks it to, over standard input and output. All that passes is
 * 64-bit words, and runs of bytes after their length. `glue.h` is made from the library's JSON. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

union Word {
  int64_t integer;
  double real;
  void* pointer;
};

#include "glue.h"

enum { kReset = -1, kSeed = -2, kPeek = -3, kConfigure = -4, kWeights = -5 };
enum { kNumber, kTensor, kWrittenTensor };

static int64_t parallel_steps, allocations;

static int64_t get(void) {
  int64_t word = 0;
  if (fread(&word, 8, 1, stdin) != 1) exit(3);
  return word;
}

static void* get_bytes(int64_t count) {
  void* bytes = malloc((size_t)count + !count);
  if (!bytes || fread(bytes, 1, (size_t)count, stdin) != (size_t)count) exit(3);
  return bytes;
}

static void put(int64_t word) { fwrite(&word, 8, 1, stdout); }

static void put_bytes(const void* bytes, int64_t count) {
  put(count);
  fwrite(bytes, 1, (size_t)count, stdout);
}

/* One thread can play them all, on any target. */
static void backwards(void* pool, int count, void (*task)(void* closure, int i), void* closure) {
  (void)pool;
  ++parallel_steps;
  while (count-- > 0) task(closure, count);
}

/* It is all NaNs, so that what reads it before writing it shows. */
static void* allocate(void* allocator, size_t bytes) {
  (void)allocator;
  ++allocations;
  void* memory = bytes < (size_t)1 << 30 ? malloc(bytes) : NULL;
  return memory ? memset(memory, 0xff, bytes < 1 << 24 ? bytes : 1 << 24) : NULL;
}

static void deallocate(void* allocator, void* memory) {
  (void)allocator;
  free(memory);
}

static void configure(OURS(context) * context, int threads, int bits) {
  context->threads = threads;
  context->vector_bits = bits;
#ifdef WORKSPACE_BYTES_FOR
  free(context->workspace);
  context->workspace_bytes = WORKSPACE_BYTES_FOR(threads);
  context->workspace = malloc(context->workspace_bytes);
  memset(context->workspace, 0xff, context->workspace_bytes < 1 << 24 ? context->workspace_bytes : 1 << 24);
#endif
}

static void answer(const OURS(context) * context, int status) {
  put(status);
  put_bytes(context->message, (int64_t)strlen(context->message));
  put(parallel_steps);
  put(allocations);
}

static void call(OURS(context) * context, int method) {
  const size_t count = (size_t)get();
  union Word* words = calloc(count + 1, sizeof *words);
  int64_t(*kinds)[2] = calloc(count + 1, sizeof *kinds);
  for (size_t i = 0; i < count; ++i) {
    kinds[i][0] = get();
    words[i].integer = kinds[i][1] = get();
    if (kinds[i][0] != kNumber) words[i].pointer = get_bytes(kinds[i][1]);
  }
  void* results = calloc(kResultsBytes[method], 1);
  answer(context, call_method(context, method, words, results));
  put_bytes(results, (int64_t)kResultsBytes[method]);
  for (size_t i = 0; i < count; ++i) {
    if (kinds[i][0] == kWrittenTensor) put_bytes(words[i].pointer, kinds[i][1]);
    if (kinds[i][0] != kNumber) free(words[i].pointer);
  }
  free(results);
  free(kinds);
  free(words);
}

int main(void) {
#ifdef _WIN32
  _setmode(0, _O_BINARY);
  _setmode(1, _O_BINARY);
#endif
  OURS(context) context = {.allocate = allocate, .deallocate = deallocate, .parallel_for = backwards};
  context.state = calloc(1, sizeof *context.state);
  void* weights = NULL;
  configure(&context, 1, 0);
  for (int64_t request = 0; fread(&request, 8, 1, stdin) == 1; fflush(stdout)) {
    if (request >= 0) {
      call(&context, (int)request);
    } else if (request == kReset) {
      answer(&context, OURS(state_reset)(&context));
    } else if (request == kSeed) {
      answer(&context, OURS(state_seed)(&context, (uint64_t)get()));
    } else if (request == kPeek) {
      const void* address = (const void*)(uintptr_t)get();
      put_bytes(address, get());
    } else if (request == kConfigure) {
      const int threads = (int)get();
      configure(&context, threads, (int)get());
    } else if (request == kWeights) {
      const int64_t count = get();
      void* given = get_bytes(count);
      const int status = OURS(use_weights)(&context, given, (size_t)count);
      free(status == 0 ? weights : given);
      if (status == 0) weights = given;
      answer(&context, status);
    }
  }
  OURS(release_memory)(&context);
  free(context.workspace);
  free(context.state);
  free(weights);
  return 0;
}
