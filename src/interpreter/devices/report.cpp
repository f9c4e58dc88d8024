#include "interpreter/devices/report.h"

namespace rushlight::runtime::placement {

PythonError report(const Invocation& invocation, const ir::Node& node, const Mismatch& mismatch) {
  std::string message = describe_operation(node) + " cannot mix tensors on " + mismatch[0].device.str() +
                        " and " + mismatch[1].device.str() + ":";
  for (const Placed& tensor : mismatch)
    message += "\n  on " + tensor.device.str() + ": " + describe_origin(invocation, tensor);
  message +=
      "\nPut both on one device. rushlight.colocate moves the parts of a model that are still on the CPU.";
  PythonError error(make_exception("rushlight.PlacementError", std::move(message)));
  error.locate(node.location);
  return error;
}

void rethrow_from(const Invocation& invocation, const Frame& frame, const Instruction& instruction) {
  const ir::Node& node = *instruction.node;
  if (instruction.site == nullptr) rethrow_at(node.location);
  try {
    rethrow_at(node.location);
  } catch (const PythonError& error) {
    if (error.from_raise() || error.type().name != "RuntimeError") throw;
    std::vector<Value> inputs;
    for (const Operand operand : instruction.operands) inputs.push_back(frame.read(operand));
    if (const std::optional<Mismatch> mismatch = find_mismatch(node, inputs))
      throw report(invocation, node, *mismatch);
    throw;
  }
}

}  // namespace rushlight::runtime::placement
