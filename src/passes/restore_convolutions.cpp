#include "passes/restore_convolutions.h"

#include "passes/rewriter.h"

namespace rushlight::passes {
namespace {

bool is_call(const ir::Node& node, std::string_view name, size_t arguments) {
  return node.op == ir::Op::Operator && node.operator_name == name && node.inputs.size() == arguments &&
         node.attributes.empty();
}

}  // namespace

void restore_convolutions(ir::Module& module) {
  constexpr size_t kPackedArguments = 8;
  Rewriter rewriter(module);
  for (ir::Function& function : module.functions) {
    ir::walk(*function.body, [&](ir::Node& node) {
      rewriter.update(node);
      if (is_call(node, "rushlight::conv2d", kPackedArguments)) {
        node.operator_name = "aten::conv2d";
        node.inputs.pop_back();
      } else if (is_call(node, "rushlight::may_relayout", 1) ||
                 is_call(node, "rushlight::restore_layout", 2)) {
        if (node.inputs.size() == 2) rewriter.replace(node.output(), node.inputs[0]);
        node.op = ir::Op::Constant;
        node.inputs.clear();
        node.attributes = {{"value", ir::Literal::of_bool(false)}};
        node.effects = ir::kPure;
        node.output()->type = ir::Kind::Bool;
      }
    });
  }
  rewriter.finish();
}

}  // namespace rushlight::passes
