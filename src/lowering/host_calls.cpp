#include "lowering/host_calls.h"

#include "lowering/whole.h"

namespace rushlight::lowering {
namespace {

std::string describe(Element element, std::optional<size_t> rank) {
  return "a tensor of " + std::string(info(element).name) +
         (rank ? " with rank " + std::to_string(*rank) : "");
}

std::string describe(const ValueForm& form) {
  if (form.kind != Kind::Tensor) return ir::Type(form.kind).str();
  const TensorForm& tensor = form.tensor;
  return describe(tensor.element, tensor.is_flattened ? std::nullopt : std::optional(tensor.sizes.size()));
}

bool fits(const Operand& given, const ValueForm& wanted) {
  if (wanted.kind != Kind::Tensor) {
    return given.number != nullptr &&
           (given.kind == wanted.kind || given.kind == Kind::Bool || wanted.kind == Kind::Float);
  }
  return given.tensor && given.tensor->element == wanted.tensor.element &&
         (wanted.tensor.is_flattened || given.tensor->shape.size() == wanted.tensor.sizes.size());
}

void add_tensor(Tracer& tracer, Tensor tensor, const TensorForm& wanted, Nodes& operands) {
  Builder& b = tracer.builder;
  tensor.detached = true;
  Node* count = b.product(tensor.shape);
  operands.push_back(b.reshape(tracer.read(tensor), {count}));
  if (wanted.is_flattened) return operands.push_back(count);
  for (int d = 0; d < tensor.rank(); ++d) {
    if (wanted.sizes[d].varies) {
      operands.push_back(tensor.shape[d]);
    } else {
      tracer.unify(tensor.shape[d], b.integer(wanted.sizes[d].example));
    }
  }
}

}  // namespace

Operand call_host(Tracer& tracer, const ValueForm& callable, std::span<const Operand> arguments) {
  Builder& b = tracer.builder;
  require(tracer.predicate == nullptr && tracer.state.levels.empty(),
          "it calls a function of the host's for each element, or inside a transform");
  if (arguments.size() + 1 != callable.prototype.size()) {
    throw Unsupported("its input says that this callable takes " +
                      std::to_string(callable.prototype.size() - 1) +
                      ", but the number of arguments here is " + std::to_string(arguments.size()));
  }
  Nodes operands = {b.integer(callable.number)};
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Operand given = settle_either(tracer, arguments[i]);
    const ValueForm& wanted = callable.prototype[i];
    require(given.opaque == nullptr, given.opaque);
    if (!fits(given, wanted)) {
      throw Unsupported("its input says that this callable takes " + describe(wanted) + " as argument " +
                        std::to_string(i + 1) + ", but it is given " +
                        (given.tensor ? describe(given.tensor->element, given.tensor->shape.size())
                                      : ir::Type(given.kind).str()));
    }
    if (given.tensor) {
      add_tensor(tracer, *given.tensor, wanted.tensor, operands);
    } else {
      operands.push_back(
          b.cast(given.number, wanted.kind == Kind::Float ? Element::Float64 : Element::Int64));
    }
  }
  const Kind gives = callable.prototype.back().kind;
  Node* result = b.append(b.make({.prim = Prim::Call,
                                  .element = gives == Kind::Float ? Element::Float64 : Element::Int64,
                                  .operands = std::move(operands)}));
  if (gives == Kind::None) return {};
  return Operand::of(gives == Kind::Bool ? b.cast(result, Element::Bool) : result);
}

}  // namespace rushlight::lowering
