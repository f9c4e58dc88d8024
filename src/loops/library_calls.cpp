#include "loops/team_steps.h"

namespace rushlight::loops {

void write_library_call(Elements& elements, const schedule::LibraryProduct& product) {
  Writer& writer = elements.writer;
  const schedule::Operand tensors[] = {product.factors[0], product.factors[1], product.result};
  std::vector<Id> operands;
  for (const schedule::Operand& tensor : tensors) {
    Polynomial first = tensor.offset;
    for (const schedule::Dimension& dimension : product.dimensions) first = first.without(dimension.variable);
    operands.push_back(writer.address(tensor.buffer, first));
  }
  for (const schedule::Dimension& dimension : product.dimensions) {
    operands.push_back(writer.first_lane(dimension.extent));
    for (const schedule::Operand& tensor : tensors)
      operands.push_back(writer.first_lane(tensor.offset.coefficient(dimension.variable)));
  }
  for (const auto& [factor, place, tap, stride, dilation] : product.windows) {
    for (const Polynomial& value : std::initializer_list<Polynomial>{factor, place, tap, stride, dilation})
      operands.push_back(writer.first_lane(value));
  }
  writer.emit({.opcode = Opcode::Multiply,
               .element = elements.schedule.buffers[product.factors[0].buffer].element,
               .word = std::ssize(product.dimensions),
               .operands = std::move(operands)});
}

}  // namespace rushlight::loops
