// Where a function has two arms, each is given a harmless argument where it is not taken, so that its
// derivative there is finite.

#include "lowering/rules/special.h"

#include <numbers>

namespace rushlight::lowering::formula {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;

/// From here on, Stirling's series reaches the precision of a double.
constexpr int kStirlingStart = 9;
/// B(2), B(4)...
constexpr double kBernoulli[] = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6};

Term widened(Term x) { return {*x.builder, x.builder->cast(x.node, Element::Float64)}; }
bool is_double(Term x) { return x.node->element == Element::Float64; }

/// The sum of coefficient(k) * x^k, for k below `count`.
Term polynomial(Term x, int count, const std::function<double(int)>& coefficient) {
  Term sum = coefficient(count - 1);
  for (int k = count - 1; k-- > 0;) sum = sum * x + coefficient(k);
  return sum;
}

Term polynomial(Term x, std::initializer_list<double> coefficients) {
  return polynomial(x, static_cast<int>(coefficients.size()), [&](int k) { return coefficients.begin()[k]; });
}

// The coefficients of the next two are least-squares fits of the relative error at Chebyshev's nodes, which
// is below 6e-8 throughout.

/// erfc of a float that is not negative.
Term single_erfc(Term given) {
  // Beyond this it is 0.
  const Term x = min(given, 10.25);
  const Term t = 2 / (2 + x);
  const Term scaled =
      t * polynomial(t - 0.5, {0.510791357, 0.687160956, 0.558943103, 0.145741362, -0.172023339, -0.102922646,
                               0.0973510089, 0.0462642955, -0.0674817827, 0.0120546596});
  // The square of the first 12 bits is exact.
  const Term high = trunc(x * 256) * (1.0 / 256);
  return scaled * exp((high - x) * (high + x)) * exp(-high * high);
}

/// erf's inverse at a float `y`, given w = -log(1 - y * y).
Term single_inverse_erf(Term y, Term w) {
  const Term middle = y * polynomial(w - 2.5, {1.50140936, 0.246640278, -0.00417738847, -0.00125272523,
                                               0.000218345887, -4.97306967e-06, -3.46309307e-06,
                                               4.68266974e-07, 2.32648001e-08, -8.94141409e-09});
  const Term root = sqrt(w);
  const Term tail =
      root * polynomial(1 / root - 0.25, {0.959945934, -0.198197991, 0.0801773776, 0.554610514, -0.863217858,
                                          0.745785053, -4.0331373, 5.0909134, 5.33805639});
  return where(w < 5, middle, copysign(tail, y));
}

/// erfc of a double that is not negative.
class Tail {
 public:
  Tail(Term x, bool is_precise)
      : is_far_(x > (is_precise ? 2.5 : 3.5)), near_(where(is_far_, 0, x)), far_(where(is_far_, x, 4)) {
    // Laplace's continued fraction, two levels at a time.
    const Term square = far_ * far_;
    const int levels = is_precise ? 20 : 5;
    Term rest = square + (2 * levels + 0.5);
    for (int k = levels; k > 0; --k) rest = square + (2 * k - 1.5) - k * (k - 0.5) / rest;
    scaled_far_ = where(far_ > 1e150, 1 / far_, far_ / rest) * inv_sqrtpi;
  }

  Term value() const { return where(is_far_, scaled_far_ * exp(-far_ * far_), 1 - erf(near_)); }
  Term scaled() const { return where(is_far_, scaled_far_, (1 - erf(near_)) * exp(near_ * near_)); }
  Term logarithm() const { return where(is_far_, log(scaled_far_) - far_ * far_, log1p(-erf(near_))); }

 private:
  Term is_far_;
  Term near_;
  Term far_;
  Term scaled_far_ = 0;
};

/// The x at which log(erfc(x)) is `goal`, by Newton's method from Winitzki's approximation.
Term inverse_log_erfc(Term goal) {
  constexpr double kShape = 0.147;
  const Term logarithm = goal + log(2 - exp(goal));
  const Term middle = 2 / (pi * kShape) + logarithm / 2;
  Term x = sqrt(max(sqrt(middle * middle - logarithm / kShape) - middle, 0));
  x = where(goal > -1e-3, goal * (-0.5 / inv_sqrtpi), x);
  for (int step = 0; step < 3; ++step) {
    const Tail tail(x, true);
    x = x + (tail.logarithm() - goal) * tail.scaled() * (0.5 / inv_sqrtpi);
  }
  return where(goal == -INFINITY, INFINITY, x);
}

