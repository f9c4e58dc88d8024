#include "lowering/rules/leaves.h"

namespace rushlight::lowering {
namespace {

bool is_leaf(const Tracer& tracer, const Tensor& tensor) {
  const Storage& storage = tracer.storages[tensor.storage];
  if (!tracer.requires_grad(tensor)) return true;
  require(!storage.is_merged && !storage.lost_history && !tensor.unrecorded,
          "whether a tensor is a leaf depends on the path taken");
  return tensor.is_base && storage.leaf != nullptr;
}

Operand gradient_of(const Tracer& tracer, const Tensor& tensor) {
  if (!tensor.is_base) return {};
  require(!tracer.storages[tensor.storage].is_merged, "whose `grad` it reads depends on the path taken");
  require(!has_earlier_gradient(tracer, tensor.storage),
          "a library keeps no parameter's `grad` between calls, so set that to None before it is read or "
          "added to");
  const auto found = tracer.state.gradients.find(tensor.storage);
  return found != tracer.state.gradients.end() ? found->second : Operand();
}

/// Older views of the tensor cannot be used from here on.
void begin_generation(Tracer& tracer, const TensorRef& tensor) {
  const auto add_generations = [&tracer, tensor](int count) {
    Storage& storage = tracer.storages[tensor->storage];
    storage.generation += count;
    for (const TensorRef& each : {tensor, storage.base})
      std::const_pointer_cast<Tensor>(each)->generation = storage.generation;
  };
  add_generations(1);
  tracer.changes.push_back({tensor, tensor, [=] { add_generations(-1); }});
}

/// For an input of a region. Its caller does the same to the tensor once the kernel has run.
void set_for_given(Tracer& tracer, const TensorRef& tensor, bool wanted) {
  Storage& storage = tracer.storages[tensor->storage];
  require(tracer.is_on_every_path() && tracer.state.levels.empty(),
          "it changes requires_grad in a branch, a loop or a transform");
  require(
      wanted ? is_float(tensor->element) && tracer.may_record && !storage.initial->as<payload::Input>().frozen
             : storage.gets_grad,
      "it changes a tensor that is made outside the region");
  tracer.changes.push_back(
      {tensor, tensor, [&tracer, id = tensor->storage, before = storage] { tracer.storages[id] = before; }});
  storage.requires_grad = wanted;
  storage.leaf = wanted ? tracer.builder.track(storage.initial) : nullptr;
  // Another input that is this tensor, or a view of it, would change too.
  storage.gets_grad = storage.differentiated = storage.stands_apart = true;
  ++tracer.input_changes;
  begin_generation(tracer, tensor);
}

/// Whether it is a leaf that the region has made out of another tensor.
bool is_own_leaf(const Tracer& tracer, const Tensor& tensor) {
  const Node* value = tracer.content_of(tensor.storage, tracer.state).value;
  return tensor.is_base && tracer.storages[tensor.storage].is_variable && tracer.state.levels.empty() &&
         value != nullptr && value->prim == Prim::Track &&
         std::ranges::none_of(value->operands, &Node::is_tracked);
}

/// The object becomes a view with no history, which cannot be made to require grad again.
void stop_requiring_grad(Tracer& tracer, const TensorRef& leaf) {
  Tensor plain = *detach(tracer, leaf);
  plain.unrecorded = true;
  const auto before = std::make_shared<Tensor>(std::exchange(*std::const_pointer_cast<Tensor>(leaf), plain));
  if (tracer.storages[leaf->storage].base == leaf) tracer.storages[leaf->storage].base = before;
  tracer.changes.push_back({leaf, before, [=] { *std::const_pointer_cast<Tensor>(leaf) = *before; }});
}

/// Eager has the tensor share the other's memory. Here that is copied, so whatever could show it is refused.
void set_data(Tracer& tracer, const TensorRef& tensor, const TensorRef& data) {
  Builder& b = tracer.builder;
  const TensorRef own = detach(tracer, tensor);
  // `x.data += y` ends so, with the elements already changed.
  if (data->storage == tensor->storage && data->steps == own->steps && data->generation == own->generation)
    return;
  const auto is_same = [&](Node* x, Node* y) { return x == y || b.decide(b.eq(x, y)); };
  const auto is_input = [&](int root) { return tracer.storages[root].input >= 0; };
  require(tensor->is_base && !tracer.storages[tensor->storage].is_merged &&
              data->element == tensor->element && std::ranges::equal(data->shape, tensor->shape, is_same) &&
              std::ranges::none_of(tracer.storages[data->storage].roots, is_input),
          "it gives a tensor `data` that is not new, or has another dtype or size");
  tracer.write(own, tracer.read(*detach(tracer, data)));
  begin_generation(tracer, tensor);
  tracer.storages[data->storage].is_stand_in = true;
  tracer.storages[data->storage].roots.insert(tensor->storage);
}

}  // namespace

bool has_earlier_gradient(const Tracer& tracer, int storage) {
  return tracer.storages[storage].input >= 0 && tracer.storages[storage].leaf != nullptr &&
         !tracer.state.gradients.contains(storage);
}

std::optional<Operand> get_autograd_attribute(Tracer& tracer, const TensorRef& tensor,
                                              std::string_view name) {
  if (!tracer.is_whole) return std::nullopt;
  if (name == "grad") return gradient_of(tracer, *tensor);
  if (name == "is_leaf") return Operand::of(tracer.builder.boolean(is_leaf(tracer, *tensor)));
  if (name == "data") return Operand::of(detach(tracer, tensor));
  return std::nullopt;
}

void set_requires_grad(Tracer& tracer, const TensorRef& tensor, bool wanted) {
  Storage& storage = tracer.storages[tensor->storage];
  if (!tracer.is_whole && tensor->is_base && storage.input >= 0 && storage.requires_grad != wanted)
    return set_for_given(tracer, tensor, wanted);
  if (!tracer.is_whole && !wanted && is_own_leaf(tracer, *tensor) && tracer.is_on_every_path())
    return stop_requiring_grad(tracer, tensor);
  const bool changes_storage =
      tracer.is_whole && tensor->is_base && tracer.requires_grad(*tensor) != wanted &&
      (wanted ? storage.input >= 0 && is_float(tensor->element) : storage.leaf != nullptr);
  if (!changes_storage) {
    if (wanted) tracer.require_grad(tensor);
    return require(wanted || !tracer.requires_grad(*tensor), "it stops a tensor requiring grad");
  }
  // A storage is the same on every path.
  require(tracer.builder.current().owner == nullptr && tracer.state.levels.empty(),
          "it changes requires_grad in a branch, a loop or a transform");
  tracer.changes.push_back(
      {tensor, tensor, [&tracer, id = tensor->storage, before = storage] { tracer.storages[id] = before; }});
  storage.requires_grad = wanted;
  storage.leaf = wanted ? tracer.builder.track(storage.initial) : nullptr;
  if (wanted && !storage.initial->as<payload::Input>().frozen)
    tracer.state.gradients.try_emplace(tensor->storage);
}

Operand forget_history(const Call& call) {
  Tracer& tracer = call.tracer;
  const TensorRef& tensor = call.tensor("input");
  require(tracer.is_whole && tensor->is_base && tracer.state.levels.empty(), kUnknownForm);
  if (tracer.storages[tensor->storage].leaf != nullptr) {
    set_requires_grad(tracer, tensor, false);
  } else if (tracer.requires_grad(*tensor)) {
    tracer.state.contents[tensor->storage].value = tracer.read(*detach(tracer, tensor));
  }
  return call["input"];
}

Operand retain_gradient(const Call& call) {
  Tracer& tracer = call.tracer;
  const TensorRef& tensor = call.tensor("input");
  require(tracer.is_whole && tensor->is_base && tracer.requires_grad(*tensor), kUnknownForm);
  if (!is_leaf(tracer, *tensor)) tracer.state.gradients.try_emplace(tensor->storage);
  return {};
}

void set_attribute(Tracer& tracer, const TensorRef& tensor, std::string_view name, const Operand& value) {
  if (name == "requires_grad") {
    require(value.kind == Kind::Bool && is_leaf(tracer, *tensor), kUnknownForm);
    return set_requires_grad(tracer, tensor, tracer.builder.decide(value.number));
  }
  if (name == "data") return set_data(tracer, tensor, tensor_of(value));
  require(name == "grad", "it sets an attribute of a tensor");
  require(tensor->is_base && !tracer.storages[tensor->storage].is_merged, "it sets the `grad` of a view");
  if (value.kind != Kind::None) {
    require(tensor_of(value)->element == tensor->element && value.tensor->rank() == tensor->rank(),
            kUnknownForm);
    for (int d = 0; d < tensor->rank(); ++d) tracer.unify(value.tensor->shape[d], tensor->shape[d]);
  }
  tracer.state.gradients[tensor->storage] = value;
}

void accumulate_gradient(Tracer& tracer, int storage, Node* gradient) {
  const TensorRef owner = tracer.storages[storage].base;
  const Operand before = gradient_of(tracer, *owner);
  tracer.reads.clear();
  gradient = tracer.builder.broadcast(gradient, owner->shape);
  if (before.kind != Kind::None && !gradient->is_tracked()) {
    const TensorRef sum = detach(tracer, tensor_of(before));
    return tracer.write(sum, tracer.builder.add(tracer.read(*sum), gradient));
  }
  if (before.kind != Kind::None) gradient = tracer.builder.add(tracer.read(*tensor_of(before)), gradient);
  tracer.state.gradients[storage] = Operand::of(tracer.make(gradient, order_like(tracer, owner)));
}

}  // namespace rushlight::lowering
