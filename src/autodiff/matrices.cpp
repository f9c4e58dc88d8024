#include "autodiff/matrices.h"

#include "autodiff/batching.h"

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

Node* in_place_of(Builder& b, Node* part, Node* whole) {
  return whole->is_tracked() ? b.track(part, {whole}) : part;
}

Objective objective_of(Builder& b, Node* output, Node* input) {
  return {{{output, b.broadcast(b.like(output, 1), output->shape)}}, input};
}

Nodes jacobian(Builder& b, Node* output, const Nodes& inputs, bool keeps_graph, int batch) {
  Batch elements(b, batch, count_of(b, output));
  // The sweep for one element is that of any other gradient of it, whose nodes it then shares.
  const bool is_gradient = output->is_single();
  Nodes blocks = pull_back(b,
                           is_gradient ? objective_of(b, output, nullptr).cotangents
                                       : Seeds{{output, elements.unit_vector(output)}},
                           inputs, keeps_graph);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (blocks[i] != nullptr)
      blocks[i] = b.reshape(is_gradient ? blocks[i] : elements.stack(blocks[i]),
                            joined(output->shape, inputs[i]->shape));
  }
  return blocks;
}

Node* columns_of(Builder& b, Node* output, Node* input, const SecondOrder& options) {
  const Node* row = b.broadcast(b.like(input, 0), {input->shape.begin() + options.rows, input->shape.end()});
  Batch directions(b, options.batch, count_of(b, row));
  Node* tangent = push_forward(b, {{input, b.broadcast(directions.unit_vector(row), input->shape)}}, output);
  return tangent != nullptr ? directions.stack(options.keeps_graph ? tangent : plain_of(tangent)) : nullptr;
}

Node* with_summaries(Builder& b, Node* hessian, const Objective& objective, bool keeps_graph, int batch) {
  using Part = primitives::Summary::Part;
  Node* count = count_of(b, objective.variable);
  if (count->equals(1)) return hessian;
  const SecondOrder options{.keeps_graph = keeps_graph, .batch = batch + 1};
  Batch directions(b, batch, count);
  Node* entry = curvature(b, objective, directions.unit_vector(objective.variable), options);
  if (entry == nullptr) return hessian;
  Node* diagonal = in_place_of(b, directions.stack(entry), hessian);
  if (Node* trace = laplacian(b, objective, options))
    diagonal = b.summarize(diagonal, {Part::Sum, in_place_of(b, trace, hessian)});
  return b.reshape(b.summarize(b.reshape(hessian, {count, count}), {Part::Diagonal, diagonal}),
                   hessian->shape);
}

Node* hessian(Builder& b, Node* output, Node* input, bool keeps_graph, int batch) {
  const Objective objective = objective_of(b, output, input);
  Node* gradient = pull_back(b, objective.cotangents, {input}, true)[0];
  if (gradient == nullptr) return nullptr;
  // A user's backward function, and a hook, mean nothing in forward mode.
  const bool is_custom = std::ranges::any_of(between({input}, {output}), custom_of);
  Node* whole = is_custom ? jacobian(b, gradient, {input}, true, batch)[0]
                          : columns_of(b, gradient, input, {.keeps_graph = keeps_graph, .batch = batch});
  const Shape shape = joined(input->shape, input->shape);
  if (whole == nullptr) return b.broadcast(b.like(input, 0), shape);
  whole = b.reshape(whole, shape);
  return is_custom ? whole : with_summaries(b, whole, objective, keeps_graph, batch);
}

}  // namespace rushlight::autodiff