/// An argument that is not negative, moved up to where Stirling's series holds.
struct Shifted {
  explicit Shifted(Term x)
      : is_small(x < kStirlingStart),
        small(where(is_small, x, 1)),
        large(where(is_small, x + kStirlingStart, x)) {}

  Term is_small;
  Term small;
  Term large;
};

/// An angle of pi * x, less its whole turns.
Term half_turns(Term x) { return (x - round(x)) * pi; }

}  // namespace

Term erfc(Term x) {
  const Term tail = is_double(x) ? Tail(abs(x), true).value() : single_erfc(abs(x));
  return where(x < 0, 2 - tail, tail);
}

Term scaled_erfc(Term x) {
  const Term wide = widened(x);
  const Term negative = where(x < 0, wide, 0);
  const Term tail = Tail(where(x < 0, -wide, wide), is_double(x)).scaled();
  return like(x, where(x < 0, 2 * exp(negative * negative) - tail, tail));
}

Term log_normal_cdf(Term x) {
  const Term wide = widened(x) / sqrt2;
  const Tail tail(where(x < 0, -wide, wide), is_double(x));
  return like(x, where(x < 0, tail.logarithm() - std::numbers::ln2, log1p(-0.5 * tail.value())));
}

Term inverse_erf(Term y) {
  return is_double(y) ? copysign(inverse_log_erfc(log1p(-abs(y))), y)
                      : single_inverse_erf(y, -log((1 - y) * (1 + y)));
}

Term inverse_normal_cdf(Term p) {
  if (!is_double(p)) return single_inverse_erf(2 * p - 1, -log(4 * p * (1 - p))) * sqrt2;
  return copysign(inverse_log_erfc(log(2 * min(p, 1 - p))) * sqrt2, p - 0.5);
}

Term around_inverse_erf(Term root, Term y) {
  // Each step of Newton's method doubles the orders that are right, and changes no value.
  const Term start = where(is_infinite(root), 0, root);
  Term x = start;
  for (int step = 0; step < 3; ++step)
    x = x - (erf(x) - erf(start) - (y - plain(y))) * exp(x * x) * (0.5 / inv_sqrtpi);
  return x + y * where(is_infinite(root), INFINITY, like(root, 0));
}

Term log_gamma(Term given) {
  const Term x = widened(given);
  const auto [is_small, small, large] = Shifted(where(x < 0, 1 - x, x));
  Term product = small + 1;
  for (int k = 2; k < kStirlingStart; ++k) product = product * (small + k);
  // Apart, so that the slope at the pole is infinite and not NaN.
  const Term shift = x.node->is_tracked() ? log(product) + log(small) : log(product * small);
  const Term series = polynomial(1 / (large * large), is_double(given) ? 7 : 4,
                                 [](int k) { return kBernoulli[k] / ((2 * k + 2) * (2 * k + 1)); });
  Term value = (large - 0.5) * (log(large) - 1) + (std::log(2 * pi) - 1) / 2 + series / large -
               where(is_small, shift, 0);
  value = where(x < 0, log(pi / abs(sin(half_turns(where(x < 0, x, 0.5))))) - value, value);
  value = value - where((x == 1) | (x == 2), plain(value), 0);
  return like(given, where(is_infinite(x), INFINITY, value));
}

Term digamma(Term given) {
  const Term x = widened(given);
  const auto [is_small, small, large] = Shifted(where(x < 0, 1 - x, x));
  Term steps = 1 / small;
  for (int k = 1; k < kStirlingStart; ++k) steps = steps + 1 / (small + k);
  const Term square = 1 / (large * large);
  const Term series =
      polynomial(square, is_double(given) ? 7 : 4, [](int k) { return kBernoulli[k] / (2 * k + 2); });
  const Term value = log(large) - 0.5 / large - series * square - where(is_small, steps, 0);
  const Term reflected = value - pi / tan(half_turns(where(x < 0, x, 0.25)));
  return like(given, where(x < 0, where(x == floor(x), NAN, reflected), value));
}

