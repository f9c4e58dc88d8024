#include "autodiff/matrices.h"

#include "autodiff/batching.h"
#include "autodiff/sweeps.h"

namespace rushlight::autodiff {
namespace {

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Node* count_of(Builder& b, const Node* node) {
  primitives::require(std::ranges::all_of(node->shape, &Node::invariant), "a size is computed in the region");
  return b.product(node->shape);
}

}  // namespace

Nodes jacobian(Builder& b, Node* output, const Nodes& inputs, bool keeps_graph, int batch) {
  Batch elements(b, batch, count_of(b, output));
  Nodes blocks = pull_back(b, {{output, elements.unit_vector(output)}}, inputs, keeps_graph);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (blocks[i] != nullptr)
      blocks[i] = b.reshape(elements.stack(blocks[i]), joined(output->shape, inputs[i]->shape));
  }
  return blocks;
}

Node* hessian(Builder& b, Node* output, Node* input, int batch) {
  Node* scalar = b.reshape(output, {});
  Node* gradient = pull_back(b, {{scalar, b.like(scalar, 1)}}, {input}, true)[0];
  if (gradient == nullptr) return nullptr;
  // A user's backward function, and a hook, mean nothing in forward mode.
  if (std::ranges::any_of(between({input}, {scalar}), custom_of)) {
    Node* whole = jacobian(b, gradient, {input}, true, batch)[0];
    return whole != nullptr ? whole : b.broadcast(b.like(input, 0), joined(input->shape, input->shape));
  }
  Node* count = count_of(b, input);
  Batch directions(b, batch, count);
  const Seeds direction = {{input, directions.unit_vector(input)}};
  const auto along = [&](Node* node) {
    Node* tangent = push_forward(b, direction, node);
    return tangent != nullptr ? tangent : b.zeros_like(node);
  };
  Node* whole = b.reshape(directions.stack(along(gradient)), {count, count});
  if (!count->equals(1)) {
    Node* curvature = b.cast(along(along(scalar)), input->element);
    using Part = primitives::Summary::Part;
    Node* stacked = directions.stack(curvature);
    whole =
        b.summarize(whole, {Part::Diagonal, b.summarize(stacked, {Part::Sum, directions.total(curvature)})});
  }
  return b.reshape(whole, joined(input->shape, input->shape));
}

}  // namespace rushlight::autodiff
