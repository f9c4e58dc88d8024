/* A program that runs the library once, and a host to copy from. The calls themselves are near the end.
 *
 *   cc @NAME@_run.c lib@NAME@.a -lm -pthread -o host
 */

#define _DEFAULT_SOURCE 1
#define __USE_MINGW_ANSI_STDIO 1

#include "@NAME@.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <direct.h>
#include <windows.h>
#else
#include <sys/stat.h>
#endif
#ifdef __linux__
#include <sys/mman.h>
#endif

static const char kHelp[] =
    "usage: host [ARG...] -o DIR [--method NAME] [--repeat N] [--threads N] [--seed N] [--time]\n"
    "\n"
    "Each ARG is an .npy file, a number, true or false. The tensors of the result are written, depth\n"
    "first, as DIR/0.npy, DIR/1.npy..., and the whole result is printed as JSON with those names in\n"
    "their places.\n"
    "\n"
    "The ARG for a callable is what it returns: null, or values with commas between them, of which the\n"
    "last is repeated. Each of its calls is printed at once, as a line of JSON before the result.\n"
    "\n"
    "options:\n"
    "  -o, --output DIR   where to write the tensors; it is made if need be\n"
    "  --method NAME      the method to run (default: the first below)\n"
    "  --repeat N         make N calls over one state, and write the last result\n"
    "  --threads N        how many threads a call may use (default: 1)\n"
    "  --seed N           seed the random numbers before the first call, as torch.manual_seed does\n"
    "  --time             show the median and the 99.9th percentile of the calls' times\n"
    "  --vector-bits N    use vectors of at most 128 or 256 bits\n"
#ifdef MODEL_WEIGHTS_BYTES
    "  --weights FILE     default: @NAME@.weights here, beside this program, or where its source was\n"
#endif
    "\n"
    "exit status: 0 on success, 1 if an argument or the call fails, 2 for a wrong command line\n"
    "\n"
    "methods:\n";

enum { kFailed = 1, kMisused = 2, kMostAxes = 64, kMostThreads = 256 };

#ifdef __GNUC__
#define FAILS __attribute__((noreturn))
/* Not every method has each kind of argument and result. */
#define OPTIONAL_PART __attribute__((unused)) static
#else
#define FAILS
#define OPTIONAL_PART static
#endif

/* Text from a file must not be able to drive a terminal. */
static FAILS void die(int status, const char* format, ...) {
  char text[4096];
  va_list rest;
  va_start(rest, format);
  vsnprintf(text, sizeof text, format, rest);
  va_end(rest);
  for (unsigned char* at = (unsigned char*)text; *at; ++at) {
    if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0) at[0] = at[1] = '?';
    if ((*at < ' ' && *at != '\n') || *at == 0x7f) *at = '?';
  }
  fprintf(stderr, "@NAME@_run: %s\n", text);
  if (status == kMisused) fprintf(stderr, "%.*s\n", (int)strcspn(kHelp, "\n"), kHelp);
  exit(status);
}

/* --- Memory. */

/* Aligned to a cache line. Where it is large, Linux is asked for huge pages, which make a call faster. */
static void* get(size_t bytes) {
  void* memory = NULL;
#ifdef _WIN32
  memory = _aligned_malloc(bytes + !bytes, 64);
#else
  const size_t huge = (size_t)2 << 20;
  const bool large = bytes >= huge / 4 && bytes < SIZE_MAX - huge;
  if (large) bytes = (bytes + huge - 1) / huge * huge;
  if (posix_memalign(&memory, large ? huge : 64, bytes + !bytes) != 0) memory = NULL;
#ifdef MADV_HUGEPAGE
  if (memory && large) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
#endif
  return memory;
}

static void drop(void* memory) {
#ifdef _WIN32
  _aligned_free(memory);
#else
  free(memory);
#endif
}

static void* need(size_t bytes) {
  void* memory = get(bytes);
  if (!memory) die(kFailed, "there is no memory for %.0f bytes", (double)bytes);
  return memory;
}

