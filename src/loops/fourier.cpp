// A short Fourier transform as straight-line code, by Cooley and Tukey's splitting. Each lane has a column.

#include <cmath>
#include <numbers>

#include "loops/procedure_item.h"

namespace rushlight::loops::notation {
namespace {

/// Empty for a zero, as the imaginary part of a real signal is, which then costs no instruction.
using Part = std::optional<Value>;

struct Complex {
  Part real;
  Part imaginary;
};
using Signal = std::vector<Complex>;

/// sum + x * factor
Part plus(const Part& sum, const Part& x, double factor) {
  constexpr double kRoundingOfZero = 1e-12;
  if (!x || std::abs(factor) < kRoundingOfZero) return sum;
  if (factor == 1) return sum ? *sum + *x : *x;
  if (factor == -1) return sum ? *sum - *x : -*x;
  return sum ? fused(*x, factor, *sum) : *x * factor;
}

Complex plus(const Complex& sum, const Complex& x, double factor) {
  return {plus(sum.real, x.real, factor), plus(sum.imaginary, x.imaginary, factor)};
}

double angle_of(size_t step, size_t length) {
  return -2 * std::numbers::pi * static_cast<double>(step % length) / static_cast<double>(length);
}

Complex turned(const Complex& x, double angle) {
  return {plus(plus({}, x.real, std::cos(angle)), x.imaginary, -std::sin(angle)),
          plus(plus({}, x.imaginary, std::cos(angle)), x.real, std::sin(angle))};
}

/// Frequencies k and -k share their products, as do times j and -j.
Signal transform_odd(const Signal& x) {
  const size_t n = x.size();
  Signal sums = {x[0]};
  Signal differences = {{}};
  Signal result(n, x[0]);
  for (size_t j = 1; 2 * j < n; ++j) {
    sums.push_back(plus(x[j], x[n - j], 1));
    differences.push_back(plus(x[j], x[n - j], -1));
    result[0] = plus(result[0], sums[j], 1);
  }
  for (size_t k = 1; 2 * k < n; ++k) {
    Complex even = x[0];
    Complex odd;
    for (size_t j = 1; 2 * j < n; ++j) {
      even = plus(even, sums[j], std::cos(angle_of(j * k, n)));
      odd = plus(odd, differences[j], std::sin(angle_of(j * k, n)));
    }
    result[k] = {plus(even.real, odd.imaginary, -1), plus(even.imaginary, odd.real, 1)};
    result[n - k] = {plus(even.real, odd.imaginary, 1), plus(even.imaginary, odd.real, -1)};
  }
  return result;
}

Signal transform(const Signal& x) {
  const size_t n = x.size();
  if (n == 2) return {plus(x[0], x[1], 1), plus(x[0], x[1], -1)};
  size_t radix = n > 4 && n % 4 == 0 ? 4 : 2;
  while (radix < n && n % radix != 0) ++radix;
  if (radix >= n) return transform_odd(x);

  const size_t rest = n / radix;
  std::vector<Signal> phases(radix);
  for (size_t j = 0; j < n; ++j) phases[j % radix].push_back(x[j]);
  for (Signal& phase : phases) phase = transform(phase);
  Signal result(n);
  for (size_t k = 0; k < rest; ++k) {
    Signal across;
    for (size_t phase = 0; phase < radix; ++phase)
      across.push_back(turned(phases[phase][k], angle_of(phase * k, n)));
    across = transform(across);
    for (size_t high = 0; high < radix; ++high) result[k + rest * high] = across[high];
  }
  return result;
}

}  // namespace

void fourier(const Item& item) {
  const int64_t length = item.rows().constant_term();
  const auto part = [&](size_t i, int64_t row) -> Part {
    const Node& operand = *item.node.operands[i];
    if (operand.prim == Prim::View && operand.operands[0]->equals(0)) return std::nullopt;
    return item.operand(i, {row, 0});
  };
  Signal signal;
  for (int64_t row = 0; row < length; ++row) signal.push_back({part(0, row), part(1, row)});
  signal = transform(signal);
  for (int64_t row = 0; row < length; ++row) {
    item.store({row, 0}, signal[row].real.value_or(0));
    item.store({length + row, 0}, signal[row].imaginary.value_or(0));
  }
}

}  // namespace rushlight::loops::notation
