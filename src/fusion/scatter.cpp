#include "fusion/scatter.h"

namespace rushlight::fusion {
namespace {

/// A shorter row goes element by element: a masked store cannot be forwarded to the next turn's load.
constexpr int64_t kShortestVectorRow = 8;

/// Whether the last dimension of the value runs along one of the base, so that its elements never collide.
bool has_distinct_lanes(std::span<Node* const> indices, const Index& index, int lane) {
  int counting = 0;
  for (const Node* operand : indices) {
    if (const std::optional<Polynomial> counted = counting_index(*operand, index)) {
      counting += counted->coefficient(lane) == 1 ? 1 : 0;
    } else if (operand->rank() > 0) {
      const auto ignores = [](const primitives::IndexRow& row) { return row.steps.back()->equals(0); };
      if (operand->prim != Prim::View || !std::ranges::all_of(operand->map, ignores)) return false;
    }
  }
  return counting > 0;
}

}  // namespace

// One thread takes the elements in order, so the result does not depend on how many there are.
void emit_scatter(Elements& elements, const Node& scatter) {
  Writer& writer = elements.writer;
  const Node& value = *scatter.operands[1];
  const auto indices = std::span(scatter.operands).subspan(2);
  const Layout& layout = elements.layout_of(scatter);
  Index index;
  for (int d = 0; d < value.rank(); ++d) index.push_back(Polynomial::variable(-1 - d));
  const bool has_vectors = value.rank() > 0 && bound_of(value.shape.back())->hint >= kShortestVectorRow &&
                           has_distinct_lanes(indices, index, -value.rank());
  const std::function<void(int)> descend = [&](int d) {
    if (d < value.rank()) {
      const int lanes = has_vectors && d + 1 == value.rank() ? writer.lanes_for(value.element) : 1;
      return writer.loop(-1 - d, {0, value.shape[d]->polynomial}, lanes, lanes, [&] { descend(d + 1); });
    }
    const Polynomial offset = layout.offset_of(elements.pick(indices, index));
    Id element = elements.get(value, index);
    if (scatter.combine == Prim::Add)
      element = writer.apply(Prim::Add, {elements.load(layout.buffer, offset), element});
    elements.store(layout.buffer, offset, element);
    elements.forget();
  };
  elements.memory.tick();
  descend(0);
  elements.memory.tick();
}

}  // namespace rushlight::fusion
