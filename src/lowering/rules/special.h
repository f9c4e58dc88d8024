#pragma once

#include "lowering/rules/term.h"

// Special functions, for the formulas in operators/rows/pointwise.def. Most are a series or an iteration in
// float64, with as many terms as its argument's dtype needs. Each gives that dtype.

namespace rushlight::lowering::formula {

Term erfc(Term x);
/// exp(x * x) * erfc(x)
Term scaled_erfc(Term x);
Term log_normal_cdf(Term x);
Term inverse_erf(Term y);
Term inverse_normal_cdf(Term p);
/// `root`, which is erf's inverse at `y`, as a function of `y` with the right derivatives to the seventh
/// order.
Term around_inverse_erf(Term root, Term y);
Term log_gamma(Term x);
Term digamma(Term x);
/// The modified Bessel function of the first kind, of order 0 or 1. If it `is_scaled`, times exp(-|x|).
Term bessel(Term x, int order, bool is_scaled);
/// sqrt(x * x + y * y), with no overflow on the way. Its slope at the origin is 0.
Term magnitude(Term x, Term y);
Term exp2(Term x);
Term asinh(Term x);
Term acosh(Term x);
Term sinc(Term x);
/// x * log(y), which is 0 where x is. `logarithm` may be log or log1p, whose pole is at `pole`.
Term times_logarithm(Term x, Term y, Term (*logarithm)(Term), double pole);

}  // namespace rushlight::lowering::formula
