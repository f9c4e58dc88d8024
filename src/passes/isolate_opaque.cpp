#include "passes/isolate_opaque.h"

#include "ir/builder.h"
#include "ir/cloner.h"
#include "ir/opaque.h"
#include "passes/rewriter.h"

namespace rushlight::passes {

Isolated isolate_opaque(const ir::Module& module, const ir::Node& node) {
  Isolated result{.module = module.clone()};
  ir::Arena& arena = result.module->arena;
  // No function of the frontend's has an angle bracket in its name.
  const ir::Function entry{"<forward>", arena.make_region()};
  ir::Method method{.name = "forward", .function = entry.name};

  const ir::OpaqueInputs inputs(node);
  const ir::Region& body = *module.find_function(node.get("callee").text)->body;
  ir::Cloner cloner(arena);
  ir::Node* call = cloner.copy(node);
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const ir::Value* input = node.inputs[index];
    const bool is_state = index >= inputs.captures.size() + inputs.arguments.size();
    if (is_state && (is_made_by(input, ir::Op::Load) || is_made_by(input, ir::Op::Constant))) {
      ir::append(entry.body, cloner.copy(*input->node));
      call->inputs[index] = entry.body->nodes.back()->output();
      continue;
    }
    call->inputs[index] = arena.add_parameter(entry.body, input->type);
    call->inputs[index]->name = body.parameters[index]->name;
    method.parameters.push_back({.name = body.parameters[index]->name,
                                 .passing = ir::Parameter::Passing::Positional,
                                 .type = input->type});
    result.inputs.push_back(index);
  }
  ir::append(entry.body, call);
  ir::Builder(arena, entry.body).node(ir::Op::Return, call->outputs);

  std::erase_if(result.module->functions, [&](const ir::Function& old) { return old.name == entry.name; });
  result.module->functions.push_back(entry);
  result.module->methods = {std::move(method)};
  return result;
}

}  // namespace rushlight::passes
