#include "interpreter/rethrow.h"

#include "interpreter/devices/report.h"

namespace rushlight::runtime {

void rethrow_from(const placement::Invocation& invocation, const Frame& frame,
                  const Instruction& instruction) {
  const ir::Node& node = *instruction.node;
  if (instruction.site == nullptr) rethrow_at(node.location);
  try {
    rethrow_at(node.location);
  } catch (const PythonError& error) {
    if (error.from_raise() || error.type().name != "RuntimeError") throw;
    std::vector<Value> inputs;
    for (const Operand operand : instruction.operands) inputs.push_back(frame.read(operand));
    if (const std::optional<placement::Mismatch> mismatch = placement::find_mismatch(node, inputs))
      throw placement::report(invocation, node, *mismatch);
    throw;
  }
}

}  // namespace rushlight::runtime
