#pragma once

#include "basics.h"

// Which of the target's processors, in codegen/cpu/targets.h, a call has its kernels for.

#ifdef __x86_64__

struct Registers {
  uint32_t a, b, c, d;
};

static struct Registers cpuid(uint32_t leaf) {
  struct Registers is;
  __asm__ volatile("cpuid" : "=a"(is.a), "=b"(is.b), "=c"(is.c), "=d"(is.d) : "a"(leaf), "c"(0));
  return is;
}

static bool has_all(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

/// 1 for plain x86-64, 2 for its level v3, and 3 for v4.
static Word count_processors(void) {
  // SSE3, SSSE3, FMA, CMPXCHG16B, SSE4.1, SSE4.2, MOVBE, POPCNT, OSXSAVE, AVX and F16C.
  const uint32_t basic = 1 | 1 << 9 | 3 << 12 | 3 << 19 | 3 << 22 | 7 << 27;
  // BMI1, AVX2 and BMI2; LAHF and LZCNT; AVX-512 F, DQ, CD, BW and VL.
  const uint32_t avx2 = 1 << 3 | 1 << 5 | 1 << 8;
  const uint32_t extended = 1 | 1 << 5;
  const uint32_t avx512 = 3 << 16 | 1 << 28 | 3U << 30;
  if (cpuid(0).a < 7 || !has_all(cpuid(1).c, basic)) return 1;
  // The registers that the system saves when it switches threads.
  uint32_t saved = 0;
  __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  const uint32_t features = cpuid(7).b;
  if (!has_all(saved, 0x06) || !has_all(features, avx2) || !has_all(cpuid(0x80000001).c, extended)) return 1;
  return has_all(saved, 0xe6) && has_all(features, avx512) ? 3 : 2;
}

static Word pick_processor(model_context* context) {
  // In a virtual machine, `cpuid` takes many microseconds.
  if (own(context)->processors == 0) own(context)->processors = count_processors();
  const int bits = context->vector_bits;
  return least(own(context)->processors - 1, bits <= 0 || bits >= 512 ? 2 : bits >= 256);
}

#else

static Word pick_processor(model_context* context) {
  (void)context;
  return 0;
}

#endif
