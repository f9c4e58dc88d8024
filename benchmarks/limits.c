// The two loops that limits.py times: one bound by the multipliers, and one by memory.

#include <stddef.h>

#ifdef __AVX512F__
enum { kLanes = 16 };
#else
enum { kLanes = 8 };
#endif
enum { kSums = 12 };

typedef float Vector __attribute__((vector_size(kLanes * sizeof(float))));

static float total_of(const Vector* sums) {
  Vector total = {0};
  for (int i = 0; i < kSums; ++i) total += sums[i];
  float all = 0;
  for (int lane = 0; lane < kLanes; ++lane) all += total[lane];
  return all;
}

float multiply(size_t operations, float factor) {
  Vector sums[kSums];
  for (int i = 0; i < kSums; ++i) sums[i] = (Vector){0} + (float)i;
  for (size_t done = 0; done < operations; done += (size_t)2 * kSums * kLanes) {
#pragma GCC unroll 12
    for (int i = 0; i < kSums; ++i) sums[i] = sums[i] * factor + factor;
  }
  return total_of(sums);
}

// It reads several stretches at once, which keeps more loads under way.
float read_through(const Vector* memory, size_t bytes, size_t times) {
  const size_t stretch = bytes / sizeof(Vector) / kSums;
  Vector sums[kSums] = {{0}};
  while (times-- > 0) {
    for (size_t place = 0; place < stretch; ++place) {
#pragma GCC unroll 12
      for (int i = 0; i < kSums; ++i) sums[i] += memory[i * stretch + place];
    }
  }
  return total_of(sums);
}
