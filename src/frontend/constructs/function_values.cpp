#include "frontend/constructs/function_values.h"

#include "frontend/constructs/calls.h"
#include "frontend/constructs/staging.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/emit.h"
#include "frontend/control/ir_functions.h"
#include "frontend/state/plain_nodes.h"
#include "frontend/state/promotion.h"
#include "frontend/state/refusals.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

Val make_closure_node(Context& cx, const std::string& name, const Val& callable, size_t count,
                      const Abstract& parameter) {
  const ir::Function callee = add_function(cx.module, name);
  build_function(cx, callee, [&] {
    Arguments arguments;
    for (size_t i = 0; i < count; ++i) arguments.positional.push_back(add_parameter(cx, callee, parameter));
    return stage(cx, call(cx, callable, arguments), Lowering::Result);
  });
  return emit(cx, ir::Op::Closure, {}, {Kind::Function}, ir::kAllocates, named("callee", callee.name));
}

/// It may run after its variables have changed.
void share_variables(Context& cx, const Closure& function) {
  bool marked = false;
  for (const auto& [name, variable] : function.free) marked |= !variable->box && promote(cx, variable);
  if (marked) throw Restart();
}

/// `value`, with each tensor or number of the module's state in it loaded here and now. A container is left
/// to fail when it is loaded too late, since nothing would see a change to it.
ir::Value* load_now(Context& cx, ir::Value* value) {
  const ir::Node* node = value->node;
  if (node == nullptr || node->parent != nullptr) return value;
  if (node->op == ir::Op::Load && !value->type.may_be(ir::kMutable.without(Kind::Tensor)))
    return cx.module.arena.add_output(emit_node(cx, ir::Op::Load, {}, ir::kPure, node->attributes),
                                      value->type);
  Inputs inputs;
  for (ir::Value* input : node->inputs) inputs.push_back(load_now(cx, input));
  return inputs == node->inputs ? value : floating(cx, node->op, inputs, value->type, node->attributes);
}

}  // namespace

Val make_elementwise_function(Context& cx, const Val& callable, size_t count) {
  const ir::Type kinds = kinds_of(callable);
  if (kinds.may_be(Kind::Function) && !needs_dispatch(callable)) return callable;
  return make_closure_node(cx, "element", callable, count, {ir::kNumber});
}

Val make_function_value(Context& cx, const Val& closure) {
  const Closure& function = *as<Closure>(closure);
  if (function.code->star || py::len(function.defaults) > 0) {
    refuse(cx, "a function with defaults or *arguments leaves the compiled code",
           "Give it plain positional parameters");
  }
  share_variables(cx, function);
  return make_closure_node(cx, function.code->name, closure, function.code->positional,
                           cx.knowledge.anything());
}

Val make_callback(Context& cx, const Val& closure, size_t count, bool shares_variables) {
  const Closure& function = *as<Closure>(closure);
  if (shares_variables) share_variables(cx, function);
  const Scoped later(cx.callbacks, cx.callbacks + 1);
  Val made = make_closure_node(cx, function.code->name, closure, count, cx.knowledge.anything());
  ir::Node* node = as<Staged>(made)->value->node;
  node->parent->nodes.pop_back();
  ir::walk(*cx.module.find_function(node->get("callee").text)->body, [&](ir::Node& inner) {
    for (ir::Value*& input : inner.inputs) input = load_now(cx, input);
  });
  cx.flow.append(node);
  return made;
}

}  // namespace rushlight::frontend
