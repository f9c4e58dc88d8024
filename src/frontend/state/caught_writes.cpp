#include "frontend/state/caught_writes.h"

#include "frontend/state/locations.h"
#include "frontend/values/keys.h"

namespace rushlight::frontend {
namespace {

/// A site with this key exists once the variable has been given something that no box can hold.
uint64_t unboxed_key(const Cell& variable) { return key_of(Topic::UnboxedVariable, variable.site); }

}  // namespace

uint64_t handler_key(Context& cx) { return key_of(Topic::GuardedHandler, site_key(cx)); }

bool is_guarded_handler(Context& cx, uint64_t key) { return cx.knowledge.knows(key); }

bool guard_handlers_of(Context& cx, const Val& value) {
  const Pending* lost = as<Pending>(value);
  if (lost == nullptr) return false;
  bool added = lost->handler != 0 && cx.knowledge.learn(lost->handler);
  for (const Val& culprit : lost->culprits) added |= guard_handlers_of(cx, culprit);
  return added;
}

bool needs_box(Context& cx, const Cell& variable, const Site& site) {
  return site.runtime || !cx.knowledge.knows(unboxed_key(variable));
}

bool forgo_box(Context& cx, const Cell& variable) { return cx.knowledge.learn(unboxed_key(variable)); }

}  // namespace rushlight::frontend
