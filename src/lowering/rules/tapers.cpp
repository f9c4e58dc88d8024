// Window functions, and the frequencies of a spectrum.

#include <numbers>

#include "lowering/rules/rule.h"
#include "lowering/rules/special.h"

namespace rushlight::lowering {
namespace {

using formula::Term;

Element float_element(const Call& call) {
  const Element element = factory_element(call).value_or(default_float(call.tracer));
  require(element >= Element::Float32, "it is decomposed for float32 and float64 only");
  return element;
}

/// `shape` is given each place as a share of the whole, from 0 to 1.
Rule taper(std::string_view name, std::string_view parameters, Term (*shape)(const Call&, Term)) {
  return {name, parameters, [=](const Call& call) {
            Builder& b = call.b;
            const Element element = float_element(call);
            Node* length = call.tracer.settle(call.integer("window_length"));
            Node* steps = b.cast(b.sub(length, b.integer(call.flag("periodic", true) ? 0 : 1)), element);
            const Term values = shape(call, {b, b.div(b.cast(b.iota(length), element), steps)});
            return call.result(b.broadcast(where({b, b.eq(length, b.integer(1))}, 1, values).node, {length}));
          }};
}

Term wave(Term share, int turns) { return cos(share * (2 * std::numbers::pi * turns)); }

Term setting(const Call& call, std::string_view name, Term model, double otherwise) {
  return {call.b, call.number(name, model.node, otherwise)};
}

Term kaiser(const Call& call, Term share) {
  const Term beta = setting(call, "beta", share, 12);
  return bessel(beta * sqrt(4 * share * (1 - share)), 0, false) / bessel(beta, 0, false);
}

Operand frequencies(const Call& call, bool is_one_sided) {
  Builder& b = call.b;
  const Element element = float_element(call);
  Node* length = call.tracer.settle(call.integer("n"));
  Node* two = b.integer(2);
  Node* turns = b.iota(
      is_one_sided ? call.tracer.settle(b.add(b.div(length, two), b.integer(1)), bound_of(length)) : length);
  if (!is_one_sided) turns = b.where(b.lt(b.mul(turns, two), length), turns, b.sub(turns, length));
  Node* duration = b.mul(b.cast(length, Element::Float64), call.number("d", b.real(0), 1));
  return call.result(b.mul(b.cast(turns, element), b.cast(b.div(b.real(1), duration), element)));
}

constexpr std::string_view kPlain = "window_length periodic? * dtype device requires_grad";

}  // namespace

Rules taper_rules() {
  using C = const Call&;
  return as_factories({
      taper("hann_window", kPlain, [](C /*c*/, Term x) { return 0.5 - 0.5 * wave(x, 1); }),
      taper("hamming_window", "window_length periodic? alpha? beta? * dtype device requires_grad",
            [](C c, Term x) {
              return setting(c, "alpha", x, 0.54) - setting(c, "beta", x, 0.46) * wave(x, 1);
            }),
      taper("blackman_window", kPlain,
            [](C /*c*/, Term x) { return 0.08 * wave(x, 2) - 0.5 * wave(x, 1) + 0.42; }),
      taper("bartlett_window", kPlain, [](C /*c*/, Term x) { return 2 * min(x, 1 - x); }),
      taper("kaiser_window", "window_length periodic? beta? * dtype device requires_grad", kaiser),
      {"fft_fftfreq", "n d? * dtype device requires_grad",
       [](C c) { return frequencies(c, /*is_one_sided=*/false); }},
      {"fft_rfftfreq", "n d? * dtype device requires_grad",
       [](C c) { return frequencies(c, /*is_one_sided=*/true); }},
  });
}

}  // namespace rushlight::lowering
