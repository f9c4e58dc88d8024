// The views that other rules are made of.

#include "lowering/rules/rule.h"

namespace rushlight::lowering {

Node* wrap_index(Tracer& tracer, Node* index, Node* size) {
  Builder& b = tracer.builder;
  Node* from_end = b.lt(index, b.integer(0));
  if (from_end->invariant) from_end = b.boolean(b.decide(from_end));
  Node* position = b.where(from_end, b.add(index, size), index);
  tracer.check(b.both(b.le(b.integer(0), position), b.lt(position, size)), Status::BadIndex);
  return position;
}

TensorRef select(Tracer& tracer, const TensorRef& tensor, int axis, Node* index) {
  Shape shape = tensor->shape;
  IndexMap map = tracer.builder.identity_map(tensor->rank());
  map[axis].offset = wrap_index(tracer, index, shape[axis]);
  for (IndexRow& row : map) row.steps.erase(row.steps.begin() + axis);
  shape.erase(shape.begin() + axis);
  return tracer.view(tensor, shape, map);
}

TensorRef narrow(Tracer& tracer, const TensorRef& tensor, int axis, Node* start, Node* length, Node* step) {
  Shape shape = tensor->shape;
  IndexMap map = tracer.builder.identity_map(tensor->rank());
  shape[axis] = length;
  map[axis].offset = start;
  if (step != nullptr) map[axis].steps[axis] = step;
  return tracer.view(tensor, shape, map);
}

TensorRef unsqueeze(Tracer& tracer, const TensorRef& tensor, int axis) {
  Shape shape = tensor->shape;
  IndexMap map = tracer.builder.identity_map(tensor->rank());
  for (IndexRow& row : map) row.steps.insert(row.steps.begin() + axis, tracer.builder.integer(0));
  shape.insert(shape.begin() + axis, tracer.builder.integer(1));
  return tracer.view(tensor, shape, map);
}

TensorRef permute(Tracer& tracer, const TensorRef& tensor, const std::vector<int>& axes) {
  const IndexMap identity = tracer.builder.identity_map(tensor->rank());
  Shape shape;
  IndexMap map = identity;
  for (size_t d = 0; d < axes.size(); ++d) {
    shape.push_back(tensor->shape[axes[d]]);
    map[axes[d]] = identity[d];
  }
  return tracer.view(tensor, shape, map);
}

TensorRef transpose(Tracer& tracer, const TensorRef& tensor, int a, int b) {
  std::vector<int> axes = row_major_order(tensor->rank());
  std::swap(axes[a], axes[b]);
  return permute(tracer, tensor, axes);
}

TensorRef matrix_transpose(Tracer& tracer, const TensorRef& tensor) {
  if (tensor->rank() == 0) return tracer.alias(tensor);
  require(tensor->rank() <= 2, "it transposes a tensor that is no matrix");
  return transpose(tracer, tensor, 0, tensor->rank() - 1);
}

TensorRef detach(Tracer& tracer, const TensorRef& tensor) {
  auto detached = std::make_shared<Tensor>(*tensor);
  detached->detached = true;
  return tracer.alias(detached);
}

}  // namespace rushlight::lowering
