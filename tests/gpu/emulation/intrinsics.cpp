// The functions of kernel.h that wait for no other thread.

#include <c10/util/Half.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "accesses.h"

namespace {

using emulation::accesses::Kind;

template <class Value>
Value& checked(Value* place, Kind kind = Kind::Atomic) {
  emulation::accesses::check(place, sizeof *place, kind);
  return *place;
}

template <class Value>
Value add_to(Value* place, Value value) {
  const Value before = checked(place);
  *place = before + value;
  return before;
}

template <class Value>
Value swap_if(Value* place, Value expected, Value value) {
  return checked(place, Kind::Swap) == expected ? std::exchange(*place, value) : *place;
}

}  // namespace

int atomicAdd(int* place, int value) { return add_to<unsigned>(reinterpret_cast<unsigned*>(place), value); }
unsigned long long atomicAdd(unsigned long long* place, unsigned long long value) {
  return add_to(place, value);
}
float atomicAdd(float* place, float value) { return add_to(place, value); }
double atomicAdd(double* place, double value) { return add_to(place, value); }
long long atomicMax(long long* place, long long value) {
  return std::exchange(*place, std::max(checked(place), value));
}
unsigned atomicCAS(unsigned* place, unsigned expected, unsigned value) {
  return swap_if(place, expected, value);
}
unsigned long long atomicCAS(unsigned long long* place, unsigned long long expected,
                             unsigned long long value) {
  return swap_if(place, expected, value);
}

unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
long long __double_as_longlong(double value) { return std::bit_cast<long long>(value); }
double __longlong_as_double(long long bits) { return std::bit_cast<double>(bits); }
long long __mul64hi(long long a, long long b) { return static_cast<long long>(__int128{a} * b >> 64); }
float from_half_bits(unsigned short bits) { return c10::Half(bits, c10::Half::from_bits()); }
unsigned short to_half_bits(float value) { return c10::Half(value).x; }
