#include "lowering/rules/complex_formulas.h"

#include "lowering/rules/special.h"

namespace rushlight::lowering {
namespace {

using formula::Term;

struct Parts {
  Parts(Builder& b, const Pair& x)
      : re(b, x.real), im(b, x.imaginary != nullptr ? x.imaginary : b.like(x.real, 0)) {}

  Term re;
  Term im;
};

Pair pair(Term real, Term imaginary) { return {real.node, imaginary.node}; }

Pair combine(Builder& b, Prim prim, const Pair& x, const Pair& y) {
  return {b.apply(prim, {x.real, y.real}), b.apply(prim, {Parts(b, x).im.node, Parts(b, y).im.node})};
}

/// By Smith's method, in which no square overflows.
Pair quotient(Builder& b, const Pair& x, const Pair& y) {
  const auto [p, q] = Parts(b, x);
  const auto [r, s] = Parts(b, y);
  if (y.imaginary == nullptr) return pair(p / r, q / r);
  const Term is_flat = abs(r) >= abs(s);
  const Term large = where(is_flat, r, s);
  const Term small = where(is_flat, s, r);
  const Term ratio = small / where(large == 0, 1, large);
  const Term size = where(large == 0, 0, large + small * ratio);
  return pair(where(is_flat, p + q * ratio, p * ratio + q) / size,
              where(is_flat, q - p * ratio, q * ratio - p) / size);
}

Pair exponential(Builder& b, const Pair& x) {
  const auto [re, im] = Parts(b, x);
  return pair(exp(re) * cos(im), exp(re) * sin(im));
}

Pair logarithm(Builder& b, const Pair& x) {
  const auto [re, im] = Parts(b, x);
  return pair(log(magnitude(re, im)), atan2(im, re));
}

Pair root(Builder& b, const Pair& x) {
  const auto [re, im] = Parts(b, x);
  const Term large = sqrt(0.5 * magnitude(re, im) + 0.5 * where(re < 0, -re, re));
  const Term small = im / where(large == 0, 1, 2 * large);
  return pair(where(re < 0, small * copysign(1, im), large), where(re < 0, copysign(large, im), small));
}

Pair power(Builder& b, const Pair& x, const Pair& y) {
  const bool is_plain = y.imaginary == nullptr && y.real->invariant;
  if (is_plain && b.decide(b.eq(y.real, b.like(y.real, 2)))) return times(b, x, x);
  const Parts base(b, x);
  const Parts exponent(b, y);
  const auto [re, im] = Parts(b, exponential(b, times(b, logarithm(b, x), y)));
  const Term is_zero = (base.re == 0) & (base.im == 0) & (exponent.re >= 0) & (exponent.im == 0);
  return pair(where(is_zero, like(re, exponent.re == 0), re), where(is_zero, 0, im));
}

Pair direction(Builder& b, const Pair& x) {
  const auto [re, im] = Parts(b, x);
  const Term size = magnitude(re, im);
  const Term divisor = where(size == 0, 1, size);
  return pair(where(size == 0, 0, re / divisor), where(size == 0, 0, im / divisor));
}

#define UNARY(name, result)                                      \
  {name, 1, [](Builder& b, const Pair& x, const Pair&) -> Pair { \
     [[maybe_unused]] const auto [re, im] = Parts(b, x);         \
     return result;                                              \
   }}
#define BINARY(name, result) \
  {name, 2, [](Builder& b, const Pair& x, const Pair& y) -> Pair { return result; }}

Pair real(Term x) { return {x.node}; }
Term are_equal(const Parts& x, const Parts& y) { return (x.re == y.re) & (x.im == y.im); }

const ComplexFormula kFormulas[] = {
    BINARY("add", combine(b, Prim::Add, x, y)),
    BINARY("sub", combine(b, Prim::Sub, x, y)),
    BINARY("mul", times(b, x, y)),
    BINARY("div", quotient(b, x, y)),
    BINARY("true_divide", quotient(b, x, y)),
    BINARY("pow", power(b, x, y)),
    BINARY("eq", real(are_equal({b, x}, {b, y}))),
    BINARY("ne", real(~are_equal({b, x}, {b, y}))),
    UNARY("neg", pair(-re, -im)),
    UNARY("square", times(b, x, x)),
    UNARY("reciprocal", quotient(b, {b.like(x.real, 1)}, x)),
    UNARY("sqrt", root(b, x)),
    UNARY("exp", exponential(b, x)),
    UNARY("log", logarithm(b, x)),
    UNARY("sin", pair(sin(re) * cosh(im), cos(re) * sinh(im))),
    UNARY("cos", pair(cos(re) * cosh(im), -sin(re) * sinh(im))),
    UNARY("sgn", direction(b, x)),
    UNARY("conj_physical", pair(re, -im)),
    UNARY("abs", real(magnitude(re, im))),
    UNARY("angle", real(atan2(im, re))),
    UNARY("isnan", real(is_nan(re) | is_nan(im))),
};

}  // namespace

Pair times(Builder& b, const Pair& x, const Pair& y) {
  if (x.imaginary == nullptr) return map_parts(y, [&](Node* part) { return b.mul(x.real, part); });
  if (y.imaginary == nullptr) return times(b, y, x);
  return {b.sub(b.mul(x.real, y.real), b.mul(x.imaginary, y.imaginary)),
          b.add(b.mul(x.real, y.imaginary), b.mul(x.imaginary, y.real))};
}

const ComplexFormula* find_complex_formula(std::string_view name) {
  const auto* found = std::ranges::find(kFormulas, name, &ComplexFormula::name);
  return found != std::end(kFormulas) ? found : nullptr;
}

}  // namespace rushlight::lowering
