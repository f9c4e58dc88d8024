#include "loops/elements.h"

namespace rushlight::loops {

using schedule::Home;
using schedule::index_for;

Id Elements::load(int buffer, const Polynomial& offset) {
  const auto found = forwarded_.find(buffer);
  return found != forwarded_.end() ? found->second : writer.load(buffer, offset);
}

Id Elements::get(const Node& node, const Index& index) {
  if (schedule.homes[node.id] == Home::Register) return writer.bound(node.id);
  const std::pair key(node.id, index);
  if (const auto found = held_.find(key); found != held_.end()) return found->second;
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  if (schedule.homes[node.id] == Home::Inline) return known_[key] = compute(node, index);
  const schedule::Layout& layout = layout_of(node);
  return known_[key] = load(layout.buffer, layout.offset_of(index));
}

void Elements::hold(const std::vector<std::pair<const Node*, Index>>& loads) {
  held_.clear();
  for (const auto& [node, index] : loads) {
    const Id value = get(*node, index);
    held_[{node->id, index}] = value;
  }
  forget();
}

Id Elements::compute(const Node& node, const Index& index) {
  if (node.prim == Prim::Iota) return writer.every_lane(index[0]);
  if (node.prim == Prim::Contract) return sum_;
  const Node& source = *node.operands[0];
  if (node.prim == Prim::View) return get(source, schedule::map_index(map_of(node), index));
  if (node.prim == Prim::Reshape)
    return load(layout_of(source).buffer, schedule::row_major_offset(node.shape, index));
  if (node.prim == Prim::Gather) return get(source, pick(std::span(node.operands).subspan(1), index));
  std::vector<Id> operands;
  for (const Node* operand : node.operands) operands.push_back(get(*operand, index_for(*operand, index)));
  return node.prim == Prim::Cast ? writer.cast(operands[0], node.element) : writer.apply(node.prim, operands);
}

Id Elements::of(const schedule::Statement& statement) {
  if (statement.source) return load(statement.source->buffer, statement.source->offset_of(statement.index));
  return statement.computing ? compute(*statement.value, statement.index)
                             : get(*statement.value, statement.index);
}

Index Elements::pick(std::span<Node* const> indices, const Index& index) {
  Index picked;
  for (const Node* operand : indices) {
    const auto counted = schedule::counting_index(*operand, index);
    picked.push_back(counted ? *counted : writer.name(get(*operand, index_for(*operand, index))));
  }
  return picked;
}

}  // namespace rushlight::loops
