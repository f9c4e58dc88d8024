// Reductions of bfloat16.

#include "lowering/rules/folding.h"

namespace rushlight::lowering {
namespace {

Operand narrowed(Tracer& tracer, Operand result) {
  for (Operand& item : result.items) item = narrowed(tracer, item);
  if (!result.tensor || !is_float(result.tensor->element)) return result;
  return Operand::of(tracer.make_strided(tracer.builder.cast(tracer.read(*result.tensor), Element::BFloat16),
                                         result.tensor->strides));
}

Operand apply_widened(const Rule& rule, Call call) {
  const auto is_narrow = [](const Operand& one) {
    return one.tensor && one.tensor->element == Element::BFloat16;
  };
  require(std::ranges::count(call.arguments, "bfloat16", &Operand::text) == 0, kUnknownForm);
  if (std::ranges::none_of(call.arguments, is_narrow)) return rule.apply(call);
  for (Operand& argument : call.arguments) {
    if (!argument.tensor) continue;
    require(is_narrow(argument), "its dtypes differ");
    argument = Operand::of(
        call.tracer.make_strided(call.b.cast(call.tracer.read(*argument.tensor), Element::Float32),
                                 strides_like(call.b, argument.tensor)));
  }
  const Operand result = rule.apply(call);
  return std::ranges::count(call.arguments, Kind::Dtype, &Operand::kind) > 0 ? result
                                                                             : narrowed(call.tracer, result);
}

}  // namespace

Rules in_working_type(Rules rules) {
  for (Rule& rule : rules)
    rule.apply = [plain = rule](const Call& call) { return apply_widened(plain, call); };
  return rules;
}

}  // namespace rushlight::lowering