OPTIONAL_PART void* allocate(void* allocator, size_t bytes) {
  (void)allocator;
  return get(bytes);
}

OPTIONAL_PART void deallocate(void* allocator, void* memory) {
  (void)allocator;
  drop(memory);
}

/* Gives null if it cannot, and errno says why. A zero byte follows the contents. A pipe will do too. */
static char* slurp(const char* path, size_t expected, size_t* bytes) {
  FILE* file = fopen(path, "rb");
  if (!file) return NULL;
  size_t room = expected + 1;
  char* contents = (char*)need(room);
  for (*bytes = 0; (*bytes += fread(contents + *bytes, 1, room - *bytes, file)) == room; room *= 2) {
    if (room > SIZE_MAX / 2) die(kFailed, "%s is too large", path);
    char* larger = (char*)memcpy(need(2 * room), contents, room);
    drop(contents);
    contents = larger;
  }
  const int error = ferror(file) ? (errno ? errno : EIO) : 0;
  fclose(file);
  contents[*bytes] = 0;
  if (error) drop(contents);
  errno = error;
  return error ? NULL : contents;
}

/* --- Threads: a parallel_for whose workers spin for a while before they sleep, since steps are short. */

#if defined(__GNUC__) && !defined(__wasm__)

#ifdef _WIN32
static SRWLOCK bed = SRWLOCK_INIT;
static CONDITION_VARIABLE bell = CONDITION_VARIABLE_INIT;
static void lock(void) { AcquireSRWLockExclusive(&bed); }
static void unlock(void) { ReleaseSRWLockExclusive(&bed); }
static void doze(void) { SleepConditionVariableSRW(&bell, &bed, INFINITE, 0); }
static void ring(void) { WakeAllConditionVariable(&bell); }
static void defer(void) { SwitchToThread(); }
typedef HANDLE Thread;
typedef DWORD Ending;
#else
#include <pthread.h>
#include <sched.h>
static pthread_mutex_t bed = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t bell = PTHREAD_COND_INITIALIZER;
static void lock(void) { pthread_mutex_lock(&bed); }
static void unlock(void) { pthread_mutex_unlock(&bed); }
static void doze(void) { pthread_cond_wait(&bell, &bed); }
static void ring(void) { pthread_cond_broadcast(&bell); }
static void defer(void) { sched_yield(); }
typedef pthread_t Thread;
typedef void* Ending;
#endif

enum { kSpins = 2000, kYields = 2000 };
enum { kIdle, kOffered, kTaken, kDismissed };

/* Worker i is offered task i. The caller does task 0, and those that nobody has come for. */
static struct __attribute__((aligned(64))) Worker {
  int phase;
  void (*task)(void* closure, int i);
  void* closure;
  Thread thread;
} workers[kMostThreads];
static int sleepers;

static int phase(struct Worker* worker) { return __atomic_load_n(&worker->phase, __ATOMIC_SEQ_CST); }

