#include "frontend/state/promotion.h"

#include <algorithm>

#include "frontend/state/caught_writes.h"
#include "frontend/state/fresh.h"
#include "frontend/state/numpy_arrays.h"
#include "frontend/state/refusals.h"
#include "frontend/state/retreat.h"
#include "frontend/state/roots.h"
#include "frontend/state/world.h"
#include "frontend/values/choices.h"
#include "frontend/values/keys.h"
#include "frontend/values/kinds.h"
#include "frontend/values/parts.h"

namespace rushlight::frontend {
namespace {

/// Has the next pass hand over what loops leave in this cell. Returns whether that is new.
bool ask_for_handover(Context& cx, const Cell* cell) {
  if (!cx.knowledge.learn(handover_request(cell))) return false;
  return cx.knowledge.hands_over = true;
}

/// Has the next pass keep what `lost` stands for, as a rule at run time. Returns whether that is new.
bool keep_for_handler(Context& cx, const Pending& lost) {
  // An object with a `__del__` may be behind it, and cannot move.
  if (cx.lifetimes.spared_guards && !is_guarded_handler(cx, lost.handler))
    return cx.knowledge.learn(lost.handler);
  Cell* cell = lost.cell;
  // The site of a variable stays unmarked, which tells that no closure has asked for the box.
  return cell->role == Cell::Role::Variable && cell->name ? cx.knowledge.learn(cell->site, Kind::Object)
                                                          : promote(cx, cell);
}

std::string describe_culprit(const Val& value) {
  if (const Pending* pending = as<Pending>(value); pending != nullptr && !pending->culprits.empty()) {
    const auto odd = std::ranges::find_if(pending->culprits, [](const Val& culprit) {
      return as<Staged>(culprit) == nullptr && as<Hole>(culprit) == nullptr && !literal_of(culprit);
    });
    if (odd != pending->culprits.end()) return describe_culprit(*odd);
  }
  if (as_choice(value) != nullptr) return describe_culprit(options_of(value).back());
  const Val type = class_of(value);
  return type ? "a " + name_of_type(type) + " object" : "this value";
}

}  // namespace

uint64_t handover_request(const Cell* cell) { return key_of(Topic::HandoverRequest, cell->site); }

bool promote(Context& cx, Cell* cell) {
  if (cell->role == Cell::Role::Variable && !cell->name) return false;
  return cx.knowledge.site(cell->site, Kind::Object).move_to_run_time();
}

bool promote(Context& cx, const Val& value) {
  bool marked = false;
  const auto promote_all = [&](const auto& parts) {
    for (const auto& part : parts) marked |= promote(cx, part);
  };
  const Pending* pending = as<Pending>(value);
  if (pending != nullptr && pending->carried != nullptr && ask_for_handover(cx, pending->carried))
    return true;
  if (pending != nullptr && pending->handler != 0) return keep_for_handler(cx, *pending);
  if (pending != nullptr && pending->cell != nullptr) return promote(cx, pending->cell);
  if (pending != nullptr || as_choice(value) != nullptr) {
    const Vals culprits = pending != nullptr ? pending->culprits : options_of(value);
    promote_all(culprits);
    for (const Val& culprit : culprits) {
      // See make_nested_function.
      if (const Closure* closure = as<Closure>(culprit))
        marked |= cx.knowledge.learn(key_of(Topic::MergedClosure, closure->site));
    }
  } else if (const Closure* closure = as<Closure>(value)) {
    marked = closure->site->move_to_run_time();
    for (const auto& [name, variable] : closure->free) marked |= promote(cx, variable);
  } else if (const Fresh* fresh = find_fresh(cx, value)) {
    marked = fresh->site->move_to_run_time();
  } else if (const Val components = components_of(value)) {
    promote_all(items_of_tuple(components));
  } else if (is_array_class(type_of(value))) {
    marked = promote_array(cx, value);
  } else if (is_container(value) && !is_namespace(cx, value) && is_lasting(cx, value)) {
    marked = cx.knowledge.mark_state(value);
  }
  return marked;
}

void need_at_run_time(Context& cx, const Val& value) {
  if (promote(cx, value)) retreat_for(cx, value);
  if (guard_handlers_of(cx, value)) throw Restart();
  if (const Pending* pending = as<Pending>(value); pending != nullptr && pending->local_class)
    refuse(cx, "this class is defined inside the compiled code", "Define it outside the function");
  ++cx.unmergeable;
  refuse(cx,
         describe_culprit(value) +
             " would have to be kept or changed at run time here, and that cannot be compiled",
         "Make and use it on one side of the data-dependent branch or loop, or keep its parts in tensors, "
         "numbers, lists and dicts");
}

}  // namespace rushlight::frontend
