#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ir/graph.h"

namespace rushlight::ir {

/// Appends nodes to a region, each with the same location.
class Builder {
 public:
  Builder(Arena& arena, Region* region, LocationRef location = nullptr)
      : arena_(&arena), region_(region), location_(std::move(location)) {}

  /// A node with no outputs yet.
  Node* node(Op op, std::vector<Value*> inputs = {}) {
    Node* made = arena_->make_node(op, std::move(inputs));
    made->location = location_;
    append(region_, made);
    return made;
  }

  /// The output of a node that has one.
  Value* value(Op op, std::vector<Value*> inputs, Type type) {
    return arena_->add_output(node(op, std::move(inputs)), type);
  }

  Value* constant(Literal literal) {
    Value* result = value(Op::Constant, {}, literal.kind);
    result->node->set("value", std::move(literal));
    return result;
  }

  Value* load(size_t slot, Type type) {
    Value* result = value(Op::Load, {}, type);
    result->node->set("slot", Literal::of_int(static_cast<int64_t>(slot)));
    return result;
  }

  Value* call_operator(std::string name, std::vector<Value*> inputs, Type type, Effects effects = kAll) {
    Value* result = value(Op::Operator, std::move(inputs), type);
    result->node->operator_name = std::move(name);
    result->node->effects = effects;
    return result;
  }

  void exit(Node* target, std::vector<Value*> values = {}) {
    node(Op::Exit, std::move(values))->target = target;
  }
  void repeat(Node* target, std::vector<Value*> values = {}) {
    node(Op::Repeat, std::move(values))->target = target;
  }

 private:
  Arena* arena_;
  Region* region_;
  LocationRef location_;
};

}  // namespace rushlight::ir
