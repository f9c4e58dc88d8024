// Summaries of a tensor that eager spells in other reductions, and tests of whole tensors.

#include <cmath>

#include "lowering/rules/eager.h"

namespace rushlight::lowering {
namespace {

/// Applies a reduction with the call's own `dim` and `keepdim`.
template <class... More>
Eager fold(const Call& call, const Eager& x, std::string_view name, const More&... more) {
  if (!call.has("dim") && !call.flag("keepdim")) return x(name, more...);
  const bool is_all = !call.has("dim") || (call["dim"].is_sequence() && call["dim"].items.empty());
  return x(name, is_all ? operand_of(call.b, row_major_order(x.rank())) : call["dim"],
           Named{"keepdim", given_or(call, "keepdim", false)}, more...);
}

Eager sum_of_numbers(const Call& call) {
  const Eager x(call, "input");
  return fold(call, is_float(x.tensor->element) ? x("masked_fill", x("isnan"), 0) : x, "sum",
              Named{"dtype", call["dtype"]});
}

Operand mean_of_numbers(const Call& call) {
  const Eager x(call, "input");
  require(is_float(x.tensor->element), "it is decomposed for floats only");
  const Eager counts = fold(call, x("eq", x), "sum");
  return sum_of_numbers(call) / counts;
}

Operand with_mean(const Call& call, std::string_view spread) {
  const Eager x(call, "input");
  const Eager first =
      fold(call, x, spread, Named{"unbiased", call["unbiased"]}, Named{"correction", call["correction"]});
  return Operand::tuple({first, fold(call, x, "mean")});
}

Operand both_extremes(const Call& call) {
  const Eager x(call, "input");
  require(!call["dim"].is_sequence(), kUnknownForm);
  return named_results("aminmax", {"min", "max"}, {fold(call, x, "amin"), fold(call, x, "amax")});
}

/// One row for each variable.
Eager covariances(const Eager& given, const Operand& correction) {
  Builder& b = given.tracer->builder;
  require(given.rank() >= 1 && given.rank() <= 2 && is_float(given.tensor->element), kUnknownForm);
  const Eager x = given.rank() == 1 ? given("unsqueeze", 0) : given;
  Node* freedom = b.sub(x.size(1), integer_of(correction));
  given.tracer->check(b.lt(b.integer(0), freedom), Status::RarePath);
  const Eager centred = x - x("mean", 1, true);
  return centred("mm", centred("t")) / freedom;
}

Operand correlations(const Call& call) {
  const Eager all = covariances({call, "input"}, operand_of(call.b, 1));
  if (all.size(0)->equals(1)) return all("div", all)("squeeze");
  const Eager spreads = all("diagonal")("sqrt");
  return (all / spreads("unsqueeze", 1) / spreads)("clamp", -1, 1);
}

Eager are_close(const Call& call) {
  Builder& b = call.b;
  const Eager x(call, "input");
  const Eager y(call, "other");
  require(x.tensor->element == y.tensor->element && x.tensor->element != Element::Bool, kUnknownForm);
  Node* relative = call.number("rtol", b.real(0), 1e-5);
  Node* absolute = call.number("atol", b.real(0), 1e-8);
  require(b.decide(b.both(b.le(b.real(0), relative), b.le(b.real(0), absolute))), kUnknownForm);
  const Eager equal = x("eq", y);
  Eager close = equal;
  if (call.flag("equal_nan")) close = close("logical_or", x("isnan")("logical_and", y("isnan")));
  if (b.decide(b.both(b.eq(relative, b.real(0)), b.eq(absolute, b.real(0))))) return close;
  const Eager real = y * 1.0;
  const Eager gaps = (x * 1.0 - real)("abs");
  close =
      close("logical_or", gaps("isfinite")("logical_and", gaps("le", (real * relative)("abs") + absolute)));
  return {call.tracer, call.strided_result(close.read(), equal.tensor->strides)};
}

Operand are_equal(const Call& call) {
  const Eager x(call, "input");
  const Eager y(call, "other");
  bool fits = x.rank() == y.rank();
  for (int d = 0; fits && d < x.rank(); ++d) fits = call.b.decide(call.b.eq(x.size(d), y.size(d)));
  return fits ? x("eq", y)("all")("item") : operand_of(call.b, false);
}

Operand matrix_norm(const Call& call) {
  Builder& b = call.b;
  Eager x(call, "input");
  if (call.has("dtype")) x = x("to", call["dtype"]);
  require(x.rank() >= 2 && is_float(x.tensor->element) &&
              promote(x.tensor->element, call.tensor("input")->element) == x.tensor->element,
          kUnknownForm);
  const std::vector<int> axes =
      call.has("dim") ? call.axes("dim", x.rank()) : std::vector{x.rank() - 2, x.rank() - 1};
  require(axes.size() == 2, kUnknownForm);
  const Operand order = given_or(call, "ord", "fro");
  if (order.text == "fro") return x("linalg_vector_norm", 2, axes, call.flag("keepdim"));
  const double p = order.text == "nuc" ? 0 : to_real(b.fix(call.number("ord", b.real(0), 0)));
  const char* extreme = p > 0 ? "amax" : "amin";
  if (std::abs(p) == 1 || std::isinf(p))
    return x("abs")("sum", axes[std::isinf(p) ? 1 : 0], true)(extreme, axes, call.flag("keepdim"));
  require(std::abs(p) == 2 || order.text == "nuc", kUnknownForm);
  Eager norms = x("movedim", axes, std::vector{-2, -1})("linalg_svdvals")(p == 0 ? "sum" : extreme, -1);
  if (call.flag("keepdim"))
    norms = norms("unsqueeze", std::ranges::min(axes))("unsqueeze", std::ranges::max(axes));
  return norms;
}

/// Without an order, or over one dimension, it is a vector norm.
Operand any_norm(const Call& call) {
  const size_t count = call.has("dim")   ? call.integers("dim").size()
                       : call.has("ord") ? call.tensor("input")->rank()
                                         : 1;
  require(count == 1 || count == 2, kUnknownForm);
  return Eager(call, "input")(count == 2 && call.has("ord") ? "linalg_matrix_norm" : "linalg_vector_norm",
                              call["ord"], call["dim"], call["keepdim"], Named{"dtype", call["dtype"]});
}

Operand old_norm(const Call& call, const Operand& order, const Operand& dtype) {
  const bool is_all = call["dim"].is_sequence() && call["dim"].items.empty();
  return Eager(call, "input")("linalg_vector_norm", order, is_all ? Operand() : call["dim"], call["keepdim"],
                              Named{"dtype", dtype});
}

Operand all_or_any(const Call& call, std::string_view fold) {
  require(call.tensor("input")->element == Element::Bool, kUnknownForm);
  return Eager(call, "input")(fold);
}

}  // namespace

Rules statistic_rules() {
  using C = const Call&;
  return {
      {"nansum", "input dim? keepdim? * dtype", sum_of_numbers},
      {"nanmean", "input dim? keepdim? * dtype", mean_of_numbers},
      {"var_mean", "input dim? unbiased? keepdim? * correction", [](C c) { return with_mean(c, "var"); }},
      {"std_mean", "input dim? unbiased? keepdim? * correction", [](C c) { return with_mean(c, "std"); }},
      {"aminmax", "input * dim keepdim", both_extremes},
      {"count_nonzero", "input dim?", [](C c) { return Eager(c, "input")("ne", 0)("sum", c["dim"]); }},
      {"cov", "input * correction",
       [](C c) { return covariances({c, "input"}, given_or(c, "correction", 1))("squeeze"); }},
      {"corrcoef", "input", correlations},
      {"isclose", "input other rtol? atol? equal_nan?", are_close},
      {"allclose", "input other rtol? atol? equal_nan?", [](C c) { return are_close(c)("all")("item"); }},
      {"equal", "input other", are_equal},
      {"is_nonzero", "input", [](C c) { return Eager(c, "input")("ne", 0)("item"); }},
      {"_is_all_true", "input", [](C c) { return all_or_any(c, "all"); }},
      {"_is_any_true", "input", [](C c) { return all_or_any(c, "any"); }},
      {"linalg_matrix_norm", "input ord? dim? keepdim? * dtype", matrix_norm},
      {"linalg_norm", "input ord? dim? keepdim? * dtype", any_norm},
      {"norm", "input p? dim? keepdim? * dtype", [](C c) { return old_norm(c, c["p"], c["dtype"]); }},
      {"frobenius_norm", "input dim keepdim?", [](C c) { return old_norm(c, {}, {}); }},
  };
}

}  // namespace rushlight::lowering
