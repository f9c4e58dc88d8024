#pragma once

#include <string_view>

namespace rushlight::codegen::gpu {

/// What every source begins with. Wide ints are held unsigned, so that they wrap around, and floats of 16
/// bits as the floats of the same value.
inline constexpr std::string_view kPrelude = R"(using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
#define INLINE static __device__ __forceinline__

#ifdef __CUDA_ARCH__
INLINE float from_half_bits(u16 bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
INLINE u16 to_half_bits(float x) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
#endif
INLINE float from_bfloat_bits(u16 bits) { return __uint_as_float(u32(bits) << 16); }
INLINE u16 to_bfloat_bits(float x) {
  const u32 bits = __float_as_uint(x);
  return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
// With 12 bits of fraction, the last of which is set if any after it were, so that it is rounded only once.
INLINE float round_to_odd(double x) {
  const u64 bits = __double_as_longlong(x), dropped = (u64(1) << 40) - 1;
  return __longlong_as_double((bits | ((bits & dropped) + dropped)) & ~dropped);
}

template <class T> INLINE T maximum(T a, T b) { return b > a || b != b ? b : a; }
template <class T> INLINE T minimum(T a, T b) { return b < a || b != b ? b : a; }
template <class T> INLINE u64 quotient(T a, T b) { return i64(b) == -1 ? -u64(a) : u64(a / (b == 0 ? T(1) : b)); }
template <class T> INLINE T rest(T a, T b) { return i64(b) == -1 || b == 0 ? T(0) : T(a % b); }
INLINE bool add_overflows(u64 a, u64 b) { return i64(~(a ^ b) & (a ^ (a + b))) < 0; }
INLINE bool sub_overflows(u64 a, u64 b) { return i64((a ^ b) & (a ^ (a - b))) < 0; }
INLINE bool mul_overflows(u64 a, u64 b) { return __mul64hi(a, b) != i64(a * b) >> 63; }

// The lanes of the thread's team in its warp.
INLINE u32 team_mask(u32 size) { return ~0u >> (32 - size) << (threadIdx.x & 31 & -size); }

// A narrow element changes with the word that it is in.
template <class Word, class T, class Change> INLINE void change_atomically(T* place, Change change) {
  const u32 part = u64(place) % sizeof(Word) / sizeof(T);
  Word* word = reinterpret_cast<Word*>(place - part);
  const u32 shift = 8 * sizeof(T) * part;
  const Word mask = ~Word(0) >> 8 * (sizeof(Word) - sizeof(T)) << shift;
  for (Word seen = 0;;) {
    union { Word bits; T value; } element = {seen >> shift};
    element.value = change(element.value);
    const Word found = atomicCAS(word, seen, (seen & ~mask) | (element.bits << shift & mask));
    if (found == seen) return;
    seen = found;
  }
}
)";

}  // namespace rushlight::codegen::gpu
