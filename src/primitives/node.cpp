#include "primitives/node.h"

#include <array>

namespace rushlight::primitives {

payload::Any payload::blank_for(Prim prim) {
  using None = std::monostate;
  static const Any kBlanks[] = {
#define PRIM(enumerator, name, family, cost, operands, payload) payload{},
#include "primitives/primitives.def"
#undef PRIM
  };
  return kBlanks[static_cast<int>(prim)];
}

bool payload::Attention::has_few_rows(Node* rows, Node* keys) {
  constexpr int64_t kMostRows = 8;
  constexpr int64_t kMostVaryingRows = 3;
  constexpr int64_t kFewestKeys = 32;
  return bound_of(rows)->hint <= (rows->is_constant() ? kMostRows : kMostVaryingRows) &&
         (keys->is_constant() ? keys->hint >= kFewestKeys : keys->polynomial != rows->polynomial);
}

int64_t count_hint(const Shape& shape) {
  int64_t count = 1;
  for (Node* size : shape) count *= bound_of(size)->hint;
  return count;
}

Word fold_hints(const Node& node) {
  std::array<Word, 3> hints{};
  std::ranges::transform(node.operands, hints.begin(), &Node::hint);
  return fold(node.prim, node.operands.back()->element, node.element,
              std::span(hints).first(node.operands.size()));
}

bool uses_dimension(const IndexMap& map, int k) {
  return std::ranges::any_of(map, [&](const IndexRow& row) { return !row.steps[k]->equals(0); });
}

Polynomial arithmetic(Prim prim, const Polynomial& a, const Polynomial& b) {
  return prim == Prim::Add ? a + b : prim == Prim::Sub ? a - b : a * b;
}

const IndexMap& map_of(const Node& node) {
  static const IndexMap kNone;
  if (const auto* view = node.find<payload::View>()) return view->map;
  const auto* write = node.find<payload::Write>();
  return write != nullptr ? write->map : kNone;
}

const Nodes& strides_of(const Node& node) {
  static const Nodes kNone;
  if (const auto* input = node.find<payload::Input>()) return input->strides;
  const auto* output = node.find<payload::Output>();
  return output != nullptr ? output->strides : kNone;
}

Body* body_of(const Node& node) {
  const auto* control = node.find<payload::Control>();
  return control != nullptr ? control->body : nullptr;
}

const Summary* summary_of(const Node& node) {
  const auto* view = node.find<payload::View>();
  return view != nullptr && view->summary.value != nullptr ? &view->summary : nullptr;
}

const Nodes* receivers_of(const Node& node) {
  if (node.prim == Prim::Loop) return &node.as<payload::Control>().receivers;
  if (node.prim != Prim::Repeat && node.prim != Prim::Exit) return nullptr;
  return &node.as<payload::Target>().owner->as<payload::Control>().receivers;
}

}  // namespace rushlight::primitives
