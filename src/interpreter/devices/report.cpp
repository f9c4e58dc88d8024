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

}  // namespace rushlight::runtime::placement
