#pragma once

#include <optional>
#include <string>

#include "ir/scanner.h"
#include "primitives/primitive.h"

// What the text forms of primitive programs and of loop programs share.

namespace rushlight::primitives {

struct Scalar {
  Element element = Element::Int64;
  Word value = 0;
  auto operator<=>(const Scalar&) const = default;
};

/// `3`, `True` and `0.5` are an int64, a bool and a float64. Any other is written as in `float32(0.5)`.
std::string spell(Scalar constant);
Scalar read_constant(ir::Scanner& in);

/// The status, and then the site if there is one: `bad_index site=2`.
std::string spell(kernel::Outcome outcome);
kernel::Outcome read_outcome(ir::Scanner& in);

std::optional<Element> element_named(std::string_view name);
Element read_element(ir::Scanner& in);
std::optional<Prim> prim_named(std::string_view name);
Prim read_prim(ir::Scanner& in);

/// An int in [0, 2^22), which is room enough for any count or place.
int read_count(ir::Scanner& in);
/// Reads `name=`.
void expect_attribute(ir::Scanner& in, std::string_view name);

/// What `spell_item` gives for each, between commas.
template <class Items, class Spell>
std::string join(const Items& items, const Spell& spell_item) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + spell_item(item);
  return text;
}

}  // namespace rushlight::primitives
