#include "frontend/state/settle.h"

#include "frontend/state/facts.h"
#include "frontend/state/promotion.h"
#include "frontend/state/refusals.h"
#include "frontend/state/slots.h"
#include "frontend/values/choices.h"

namespace rushlight::frontend {

Val settle(Context& cx, const Val& value) {
  if (token_of(value) == nullptr) return is_slot(cx, value) ? settle(cx, pinned_slot(cx, value)) : value;
  if (as<Pending>(value) != nullptr) need_at_run_time(cx, value);
  const Staged* staged = as<Staged>(value);
  if (staged == nullptr) return value;
  if (!staged->options.empty()) {
    const Val left = known_of(cx, value);
    return as_choice(left) != nullptr ? left : settle(cx, left);
  }
  Val known_as = value;
  if (const auto fact = cx.facts.find(staged->value); fact != cx.facts.end() && fact->second->value) {
    known_as = fact->second->value;
    const Staged* narrowed = as<Staged>(known_as);
    if (narrowed == nullptr) return known_as;
    // `dispatch` narrows without a fact, and may know more.
    if (staged->type.kinds.within(narrowed->type.kinds)) known_as = value;
  }
  const Abstract& type = as<Staged>(known_as)->type;
  if (type.kinds == Kind::None) return py::none();
  if (type.kinds == Kind::Unbound) return unbound();
  return type.kinds == Kind::Object && type.sites.empty() && type.handles.size() == 1 ? type.handles[0]
                                                                                      : known_as;
}

Val result_of(Context& cx, ir::Node* node, const Abstract& type) {
  ir::Value* output = cx.module.arena.add_output(node, type.kinds);
  if (type.kinds.never()) {
    node->effects |= ir::info(node->op).effects & ir::kRaises;
    unreachable(cx);
  }
  return settle(cx, make_staged(output, type));
}

Val read_unboxed(Context& cx, const Cell* variable) {
  return variable->value ? settle(cx, variable->value) : unbound();
}

}  // namespace rushlight::frontend
