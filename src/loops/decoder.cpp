#include "loops/decoder.h"

namespace rushlight::loops {

Id Decoder::load(const schedule::Operand& operand) {
  const auto [place, is_new] = loaded_.try_emplace({operand.buffer, operand.offset});
  if (is_new)
    place->second = operand.buffer < 0 ? writer_.every_lane(operand.offset)
                                       : writer_.load(operand.buffer, operand.offset);
  return place->second;
}

void Decoder::hoist(const schedule::Decoding& decoding, int variable) {
  std::vector<bool> varies;
  for (const auto& [node, operands, at] : decoding.steps) {
    varies.push_back(at.offset.mentions(variable) ||
                     std::ranges::any_of(operands, [&](int operand) -> bool { return varies[operand]; }));
    if (!varies.back()) step(decoding, std::ssize(varies) - 1);
  }
}

Id Decoder::step(const schedule::Decoding& decoding, ptrdiff_t number) {
  const auto& [node, operands, at] = decoding.steps[number];
  if (node->prim == Prim::Input || node->prim == Prim::Iota) return load(at);
  if (operands.empty()) return writer_.bound(node->id);
  std::vector<Id> values;
  for (const int operand : operands) values.push_back(step(decoding, operand));
  const auto [place, is_new] = applied_.try_emplace({node->id, values});
  if (!is_new) return place->second;
  if (node->prim == Prim::Cast) return place->second = writer_.cast(values[0], node->element);
  // x86 cannot shift bytes, so a nibble is taken from a whole int, and stays one until it is used.
  const bool widens = node->prim == Prim::Nibble && node->element == Element::Int8;
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = writer_.cast(values[i], widens ? Element::Int32 : node->operands[i]->element);
  return place->second = writer_.apply(node->prim, values);
}

}  // namespace rushlight::loops
