#include "frontend/control/emit.h"

#include "frontend/control/branches.h"
#include "frontend/control/lifetimes.h"
#include "frontend/control/raising.h"
#include "frontend/state/plain_nodes.h"
#include "frontend/state/settle.h"

namespace rushlight::frontend {
namespace {

/// Appends `node` in a Try of its own, whose handler raises the exception as a `raise` here would.
void append_guarded(Context& cx, ir::Node* node) {
  Flow& flow = cx.flow;
  ir::Node* guard = cx.module.arena.make_node(ir::Op::Try);
  guard->effects = ir::kPure;
  ir::Node* exit = cx.module.arena.make_node(ir::Op::Exit);
  exit->target = guard;
  ir::append(guard->regions[0], node);
  ir::append(guard->regions[0], exit);
  flow.append(guard);
  const Mark after = flow.mark();
  flow.continue_in(guard->regions[1]);
  attempt([&] { raise_value(cx, caught_exception(cx, guard)); });
  flow.undo(after);
  flow.continue_in(after.region);
}

}  // namespace

ir::Node* emit_node(Context& cx, ir::Op op, Inputs inputs, ir::Effects effects, Attributes attributes) {
  require_no_choices(cx, inputs);
  ir::Node* node = make_node(cx, op, std::move(inputs), effects, std::move(attributes));
  if ((effects & ir::kRaises) != 0 && !ir::is_terminator(op) && guards_nodes(cx)) {
    append_guarded(cx, node);
  } else {
    cx.flow.append(node);
  }
  return node;
}

Val emit(Context& cx, ir::Op op, Inputs inputs, const Abstract& type, ir::Effects effects,
         Attributes attributes) {
  return result_of(cx, emit_node(cx, op, std::move(inputs), effects, std::move(attributes)), type);
}

}  // namespace rushlight::frontend
