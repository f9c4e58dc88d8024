// What the host and the runtime share. All that follows the blank line is copied into each library's header,
// with its prefix for `model`.

/* What each function returns. After any but MODEL_DONE, the context's `message` says what went wrong, and
 * the state and the arguments are as they were. */
enum {
  MODEL_DONE = 0,
  /* The context or a pointer will not do, or the weights are not this library's. */
  MODEL_MISUSE = 1,
  /* A size is past the bound that the library was built for. */
  MODEL_PAST_BOUND = 2,
  MODEL_BAD_INDEX = 3,
  /* A size is negative, or sizes do not fit together. */
  MODEL_BAD_SIZE = 4,
  /* A number is outside what an operation takes. */
  MODEL_BAD_VALUE = 5,
  MODEL_DIVISION_BY_ZERO = 6,
  /* An int has left 64 bits, or a number does not fit its dtype. */
  MODEL_OVERFLOW = 7,
  /* The program has raised an exception. */
  MODEL_RAISED = 8,
  /* The call has taken a path that the library has no code for. */
  MODEL_UNSUPPORTED = 9,
  MODEL_OUT_OF_MEMORY = 10
};

/* All that a call needs besides its arguments. Begin with zeros, set what you need, and keep it from call to
 * call. The library has no variables of its own, so any number of threads may call it at once, each with
 * its own context, state and workspace. */
typedef struct model_context {
  /* Calls with one state see each other's changes to the module. */
  model_state* state;

  /* For a library that defines MODEL_WORKSPACE_BYTES: that much memory, with any alignment. */
  void* workspace;
  size_t workspace_bytes;

  /* For a library whose weights are outside it: model_use_weights sets this. Other contexts may copy it. */
  const void* weights;

  /* For a library with no MODEL_WORKSPACE_BYTES: both or neither, in place of malloc and free. */
  void* (*allocate)(void* allocator, size_t bytes);
  void (*deallocate)(void* allocator, void* memory);
  void* allocator;

  /* Optional. It calls task(closure, i) once for each i from 0 to count - 1, in any order and on any threads,
   * and returns when all have returned. `count` is at most `threads`. Results do not depend on either. */
  void (*parallel_for)(void* pool, int count, void (*task)(void* closure, int i), void* closure);
  void* pool;

  /* Set by each function: why it failed, or "". The text is UTF-8, and lasts as long as the program. */
  const char* message;

  /* How many threads `parallel_for` has, with the caller's. */
  int threads;
  /* 0 for the widest vectors that the processor has, or 128 or 256 to go no wider. */
  int vector_bits;

  /* Not for the host. */
  int64_t own[MODEL_OWN_WORDS];
} model_context;