Term bessel(Term given, int order, bool is_scaled) {
  const bool is_precise = is_double(given);
  const Term x = widened(given);
  const Term is_far = abs(x) > (is_precise ? 20 : 10);
  const Term near = where(is_far, 0, x);
  const Term far = where(is_far, abs(x), 20);
  Term series = polynomial(near * near / 4, is_precise ? 36 : 19,
                           [&](int k) { return 1 / (std::tgamma(k + 1) * std::tgamma(k + 1 + order)); });
  Term asymptote = polynomial(1 / far, is_precise ? 22 : 11,
                              [&](int k) {
                                double term = 1;
                                for (int j = 1; j <= k; ++j)
                                  term *= ((2 * j - 1) * (2 * j - 1) - 4 * order) / (8.0 * j);
                                return term;
                              }) /
                   sqrt(2 * pi * far);
  if (order == 1) {
    series = series * near / 2;
    asymptote = where(x < 0, -asymptote, asymptote);
  }
  if (is_scaled) return like(given, where(is_far, asymptote, series * exp(-abs(near))));
  // Eager's exponential overflows in the argument's own dtype.
  return where(is_far, like(given, asymptote) * exp(like(given, far)), like(given, series));
}

Term magnitude(Term x, Term y) {
  const Term is_origin = (x == 0) & (y == 0);
  const Term first = x.node->is_tracked() || y.node->is_tracked() ? where(is_origin, 1, x) : x;
  // The squares of floats neither overflow nor vanish in doubles.
  const auto length = [](Term across, Term up) { return sqrt(across * across + up * up); };
  const Term unit = max(abs(plain(first)), abs(plain(y)));
  const Term value =
      is_double(x) ? unit * length(first / unit, y / unit) : like(x, length(widened(first), widened(y)));
  return where(is_infinite(x) | is_infinite(y), INFINITY, where(is_origin, 0, value));
}

Term exp2(Term x) { return is_double(x) ? pow(2, x) : like(x, exp(widened(x) * std::numbers::ln2)); }

Term asinh(Term x) {
  constexpr double kLarge = 1e9;
  const Term size = where(x < 0, -x, x);
  const Term small = where(size > kLarge, 0, size);
  const Term value = where(size > kLarge, log(where(size > kLarge, size, 1)) + std::numbers::ln2,
                           log1p(small + small * small / (1 + sqrt(1 + small * small))));
  return where(x < 0, -value, value);
}

Term acosh(Term x) {
  constexpr double kLarge = 1e9;
  const Term past = where(x > kLarge, 1, x - 1);
  return where(x > kLarge, log(where(x > kLarge, x, 1)) + std::numbers::ln2,
               log1p(past + sqrt(past) * sqrt(past + 2)));
}

Term sinc(Term x) {
  const Term is_tiny = abs(x) < 1e-2;
  const Term angle = where(is_tiny, 1, x) * pi;
  const Term tiny = where(is_tiny, x, 0) * pi;
  const Term series = polynomial(-tiny * tiny, 4, [](int k) { return 1 / std::tgamma(2 * k + 2); });
  return where(is_tiny, series, sin(angle) / angle);
}

Term times_logarithm(Term x, Term y, Term (*logarithm)(Term), double pole) {
  Builder& b = *x.builder;
  const Term value = where((plain(x) == 0) & is_not_nan(y), 0, plain(x) * logarithm(plain(y)));
  if (!x.node->is_tracked() && !y.node->is_tracked()) return value;
  // Where it is 0 for want of a logarithm, eager's slope along x is 0, and that along y is still x / y.
  const Term is_cut = (x == 0) & (y <= pole);
  const Term formula = x * logarithm(where(is_cut, pole + 1, y)) + 0 * logarithm(where(is_cut, y, pole + 1));
  return {b, b.differentiate_as(value.node, formula.node)};
}

}  // namespace rushlight::lowering::formula
