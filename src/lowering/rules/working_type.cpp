#include "lowering/rules/working_type.h"

#include <map>

#include "primitives/spelling.h"

namespace rushlight::lowering {
namespace {

std::optional<Element> narrow_element_in(std::span<const Operand> operands) {
  for (const Operand& one : operands) {
    if (one.tensor && is_narrow_float(one.tensor->element)) return one.tensor->element;
    if (const std::optional<Element> inner = narrow_element_in(one.items)) return inner;
  }
  return std::nullopt;
}

/// Stands float32 tensors in for those of one call. Autograd sees only the call itself.
class Widening {
 public:
  Widening(Tracer& tracer, Element narrow)
      : tracer_(tracer), narrow_(narrow), first_storage_(static_cast<int>(tracer.storages.size())) {}

  void widen(Operand& argument) {
    for (Operand& item : argument.items) widen(item);
    if (!argument.tensor || !is_float(argument.tensor->element)) return;
    require(tensor_of(argument)->element == narrow_, "its dtypes differ");
    TensorRef& wide = stand_ins_[argument.tensor];
    if (!wide) wide = stand_in_for(*argument.tensor);
    argument = Operand::of(wide);
  }

  void narrow(Operand& result) {
    for (Operand& item : result.items) narrow(item);
    if (!result.tensor || !is_float(result.tensor->element)) return;
    Node* value = tracer_.builder.cast(tracer_.read(*result.tensor), narrow_);
    std::erase_if(tracer_.reads, [&](const auto& read) { return read.first >= first_storage_; });
    result = Operand::of(tracer_.make_strided(value, result.tensor->strides));
  }

 private:
  /// It has the same strides, dense or not, since those of the result follow from them.
  TensorRef stand_in_for(const Tensor& tensor) {
    Node* value = tracer_.builder.cast(tracer_.read(tensor), Element::Float32);
    // It depends on none of the other arguments.
    auto reads = std::exchange(tracer_.reads, {});
    Tensor wide = *tracer_.make_strided(value, tensor.strides);
    tracer_.reads = std::move(reads);
    wide.loose = tensor.loose;
    return std::make_shared<Tensor>(std::move(wide));
  }

  Tracer& tracer_;
  const Element narrow_;
  const int first_storage_;
  std::map<TensorRef, TensorRef> stand_ins_;
};

Operand apply_widened(const Rule& rule, Call call, std::string_view may_be_wide) {
  const std::optional<Element> narrow = narrow_element_in(call.arguments);
  bool has_dtype = false;
  for (Operand& argument : call.arguments) {
    if (argument.kind != Kind::Dtype) continue;
    const std::optional<Element> wanted = element_named(argument.text);
    require(wanted && (wanted == narrow || !is_narrow_float(*wanted)), kUnknownForm);
    has_dtype = wanted != narrow;
    if (!has_dtype) argument = {};
  }
  if (!narrow) return rule.apply(call);
  Widening widening(call.tracer, *narrow);
  for (size_t i = 0; Operand & argument : call.arguments) {
    const bool is_wide = argument.tensor && argument.tensor->element == Element::Float32;
    if (call.names[i++] != may_be_wide || !is_wide) widening.widen(argument);
  }
  Operand result = rule.apply(call);
  if (!has_dtype) widening.narrow(result);
  return result;
}

}  // namespace

Rule in_working_type(Rule rule, std::string_view may_be_wide) {
  rule.apply = [plain = rule, may_be_wide](const Call& call) {
    return apply_widened(plain, call, may_be_wide);
  };
  return rule;
}

Rules in_working_type(Rules rules) {
  for (Rule& rule : rules) rule = in_working_type(std::move(rule));
  return rules;
}

}  // namespace rushlight::lowering
