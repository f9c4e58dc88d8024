#include "frontend/constructs/variables.h"

#include "frontend/constructs/staging.h"
#include "frontend/control/emit.h"
#include "frontend/state/caught_writes.h"
#include "frontend/state/class_table.h"
#include "frontend/state/settle.h"
#include "frontend/values/keys.h"

namespace rushlight::frontend {
namespace {

/// What to store in the variable's box. Starts again without one that only a handler needs, if it must.
Val stage_for_box(Context& cx, const Cell& variable, const Site& site, const Val& value) {
  const int unmergeable = cx.unmergeable;
  try {
    return stage(cx, value, Lowering::Escape);
  } catch (const PathEnded&) {
    if (cx.unmergeable != unmergeable && !site.runtime && forgo_box(cx, variable)) throw Restart();
    throw;
  }
}

}  // namespace

Cell* make_variable(Context& cx, Frame& frame, const Val& name) {
  const uint64_t key = mix(mix(frame.context, frame.code), name.ptr());
  Cell* variable = cx.flow.make_cell({.name = name, .site = key, .birth = frame.birth});
  if (Site* site = cx.knowledge.find_site(key); site != nullptr && needs_box(cx, *variable, *site)) {
    static const char box = 0;
    variable->box = emit(cx, ir::Op::MakeObject, {}, {Kind::Object, {site}}, ir::kAllocates,
                         object_attributes(internal_class_name(cx, &box, "box"), {}));
  } else if (frame.code->yield_count > 0 || frame.code->captured.contains(name.ptr())) {
    // It outlives the call, so a merge must be able to tell the paths where it was never made.
    cx.flow.write(variable, unbound());
  } else {
    variable->value = unbound();
  }
  return variable;
}

Val read_variable(Context& cx, Cell* variable) {
  if (!variable->box) return read_unboxed(cx, variable);
  const Staged& box = *as<Staged>(variable->box);
  // An empty box has no field, so that reading it raises.
  const Abstract& type = cx.knowledge.read(*box.type.sites[0]).element;
  return emit(cx, ir::Op::GetAttr, {box.value}, type, ir::kReads | ir::kRaises, named("name", "value"));
}

void write_variable(Context& cx, Cell* variable, const Val& value) {
  if (!variable->box) {
    if (Staged* staged = as<Staged>(value);
        staged != nullptr && variable->name && staged->value->name.empty()) {
      const Code* code = cx.frame->code;
      if (code == nullptr || !code->file->prelude) staged->value->name = text_of(variable->name);
    }
    cx.flow.write(variable, value);
    return;
  }
  const Staged& box = *as<Staged>(variable->box);
  Site& site = *box.type.sites[0];
  const Val stored = stage_for_box(cx, *variable, site, value);
  cx.knowledge.grow(site, site.element, as<Staged>(stored)->type.without(Kind::Unbound));
  emit_node(cx, ir::Op::SetAttr, {box.value, as<Staged>(stored)->value}, ir::kWrites, named("name", "value"));
}

}  // namespace rushlight::frontend
