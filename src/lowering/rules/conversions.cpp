// Operators that give the same elements in another dtype, layout or place.

#include "lowering/rules/rule.h"

namespace rushlight::lowering {
namespace {

Operand convert(const Call& call, Element element, const Operand& format = {}, bool copies = false) {
  const TensorRef& tensor = call.tensor("input");
  bool stays = tensor->element == element && !copies;
  if (stays && format.kind != Kind::None && format.text != "preserve_format") {
    // Eager asks only which format the strides suggest, and not whether they are dense.
    require(tensor->rank() != 5 && format.text != "channels_last_3d", kUnknownForm);
    stays =
        (tensor->rank() == 4 && is_channels_last(call.tracer, tensor)) == (format.text == "channels_last");
  }
  return stays ? call["input"] : call.result_like(call.b.cast(call.read("input"), element), format);
}

Rule cast_rule(std::string_view name, Element element) {
  return {name, "input * memory_format",
          [=](const Call& call) { return convert(call, element, call["memory_format"]); }};
}

/// `to(dtype)`, `to(device)`, `to(device, dtype)` or `to(other)`.
Operand to(const Call& call) {
  const Operand& first = call["target"];
  require(!call.has("device") || (!call.has("target") && call.tracer.is_here(call["device"])),
          "it goes to another device");
  if (first.is(Kind::Dtype | Kind::Tensor)) {
    require(!call.has("dtype"), kUnknownForm);
    return convert(call,
                   first.kind == Kind::Tensor ? call.tensor("target")->element : *call.element("target"),
                   call["memory_format"], call.flag("copy"));
  }
  require(!call.has("target") || call.tracer.is_here(first), "it goes to another device");
  return convert(call, call.element("dtype").value_or(call.tensor("input")->element), call["memory_format"],
                 call.flag("copy"));
}

Operand contiguous(const Call& call) {
  const TensorRef& tensor = call.tensor("input");
  require(call["memory_format"].text != "preserve_format", kUnknownForm);
  const bool is_known = !tensor->loose && std::ranges::all_of(tensor->shape, &Node::invariant);
  require(is_known || call.tracer.is_whole, "whether it copies depends on the path taken");
  const Order order = call.has("memory_format") ? order_like(call.tracer, tensor, call["memory_format"])
                                                : row_major_order(tensor->rank());
  if (!is_known) {
    if (!tensor->loose && tensor->is_base && has_dense_strides(call.b, *tensor, order)) return call["input"];
    return Operand::of(call.tracer.make_stand_in(call.read("input"), {&tensor, 1}));
  }
  return has_dense_strides(call.b, *tensor, order) ? call["input"] : call.result(call.read("input"), order);
}

Operand overwrite(const Call& call, const Operand& source) {
  assign(call.tracer, call.tensor("input"), source);
  return call["input"];
}

}  // namespace

Rules conversion_rules() {
  using C = const Call&;
  return {
      {"to", "input target? dtype? * device non_blocking copy memory_format", to},
      {"type", "input dtype non_blocking?",
       [](C c) {
         require(c["dtype"].kind == Kind::Dtype, kUnknownForm);
         return convert(c, *c.element("dtype"));
       }},
      {"type_as", "input other", [](C c) { return convert(c, c.tensor("other")->element); }},
      {"cpu", "input",
       [](C c) {
         require(c.tracer.device == "cpu", "it goes to another device");
         return Operand::of(c.tensor("input"));
       }},
      cast_rule("bool", Element::Bool),
      cast_rule("byte", Element::UInt8),
      cast_rule("char", Element::Int8),
      cast_rule("short", Element::Int16),
      cast_rule("int", Element::Int32),
      cast_rule("long", Element::Int64),
      cast_rule("half", Element::Float16),
      cast_rule("bfloat16", Element::BFloat16),
      cast_rule("float", Element::Float32),
      cast_rule("double", Element::Float64),
      {"contiguous", "input * memory_format", contiguous},
      {"clone", "input * memory_format",
       [](C c) { return c.result_like(c.read("input"), c["memory_format"]); }},
      {"copy_", "input other", [](C c) { return overwrite(c, Operand::of(c.tensor("other"))); }},
      {"fill_", "input value",
       [](C c) {
         require(c["value"].number != nullptr || c.tensor("value")->rank() == 0, kUnknownForm);
         return overwrite(c, c["value"]);
       }},
      {"zero_", "input", [](C c) { return overwrite(c, Operand::of(c.b.integer(0))); }},
  };
}

}  // namespace rushlight::lowering
