// What CUDA gives a kernel, for the host's compiler. It is read for every source, so it includes nothing, and
// leaves the definitions to the library.
#pragma once

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Blocks run one at a time, so a module's zero-filled data can be their shared memory.
#define __shared__ static
#define threadIdx (::emulation::thread_index())
#define blockIdx (::emulation::block_index())

#pragma GCC visibility push(default)

namespace emulation {

struct Index {
  unsigned x;
};
Index thread_index();
Index block_index();

/// What a module exports for each kernel.
struct Entry {
  void (*call)(const long long* arguments);
  /// A letter for each parameter: `c` for a pointer to const, `p` for another, and `n` for a number.
  const char* parameters;
  /// The module's constants lie between the first two, and its shared memory between the last two.
  char *start, *shared, *end;
};

}  // namespace emulation

void __syncthreads(int line = __builtin_LINE());
void __syncwarp(unsigned mask = ~0U);
int __shfl_sync(unsigned mask, int value, int lane, int width = 32);
long long __shfl_sync(unsigned mask, long long value, int lane, int width = 32);
float __shfl_sync(unsigned mask, float value, int lane, int width = 32);
double __shfl_sync(unsigned mask, double value, int lane, int width = 32);
void __assertfail(const char* message, const char* file, unsigned line, const char* function,
                  unsigned long character_bytes);

int atomicAdd(int* place, int value);
unsigned long long atomicAdd(unsigned long long* place, unsigned long long value);
float atomicAdd(float* place, float value);
double atomicAdd(double* place, double value);
long long atomicMax(long long* place, long long value);
unsigned atomicCAS(unsigned* place, unsigned expected, unsigned value);
unsigned long long atomicCAS(unsigned long long* place, unsigned long long expected,
                             unsigned long long value);

unsigned __float_as_uint(float value);
float __uint_as_float(unsigned bits);
long long __double_as_longlong(double value);
double __longlong_as_double(long long bits);
long long __mul64hi(long long a, long long b);
/// On a GPU, the source has these in PTX.
float from_half_bits(unsigned short bits);
unsigned short to_half_bits(float value);

#ifndef EMULATION_LIBRARY

// clang-format off
#define UNARY(name) float name##f(float); double name(double);
#define BINARY(name) float name##f(float, float); double name(double, double);
extern "C" {
UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(cbrt) UNARY(ceil) UNARY(cos)
UNARY(cosh) UNARY(erf) UNARY(erfc) UNARY(exp) UNARY(exp10) UNARY(exp2) UNARY(expm1) UNARY(fabs) UNARY(floor)
UNARY(lgamma) UNARY(log) UNARY(log10) UNARY(log1p) UNARY(log2) UNARY(nearbyint) UNARY(rint) UNARY(round)
UNARY(sin) UNARY(sinh) UNARY(sqrt) UNARY(tan) UNARY(tanh) UNARY(tgamma) UNARY(trunc)
BINARY(atan2) BINARY(copysign) BINARY(fmax) BINARY(fmin) BINARY(fmod) BINARY(hypot) BINARY(nextafter)
BINARY(pow) BINARY(remainder)
float fmaf(float, float, float);
double fma(double, double, double);
}
#undef UNARY
#undef BINARY
// clang-format on

#endif
#pragma GCC visibility pop
#ifndef EMULATION_LIBRARY

// The linker's.
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], __bss_start[], _end[];

namespace emulation {

template <class Parameter>
constexpr char kLetter = 'n';
template <class Element>
constexpr char kLetter<Element*> = 'p';
template <class Element>
constexpr char kLetter<const Element*> = 'c';

template <auto kernel>
struct Thunk;

template <class... Parameters, void (*kernel)(Parameters...)>
struct Thunk<kernel> {
  static_assert(((sizeof(Parameters) == 8) && ...), "each parameter must have 8 bytes");
  template <int... places>
  __attribute__((no_sanitize("thread"))) static void call(const long long* arguments) {
    kernel(*(const Parameters*)(arguments + places)...);
  }
  static constexpr char kLetters[] = {kLetter<Parameters>..., 0};
  static constexpr Entry kEntry = {call<__integer_pack((int)sizeof...(Parameters))...>, kLetters,
                                   __ehdr_start, __bss_start, _end};
};

}  // namespace emulation

#define EMULATION_ENTRY(kernel)                                                               \
  extern "C" __attribute__((visibility("default"))) const ::emulation::Entry entry_##kernel = \
      ::emulation::Thunk<kernel>::kEntry;

#endif
