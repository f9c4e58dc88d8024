// Questions about a tensor, and its attributes.

#include "lowering/rules/cuda.h"
#include "lowering/rules/leaves.h"

namespace rushlight::lowering {
namespace {

Operand dtype_of(Element element) { return Operand::of(Kind::Dtype, std::string(info(element).name)); }

Operand size_of(Tracer& tracer, const Tensor& tensor) {
  std::vector<Operand> sizes;
  for (Node* size : tensor.shape) sizes.push_back(Operand::of(size));
  return Operand::tuple(std::move(sizes), tracer.find_class("torch.Size"));
}

/// A tensor whose strides are known to be eager's.
const Tensor& with_known_strides(const Call& call) {
  const Tensor& tensor = *call.tensor("input");
  const Storage& storage = call.tracer.storages[tensor.storage];
  // A backward pass may be given a compact copy of an input.
  require(call.tracer.state.levels.empty() && !storage.is_merged &&
              (storage.input < 0 || storage.has_exact_strides) &&
              std::ranges::all_of(storage.base->shape, &Node::invariant),
          "its strides are not known here");
  return tensor;
}

Operand stride(const Call& call) {
  const Tensor& tensor = with_known_strides(call);
  if (call.has("dim")) return Operand::of(tensor.strides[call.axis("dim", tensor.rank())]);
  std::vector<Operand> strides;
  for (Node* each : tensor.strides) strides.push_back(Operand::of(each));
  return Operand::tuple(std::move(strides));
}

bool is_dense(const Call& call) {
  const Tensor& tensor = with_known_strides(call);
  const std::string format = call.has("memory_format") ? call["memory_format"].text : "contiguous_format";
  if (format == "contiguous_format") return is_contiguous(call.b, tensor);
  require((format == "channels_last" || format == "channels_last_3d") && !tensor.is_empty(), kUnknownForm);
  if (tensor.rank() != (format == "channels_last" ? 4 : 5)) return false;
  return is_contiguous(call.b,
                       *permute(call.tracer, call.tensor("input"), channels_last_order(tensor.rank())));
}

}  // namespace

Operand item_of(Tracer& tracer, const TensorRef& tensor) {
  Builder& b = tracer.builder;
  for (Node* size : tensor->shape) tracer.unify(size, b.integer(1));
  Node* value =
      b.view(tracer.read(*detach(tracer, tensor)), {}, IndexMap(tensor->rank(), {b.integer(0), {}}));
  require(value->batches == 0, "each row of a batch has a number of its own");
  if (value->element != Element::Bool)
    value = b.cast(value, is_float(value->element) ? Element::Float64 : Element::Int64);
  return Operand::of(tracer.is_on_gpu && !value->invariant ? b.apply(Prim::Item, {value}) : value);
}

Operand get_attribute(Tracer& tracer, const TensorRef& tensor, std::string_view name) {
  Builder& b = tracer.builder;
  if (name == "shape") return size_of(tracer, *tensor);
  if (name == "ndim") return Operand::of(b.integer(tensor->rank()));
  if (name == "dtype") return dtype_of(tensor->element);
  if (name == "device") return Operand::of(Kind::Device, tracer.device);
  if (name == "layout") return Operand::of(Kind::Layout, "strided");
  if (name == "requires_grad") {
    require((tracer.is_whole || tracer.state.levels.empty()) && !tensor->unrecorded &&
                !tracer.storages[tensor->storage].lost_history,
            "whether a tensor requires grad is not known here");
    if (!tracer.requires_grad(*tensor)) tracer.storages[tensor->storage].was_seen_without_grad = true;
    return Operand::of(b.boolean(tracer.requires_grad(*tensor)));
  }
  if (auto found = get_autograd_attribute(tracer, tensor, name)) return *std::move(found);
  if (name == "is_" + type_of_device(tracer.device)) return Operand::of(b.boolean(true));
  for (std::string_view other : {"is_cpu", "is_cuda", "is_meta", "is_mps", "is_xpu", "is_nested", "is_sparse",
                                 "is_quantized", "is_mkldnn"}) {
    if (name == other) return Operand::of(b.boolean(false));
  }
  if (name == "real") return Operand::of(tensor);
  // Eager warns of more dimensions.
  if ((name == "H" && tensor->rank() == 2) ||
      (name == "T" && tensor->rank() > 0 && (tensor->rank() <= 2 || tracer.is_whole))) {
    const Order order = row_major_order(tensor->rank());
    return Operand::of(permute(tracer, tensor, {order.rbegin(), order.rend()}));
  }
  require((name == "mT" || name == "mH") && tensor->rank() >= 2, "this attribute is not decomposed");
  return Operand::of(transpose(tracer, tensor, tensor->rank() - 2, tensor->rank() - 1));
}

Rules query_rules() {
  using C = const Call&;
  return {
      {"size", "input dim?",
       [](C c) {
         return c.has("dim") ? Operand::of(c.tensor("input")->shape[c.axis("dim", c.tensor("input")->rank())])
                             : size_of(c.tracer, *c.tensor("input"));
       }},
      {"stride", "input dim?", stride},
      {"is_contiguous", "input * memory_format", [](C c) { return Operand::of(c.b.boolean(is_dense(c))); }},
      {"dim", "input", [](C c) { return Operand::of(c.b.integer(c.tensor("input")->rank())); }},
      {"numel", "input", [](C c) { return Operand::of(c.b.product(c.tensor("input")->shape)); }},
      {"is_floating_point", "input",
       [](C c) { return Operand::of(c.b.boolean(is_float(c.tensor("input")->element))); }},
      {"is_complex", "input", [](C c) { return Operand::of(c.b.boolean(c.tensor("input") == nullptr)); }},
      {"element_size", "input",
       [](C c) { return Operand::of(c.b.integer(info(c.tensor("input")->element).bytes)); }},
      {"result_type", "tensor other", [](C c) { return dtype_of(result_type(c.tracer, c.arguments)); }},
      {"promote_types", "type1 type2",
       [](C c) {
         require(c.has("type1") && c.has("type2"), kUnknownForm);
         return dtype_of(promote(*c.element("type1"), *c.element("type2")));
       }},
      {"item", "input", [](C c) { return item_of(c.tracer, c.tensor("input")); }},
  };
}

}  // namespace rushlight::lowering