static bool claim(struct Worker* worker, int next) {
  int offered = kOffered;
  return phase(worker) == kOffered &&
         __atomic_compare_exchange_n(&worker->phase, &offered, next, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static void relax(int turn) {
  if (turn >= kSpins) {
    defer();
    return;
  }
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

static void wake(void) {
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  if (__atomic_load_n(&sleepers, __ATOMIC_SEQ_CST) == 0) return;
  lock();
  ring();
  unlock();
}

static Ending work(void* own) {
  struct Worker* worker = (struct Worker*)own;
  for (int turn = 0; phase(worker) != kDismissed; ++turn) {
    if (claim(worker, kTaken)) {
      worker->task(worker->closure, (int)(worker - workers));
      __atomic_store_n(&worker->phase, kIdle, __ATOMIC_RELEASE);
      turn = 0;
    } else if (turn < kSpins + kYields) {
      relax(turn);
    } else {
      lock();
      __atomic_add_fetch(&sleepers, 1, __ATOMIC_SEQ_CST);
      if (phase(worker) == kIdle) doze();
      __atomic_sub_fetch(&sleepers, 1, __ATOMIC_SEQ_CST);
      unlock();
      turn = 0;
    }
  }
  return 0;
}

static void parallel_for(void* pool, int count, void (*task)(void* closure, int i), void* closure) {
  (void)pool;
  for (int i = 1; i < count; ++i) {
    workers[i].task = task;
    workers[i].closure = closure;
    __atomic_store_n(&workers[i].phase, kOffered, __ATOMIC_RELEASE);
  }
  wake();
  task(closure, 0);
  for (int i = 1; i < count; ++i) {
    if (claim(&workers[i], kIdle)) task(closure, i);
    for (int turn = 0; phase(&workers[i]) != kIdle; turn += turn < kSpins) relax(turn);
  }
}

static void hire(model_context* context, int threads) {
  context->parallel_for = parallel_for;
  context->threads = threads;
  for (int i = 1; i < threads; ++i) {
#ifdef _WIN32
    const bool started = (workers[i].thread = CreateThread(NULL, 0, work, &workers[i], 0, NULL)) != NULL;
#else
    const bool started = pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0;
#endif
    if (!started) die(kFailed, "cannot start %d threads", threads);
  }
}

static void dismiss(int threads) {
  for (int i = 1; i < threads; ++i) __atomic_store_n(&workers[i].phase, kDismissed, __ATOMIC_SEQ_CST);
  wake();
  for (int i = 1; i < threads; ++i) {
#ifdef _WIN32
    WaitForSingleObject(workers[i].thread, INFINITE);
#else
    pthread_join(workers[i].thread, NULL);
#endif
  }
}

#else

static void hire(model_context* context, int threads) { (void)context, (void)threads; }
static void dismiss(int threads) { (void)threads; }

#endif

/* --- The command line. */

enum Dtype { kBool, kUint8, kInt8, kInt16, kInt32, kInt64, kFloat16, kBfloat16, kFloat32, kFloat64 };

/* NumPy has no bfloat16, so files hold it as float32. */
static const struct {
  const char* name;
  const char* code;
  size_t bytes;
} kDtypes[] = {{"bool", "b1", 1},    {"uint8", "u1", 1},  {"int8", "i1", 1},    {"int16", "i2", 2},
               {"int32", "i4", 4},   {"int64", "i8", 8},  {"float16", "f2", 2}, {"float32", "f4", 4},
               {"float32", "f4", 4}, {"float64", "f8", 8}};

struct Argument {
  const char* word;
  const char* name;
  int number;
  void* data;
  int64_t sizes[kMostAxes];
  int64_t integer;
  double real;
  /* For a callable, `data` has so many Arguments, and `integer` is the place of the next. */
  int64_t answers;
};

struct Job {
  struct Argument* arguments;
  int count;
  const char* output;
  const char* method;
  const char* weights;
  uint64_t repeat, threads, bits, seed;
  bool seeded, timed;
  /* The calls that have been made, how long each took, and the tensors that have been written. */
  uint64_t calls;
  double* times;
  int written;
};

static uint64_t whole(const char* option, const char* text, uint64_t least, uint64_t most) {
  char* end = NULL;
  errno = 0;
  const unsigned long long number = strtoull(text, &end, 10);
  if (*text < '0' || *text > '9' || *end || errno || number < least || number > most) {
    die(kMisused, "%s needs a whole number from %llu to %llu", option, (unsigned long long)least,
        (unsigned long long)most);
  }
  return number;
}

/* False if help is asked for. */
static bool parse(struct Job* job, int count, char** words) {
  job->arguments =
      (struct Argument*)memset(need(count * sizeof *job->arguments), 0, count * sizeof *job->arguments);
  job->repeat = job->threads = 1;
  for (int i = 1; i < count; ++i) {
    const char* word = words[i];
    const char* value = i + 1 < count ? words[i + 1] : "";
    if (!strcmp(word, "-h") || !strcmp(word, "--help")) return false;
    if (!strcmp(word, "--time")) {
      job->timed = true;
      continue;
    }
    if (strcmp(word, "-o") != 0 && strncmp(word, "--", 2) != 0) {
      job->arguments[job->count].word = word;
      job->arguments[job->count].number = job->count + 1;
      ++job->count;
      continue;
    }
    if (!strcmp(word, "-o") || !strcmp(word, "--output")) {
      job->output = value;
    } else if (!strcmp(word, "--method")) {
      job->method = value;
#ifdef MODEL_WEIGHTS_BYTES
    } else if (!strcmp(word, "--weights")) {
      job->weights = value;
#endif
    } else if (!strcmp(word, "--repeat")) {
      job->repeat = whole(word, value, 1, INT64_MAX);
    } else if (!strcmp(word, "--threads")) {
      job->threads = whole(word, value, 1, kMostThreads);
    } else if (!strcmp(word, "--vector-bits")) {
      job->bits = whole(word, value, 128, 512);
    } else if (!strcmp(word, "--seed")) {
      job->seed = whole(word, value, 0, UINT64_MAX);
      job->seeded = true;
    } else {
      die(kMisused, "there is no option %s", word);
    }
    if (++i == count) die(kMisused, "%s needs a value", word);
  }
  if (!job->output || !*job->output) die(kMisused, "name a directory for the results with -o");
  return true;
}

/* --- Arguments. */

static FAILS void reject(const struct Argument* argument, const char* format, ...) {
  char problem[1024];
  va_list rest;
  va_start(rest, format);
  vsnprintf(problem, sizeof problem, format, rest);
  va_end(rest);
  die(kFailed, "argument %d ('%s'): %s: %s", argument->number, argument->name, argument->word, problem);
}

OPTIONAL_PART void read_bool(struct Argument* argument, const char* name) {
  argument->name = name;
  argument->integer = !strcmp(argument->word, "true");
  if (!argument->integer && strcmp(argument->word, "false") != 0)
    reject(argument, "it must be true or false");
}

OPTIONAL_PART void read_int(struct Argument* argument, const char* name) {
  char* end = NULL;
  argument->name = name;
  errno = 0;
  argument->integer = strtoll(argument->word, &end, 10);
  if (end == argument->word || *end) reject(argument, "it must be an int");
  if (errno) reject(argument, "it does not fit in 64 bits");
}

OPTIONAL_PART void read_float(struct Argument* argument, const char* name) {
  char* end = NULL;
  argument->name = name;
  argument->real = strtod(argument->word, &end);
  if (end == argument->word || *end) reject(argument, "it must be a number");
}

OPTIONAL_PART void read_null(struct Argument* argument, const char* name) {
  argument->name = name;
  if (strcmp(argument->word, "null") != 0) reject(argument, "it must be null");
}

OPTIONAL_PART void read_answers(struct Argument* argument, const char* name,
                                void (*read_one)(struct Argument* one, const char* name)) {
  const size_t length = strlen(argument->word);
  char* words = (char*)memcpy(need(length + 1), argument->word, length + 1);
  size_t count = 1;
  for (size_t at = 0; at < length; ++at) count += words[at] == ',';
  struct Argument* answers = (struct Argument*)(argument->data = need(count * sizeof *answers));
  for (char* word = words; word <= words + length; word += strlen(word) + 1) {
    struct Argument* one = answers + argument->answers++;
    word[strcspn(word, ",")] = 0;
    one->word = word;
    one->number = argument->number;
    read_one(one, name);
  }
  drop(words);
}

static bool mentions(const char* bytes, size_t count, const char* text) {
  const size_t length = strlen(text);
  for (size_t at = 0; at + length <= count && at < 4096; ++at) {
    if (!memcmp(bytes + at, text, length)) return true;
  }
  return false;
}

/* What a file that does not start as an array does seems to be. */
static FAILS void identify(const struct Argument* argument, const char* file, size_t bytes) {
  const char* kind = NULL;
  if (bytes == 0) reject(argument, "it is empty");
  if (!strncmp(file, "version https://git-lfs", 23))
    reject(argument, "it is a Git LFS pointer; run `git lfs pull`");
  if (*file == '\x80') kind = "a pickle";
  if (!strncmp(file, "\x89PNG", 4) || !strncmp(file, "\xff\xd8\xff", 3)) kind = "a picture";
  if (mentions(file, bytes, "\"data_offsets\"")) kind = "a safetensors file";
  if (!strncmp(file, "PK", 2))
    kind = mentions(file, bytes, "/data.pkl") ? "a torch.save file" : "a zip archive";
  if (!strncmp(file, "PK", 2) && mentions(file, bytes, ".npy")) kind = "an .npz archive";
  if (!kind) reject(argument, "it is not an .npy file");
  reject(argument, "it is %s, not an .npy file; write each array with numpy.save", kind);
}

/* The rest of the header, from the value of `key` on. */
static const char* field(const struct Argument* argument, const char* header, const char* key) {
  const char* found = strstr(header, key);
  if (!found) reject(argument, "its header has no %s", key);
  found += strlen(key);
  return found + strspn(found, "'\": ");
}

/* Gives the number of elements. */
static size_t read_shape(struct Argument* argument, const char* text, int rank) {
  int axes = 0;
  double extent = 1;
  size_t count = 1;
  if (*text++ != '(') reject(argument, "its shape is malformed");
  for (text += strspn(text, " "); *text != ')'; text += strspn(text, ", L")) {
    char* end = NULL;
    const long long size = strtoll(text, &end, 10);
    if (end == text || size < 0 || axes == kMostAxes) reject(argument, "its shape is malformed");
    if ((extent *= (double)size + !size) > (double)(SIZE_MAX / 16))
      reject(argument, "its shape is too large");
    count *= (size_t)(argument->sizes[axes++] = size);
    text = end;
  }
  if (axes != rank) reject(argument, "it has rank %d, but the library was built for rank %d", axes, rank);
  return count;
}

static void check_dtype(const struct Argument* argument, const char* code, enum Dtype dtype) {
  static const char kKinds[] = "fiuc";
  static const char* const kNames[] = {"float", "int", "uint", "complex"};
  const size_t length = strcspn(code, "'\"");
  if (length == 2 && !strncmp(code, kDtypes[dtype].code, 2)) return;
  char found[32];
  if (*code == '[') {
    snprintf(found, sizeof found, "a structured dtype");
  } else if (length > 0 && length < 4 && strchr(kKinds, *code)) {
    snprintf(found, sizeof found, "%s%d", kNames[strchr(kKinds, *code) - kKinds], 8 * atoi(code + 1));
  } else {
    snprintf(found, sizeof found, *code == 'b' ? "bool" : "the dtype '%.*s'", length < 8 ? (int)length : 8,
             code);
  }
  reject(argument, "it holds %s, but the library was built for %s; save it with .astype('%s')", found,
         kDtypes[dtype].name, kDtypes[dtype].name);
}

/* Where an element, counted in row-major order, is in a file that has Fortran's. */
static size_t transposed(size_t index, size_t count, const int64_t* sizes, int rank) {
  size_t place = 0;
  for (int axis = rank - 1; axis >= 0; index /= (size_t)sizes[axis--])
    place += index % (size_t)sizes[axis] * (count /= (size_t)sizes[axis]);
  return place;
}

/* To the nearest, and on a tie to the even one. */
static void narrow(void* data, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    uint32_t bits = 0;
    memcpy(&bits, (char*)data + 4 * i, 4);
    const uint16_t half =
        (bits & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    memcpy((char*)data + 2 * i, &half, 2);
  }
}

OPTIONAL_PART void read_tensor(struct Argument* argument, const char* name, enum Dtype dtype, int rank) {
  size_t bytes = 0;
  argument->name = name;
  char* file = slurp(argument->word, 1 << 16, &bytes);
  if (!file) reject(argument, "cannot read it as an .npy file: %s", strerror(errno));
  if (strncmp(file, "\x93NUMPY", 6) != 0) identify(argument, file, bytes);
  if (bytes < 12) reject(argument, "it is truncated");
  if (file[6] < 1 || file[6] > 3)
    reject(argument, "it has the unknown .npy version %d", (unsigned char)file[6]);
  const size_t start = file[6] == 1 ? 10 : 12;
  uint32_t length = 0;
  memcpy(&length, file + 8, start - 8);
  if (length > bytes - start) reject(argument, "it is truncated");
  char* header = (char*)memmove(file, file + start, length);
  header[length] = 0;

  const char* description = field(argument, header, "descr");
  check_dtype(argument, description + strspn(description, "<>|="), dtype);
  const size_t count = read_shape(argument, field(argument, header, "shape"), rank);
  const size_t width = kDtypes[dtype].bytes;
  if (count * width > bytes - start - length) reject(argument, "it is truncated");
  const bool fortran = !strncmp(field(argument, header, "fortran_order"), "True", 4);
  const size_t flip = *description == '>' ? width - 1 : 0;
  const char* from = file + start + length;
  char* data = (char*)memcpy(argument->data = need(count * width), from, count * width);
  for (size_t i = 0; (fortran || flip) && i < count; ++i) {
    const size_t place = fortran ? transposed(i, count, argument->sizes, rank) : i;
    for (size_t byte = 0; byte < width; ++byte) data[i * width + byte] = from[place * width + (byte ^ flip)];
  }
  for (size_t i = 0; dtype == kBool && i < count; ++i) data[i] = data[i] != 0;
  if (dtype == kBfloat16) narrow(data, count);
  drop(file);
}

/* `name` is that of a size which an earlier axis has given, or null for a fixed one. */
OPTIONAL_PART void check_size(const struct Argument* argument, int axis, int64_t size, const char* name) {
  if (argument->sizes[axis] == size) return;
  reject(argument, "its axis %d has size %lld, but %s %s %lld", axis, (long long)argument->sizes[axis],
         name ? name : "the library", name ? "is" : "was built for", (long long)size);
}

/* --- Results. */

static void make_folder(const char* path) {
  const size_t length = strlen(path);
  char* part = (char*)memcpy(need(length + 1), path, length + 1);
  for (size_t end = 1; end <= length; ++end) {
    if (end < length && path[end] != '/' && path[end] != '\\') continue;
    part[end] = 0;
#ifdef _WIN32
    const bool made = _mkdir(part) == 0;
#else
    const bool made = (end < length && path[end] == '\\') || mkdir(part, 0777) == 0;
#endif
    if (end == length && !made && errno != EEXIST && path[end - 1] != '.')
      die(kFailed, "%s: %s", path, strerror(errno));
    part[end] = path[end];
  }
  drop(part);
}

/* Writes the next file, and prints its name. */
OPTIONAL_PART void write_tensor(struct Job* job, enum Dtype dtype, const void* data, int rank,
                                const int64_t* sizes) {
  char header[128 + 24 * kMostAxes] = "\x93NUMPY\1";
  size_t count = 1;
  int end = 10 + snprintf(header + 10, 64, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                          kDtypes[dtype].bytes == 1 ? '|' : '<', kDtypes[dtype].code);
  for (int axis = 0; axis < rank && axis < kMostAxes; count *= (size_t)sizes[axis++])
    end += snprintf(header + end, 24, "%lld,", (long long)sizes[axis]);
  for (end += snprintf(header + end, 8, "), }"); end % 64 != 63;) header[end++] = ' ';
  header[end++] = '\n';
  header[8] = (char)((end - 10) & 255);
  header[9] = (char)((end - 10) >> 8);

  const size_t room = strlen(job->output) + 32;
  char* path = (char*)need(room);
  snprintf(path, room, "%s/%d.npy", job->output, job->written);
  /* Some file systems wait for the disk when a file is written over. */
  remove(path);
  FILE* file = fopen(path, "wb");
  if (!file) die(kFailed, "%s: %s", path, strerror(errno));
  fwrite(header, 1, (size_t)end, file);
  if (dtype == kBfloat16) {
    fprintf(stderr, "@NAME@_run: NumPy has no BFloat16, so %d.npy is written as float32\n", job->written);
    for (size_t i = 0; i < count; ++i) {
      const uint32_t bits = (uint32_t)((const uint16_t*)data)[i] << 16;
      fwrite(&bits, 4, 1, file);
    }
  } else {
    fwrite(data, kDtypes[dtype].bytes, count, file);
  }
  if (ferror(file) || fclose(file) != 0) die(kFailed, "%s: %s", path, strerror(errno));
  drop(path);
  printf("\"%d.npy\"", job->written++);
}

/* With the fewest digits that give the same number back, as Python's `json` spells it. */
OPTIONAL_PART void print_float(double number) {
  if (number != number || number - number != 0) {
    fputs(number != number ? "NaN" : number > 0 ? "Infinity" : "-Infinity", stdout);
    return;
  }
  char text[32];
  int decimals = 0;
  while (snprintf(text, sizeof text, "%.*e", decimals, number), decimals < 16 && strtod(text, NULL) != number)
    ++decimals;
  const int exponent = atoi(strchr(text, 'e') + 1);
  if (exponent < -4 || exponent >= 15) {
    fputs(text, stdout);
  } else {
    printf("%.*f", decimals > exponent ? decimals - exponent : 1, number);
  }
}

/* A list of tensors comes as one, with a row for each. */
OPTIONAL_PART void write_rows(struct Job* job, enum Dtype dtype, const void* data, int rank,
                              const int64_t* sizes) {
  size_t bytes = dtype == kBfloat16 ? 2 : kDtypes[dtype].bytes;
  for (int axis = 1; axis < rank; ++axis) bytes *= (size_t)sizes[axis];
  putchar('[');
  for (size_t row = 0; row < (size_t)sizes[0]; ++row) {
    if (row > 0) fputs(", ", stdout);
    write_tensor(job, dtype, (const char*)data + row * bytes, rank - 1, sizes + 1);
  }
  putchar(']');
}

/* So does a list of bools, ints or floats. Gives the end of its elements. */
OPTIONAL_PART const void* print_numbers(enum Dtype dtype, const void* data, int rank, const int64_t* sizes) {
  if (rank == 0) {
    if (dtype == kBool) fputs(*(const bool*)data ? "true" : "false", stdout);
    if (dtype == kInt64) printf("%lld", (long long)*(const int64_t*)data);
    if (dtype == kFloat64) print_float(*(const double*)data);
    return (const char*)data + kDtypes[dtype].bytes;
  }
  putchar('[');
  for (int64_t item = 0; item < sizes[0]; ++item) {
    if (item > 0) fputs(", ", stdout);
    data = print_numbers(dtype, data, rank - 1, sizes + 1);
  }
  putchar(']');
  return data;
}

/* --- Calls. */

/* Ends the line that a callable has printed. */
OPTIONAL_PART const struct Argument* answer(void* user) {
  struct Argument* argument = (struct Argument*)user;
  const struct Argument* next = (const struct Argument*)argument->data + argument->integer;
  puts("]}");
  fflush(stdout);
  if (argument->integer + 1 < argument->answers) ++argument->integer;
  return next;
}

static void check(const model_context* context, int status) {
  if (status != MODEL_DONE) die(kFailed, "%s", context->message);
}

static double seconds(void) {
#ifdef _WIN32
  LARGE_INTEGER ticks, rate;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&rate);
  return (double)ticks.QuadPart / (double)rate.QuadPart;
#else
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
#endif
}

/* Whether there is another call to make, after the one that has just ended. */
static bool again(struct Job* job) {
  if (job->timed) job->times[job->calls + 1] = seconds();
  if (++job->calls < job->repeat) return true;
  make_folder(job->output);
  return false;
}

static void begin(struct Job* job) {
  if (!job->timed) return;
  if (job->repeat >= SIZE_MAX / sizeof(double)) die(kFailed, "there is no memory for so many times");
  const size_t bytes = ((size_t)job->repeat + 1) * sizeof(double);
  job->times = (double*)memset(need(bytes), 0, bytes);
  job->times[0] = seconds();
}

static int compare(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static void report(struct Job* job) {
  const size_t calls = (size_t)job->calls;
  for (size_t i = 0; i < calls; ++i) job->times[i] = 1e6 * (job->times[i + 1] - job->times[i]);
  qsort(job->times, calls, sizeof(double), compare);
  fprintf(stderr, "median %.3f us, 99.9th percentile %.3f us\n", job->times[calls / 2],
          job->times[calls - 1 - calls / 1000]);
}

#ifdef MODEL_WEIGHTS_BYTES
static void* load(model_context* context, const char* path, const char* program) {
  const char* const neighbours[] = {"", program, __FILE__};
  size_t bytes = 0;
  char* file = path ? slurp(path, MODEL_WEIGHTS_BYTES, &bytes) : NULL;
  if (path && !file) die(kFailed, "cannot read %s: %s", path, strerror(errno));
  for (int i = 0; i < 3 && !file; ++i) {
    char guess[4096];
    int folder = (int)strlen(neighbours[i]);
    while (folder > 0 && !strchr("/\\", neighbours[i][folder - 1])) --folder;
    snprintf(guess, sizeof guess, "%.*s@NAME@.weights", folder, neighbours[i]);
    file = slurp(guess, MODEL_WEIGHTS_BYTES, &bytes);
  }
  if (!file) die(kFailed, "cannot find @NAME@.weights: name it with --weights");
  check(context, model_use_weights(context, file, bytes));
  return file;
}
#endif

struct Method {
  const char* name;
  const char* signature;
  int count;
  void (*run)(model_context* context, struct Job* job);
};

/* @METHODS@ */

int main(int argc, char** argv) {
  static struct Job job;
  static model_context context;
  const struct Method* const end = kMethods + sizeof kMethods / sizeof *kMethods;
  const struct Method* method = kMethods;
  if (!parse(&job, argc, argv)) {
    fputs(kHelp, stdout);
    for (; method != end; ++method) printf("  %s\n", method->signature);
    return 0;
  }
  while (job.method && method != end && strcmp(method->name, job.method) != 0) ++method;
  if (method == end) die(kFailed, "the library has no method '%s'; --help lists them", job.method);
  if (job.count != method->count)
    die(kFailed, "%s takes %d arguments, but %d were given", method->signature, method->count, job.count);

  context.state = (model_state*)memset(need(sizeof(model_state)), 0, sizeof(model_state));
#ifdef MODEL_WORKSPACE_BYTES
  context.workspace_bytes = MODEL_WORKSPACE_BYTES_FOR(job.threads);
  context.workspace = need(context.workspace_bytes);
#else
  context.allocate = allocate;
  context.deallocate = deallocate;
#endif
#ifdef MODEL_WEIGHTS_BYTES
  void* weights = load(&context, job.weights, argv[0]);
#endif
  context.vector_bits = (int)job.bits;
  hire(&context, (int)job.threads);
  if (job.seeded) check(&context, model_state_seed(&context, job.seed));

  method->run(&context, &job);
  if (putchar('\n') == EOF || fflush(stdout) != 0) die(kFailed, "cannot write to standard output");
  if (job.timed) report(&job);

  dismiss((int)job.threads);
  model_release_memory(&context);
#ifdef MODEL_WEIGHTS_BYTES
  drop(weights);
#endif
  drop(context.workspace);
  drop(context.state);
  for (int i = 0; i < job.count; ++i) drop(job.arguments[i].data);
  drop(job.arguments);
  drop(job.times);
  return 0;
}
