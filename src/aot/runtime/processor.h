#pragma once

#include "basics.h"

// Which of the target's processors, in codegen/cpu/targets.h, a call has its kernels for.

#ifdef __x86_64__

enum { kSse2, kAvx2, kAvx512, kAvx2Vnni, kAvx512Vnni, kAvx512Bf16 };

struct Registers {
  uint32_t a, b, c, d;
};

static struct Registers cpuid(uint32_t leaf, uint32_t part) {
  struct Registers is;
  __asm__ volatile("cpuid" : "=a"(is.a), "=b"(is.b), "=c"(is.c), "=d"(is.d) : "a"(leaf), "c"(part));
  return is;
}

static bool has_all(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

/// It has a bit for each. AVX2 stands for x86-64's level v3, and AVX-512 for v4.
static Word find_processors(void) {
  // SSE3, SSSE3, FMA, CMPXCHG16B, SSE4.1, SSE4.2, MOVBE, POPCNT, OSXSAVE, AVX and F16C.
  const uint32_t basic = 1 | 1 << 9 | 3 << 12 | 3 << 19 | 3 << 22 | 7 << 27;
  // BMI1, AVX2 and BMI2; LAHF and LZCNT; AVX-512 F, DQ, CD, BW and VL.
  const uint32_t avx2 = 1 << 3 | 1 << 5 | 1 << 8;
  const uint32_t extended = 1 | 1 << 5;
  const uint32_t avx512 = 3 << 16 | 1 << 28 | 3U << 30;
  const uint32_t avx_vnni = 1 << 4;
  const uint32_t avx512_vnni = 1 << 11;
  const uint32_t avx512_bf16 = 1 << 5;
  // "Auth", of "AuthenticAMD".
  const uint32_t amd = 0x68747541;

  Word found = 1 << kSse2;
  const struct Registers maker = cpuid(0, 0);
  if (maker.a < 7 || !has_all(cpuid(1, 0).c, basic)) return found;
  // The registers that the system saves when it switches threads.
  uint32_t saved = 0;
  __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  const struct Registers features = cpuid(7, 0);
  if (!has_all(saved, 0x06) || !has_all(features.b, avx2) || !has_all(cpuid(0x80000001, 0).c, extended))
    return found;
  const uint32_t later = LIBRARY->has_dots && features.a >= 1 ? cpuid(7, 1).a : 0;
  found |= 1 << kAvx2 | has_all(later, avx_vnni) << kAvx2Vnni;
  if (!has_all(saved, 0xe6) || !has_all(features.b, avx512)) return found;
  found |= 1 << kAvx512;
  if (!has_all(features.c, avx512_vnni)) return found;
  // Intel's product of bfloat16s takes twice as long as the two multiply-adds that it stands for.
  return found | 1 << kAvx512Vnni | (has_all(later, avx512_bf16) && maker.b == amd) << kAvx512Bf16;
}

static Word pick_processor(model_context* context) {
  // In a virtual machine, `cpuid` takes many microseconds.
  if (own(context)->processors == 0) own(context)->processors = find_processors();
  const uint32_t found = (uint32_t)own(context)->processors;
  const int bits = context->vector_bits;
  if ((bits <= 0 || bits >= 512) && has_all(found, 1 << kAvx512)) {
    if (has_all(found, 1 << kAvx512Bf16)) return kAvx512Bf16;
    return has_all(found, 1 << kAvx512Vnni) ? kAvx512Vnni : kAvx512;
  }
  if ((bits <= 0 || bits >= 256) && has_all(found, 1 << kAvx2))
    return has_all(found, 1 << kAvx2Vnni) ? kAvx2Vnni : kAvx2;
  return kSse2;
}

#elif defined(__aarch64__) && defined(__linux__)

enum { kNeon, kNeonDot };

unsigned long getauxval(unsigned long type);

static Word pick_processor(model_context* context) {
  // AT_HWCAP and HWCAP_ASIMDDP.
  enum { kCapabilities = 16, kDots = 1 << 20 };
  (void)context;
  return LIBRARY->has_dots && (getauxval(kCapabilities) & kDots) != 0 ? kNeonDot : kNeon;
}

#else

static Word pick_processor(model_context* context) {
  (void)context;
  return 0;
}

#endif
