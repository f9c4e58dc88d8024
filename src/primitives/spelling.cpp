#include "primitives/spelling.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace rushlight::primitives {
namespace {

Word convert(Scalar scalar, Element to) { return fold(Prim::Cast, scalar.element, to, {&scalar.value, 1}); }

/// The double with the fewest digits that becomes this narrower float.
double shortest(Scalar narrow) {
  const double exact = to_real(narrow.value);
  if (!std::isfinite(exact)) return exact;
  std::array<char, 32> digits{};
  double rounded = 0;
  std::from_chars(digits.begin(), std::to_chars(digits.begin(), digits.end(), static_cast<float>(exact)).ptr,
                  rounded);
  return convert({Element::Float64, to_word(rounded)}, narrow.element) == narrow.value ? rounded : exact;
}

Scalar read_plain_constant(ir::Scanner& in) {
  const ir::Literal literal = in.literal();
  if (literal.kind == ir::Kind::Float) return {Element::Float64, to_word(literal.real)};
  if (literal.kind != ir::Kind::Int && literal.kind != ir::Kind::Bool) in.fail("expected a number");
  return {literal.kind == ir::Kind::Int ? Element::Int64 : Element::Bool, literal.integer};
}

}  // namespace

std::string spell(Scalar constant) {
  const auto [element, value] = constant;
  if (element == Element::Bool) return ir::Literal::of_bool(value != 0).str();
  if (element == Element::Int64) return std::to_string(value);
  if (element == Element::Float64) return ir::Literal::of_float(to_real(value)).str();
  return std::string(info(element).name) + "(" +
         (is_float(element) ? ir::Literal::of_float(shortest(constant)).str() : std::to_string(value)) + ")";
}

Scalar read_constant(ir::Scanner& in) {
  for (const ElementInfo& known : kElements) {
    if (!in.accept_word(known.name)) continue;
    const auto element = static_cast<Element>(&known - kElements);
    in.expect('(');
    const Scalar plain = read_plain_constant(in);
    in.expect(')');
    return {element, convert(plain, element)};
  }
  return read_plain_constant(in);
}

std::string spell(kernel::Outcome outcome) {
  return std::string(name_of(outcome.status)) +
         (outcome.site != 0 ? " site=" + std::to_string(outcome.site) : "");
}

kernel::Outcome read_outcome(ir::Scanner& in) {
  const auto* name = std::ranges::find(kernel::kStatusNames, in.word());
  if (name == std::end(kernel::kStatusNames)) in.fail("expected a status, such as bad_index");
  kernel::Outcome outcome{static_cast<kernel::Status>(name - kernel::kStatusNames)};
  if (in.accept_word("site")) {
    in.expect('=');
    outcome.site = read_count(in);
  }
  return outcome;
}

std::optional<Element> element_named(std::string_view name) {
  const auto* found = std::ranges::find(kElements, name, &ElementInfo::name);
  return found != std::end(kElements) ? std::optional(static_cast<Element>(found - kElements)) : std::nullopt;
}

Element read_element(ir::Scanner& in) {
  const std::optional<Element> element = element_named(in.word());
  if (!element)
    in.fail("expected an element type: " +
            join(kElements, [](const ElementInfo& one) { return std::string(one.name); }));
  return *element;
}

std::optional<Prim> prim_named(std::string_view name) {
  const auto* found = std::ranges::find(kPrims, name, &PrimInfo::name);
  return found != std::end(kPrims) ? std::optional(static_cast<Prim>(found - kPrims)) : std::nullopt;
}

Prim read_prim(ir::Scanner& in) {
  const std::string_view name = in.word();
  const std::optional<Prim> prim = prim_named(name);
  if (!prim) in.fail("there is no primitive " + std::string(name));
  return *prim;
}

int read_count(ir::Scanner& in) {
  constexpr int64_t kLimit = 1 << 22;
  const int64_t count = in.integer();
  if (count < 0 || count >= kLimit) in.fail("the number is out of range");
  return static_cast<int>(count);
}

void expect_attribute(ir::Scanner& in, std::string_view name) {
  if (!in.accept_word(name)) in.fail("expected " + std::string(name) + "=");
  in.expect('=');
}

}  // namespace rushlight::primitives
