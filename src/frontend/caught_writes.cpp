#include "frontend/caught_writes.h"

#include "frontend/emit.h"
#include "frontend/heap.h"
#include "frontend/lifetimes.h"
#include "frontend/lower.h"

namespace rushlight::frontend {
namespace {

/// A site with this key exists once the variable has been given something that no box can hold.
uint64_t unboxed_key(const Cell& variable) { return mix(61, variable.site); }

bool exists(Context& cx, uint64_t key) { return cx.knowledge.find_site(key) != nullptr; }

/// Returns whether the site is new.
bool add(Context& cx, uint64_t key, ir::Type kinds = {}) {
  const bool added = !exists(cx, key);
  cx.knowledge.site(key, kinds);
  return added;
}

}  // namespace

uint64_t handler_key(Context& cx) { return mix(60, site_key(cx)); }

bool is_guarded_handler(Context& cx, uint64_t key) { return exists(cx, key); }

bool keep_for_handler(Context& cx, const Pending& lost) {
  // An object with a `__del__` may be behind it, and cannot move.
  if (cx.lifetimes.spared_guards && !is_guarded_handler(cx, lost.handler)) return add(cx, lost.handler);
  Cell* cell = lost.cell;
  // The site of a variable stays unmarked, which tells that no closure has asked for the box.
  return cell->role == Cell::Role::Variable && cell->name ? add(cx, cell->site, Kind::Object)
                                                          : promote(cx, cell);
}

bool guard_handlers_of(Context& cx, const Val& value) {
  const Pending* lost = as<Pending>(value);
  if (lost == nullptr) return false;
  bool added = lost->handler != 0 && add(cx, lost->handler);
  for (const Val& culprit : lost->culprits) added |= guard_handlers_of(cx, culprit);
  return added;
}

bool needs_box(Context& cx, const Cell& variable, const Site& site) {
  return site.runtime || !exists(cx, unboxed_key(variable));
}

Val stage_for_box(Context& cx, const Cell& variable, const Site& site, const Val& value) {
  const int unmergeable = cx.unmergeable;
  try {
    return stage(cx, value, Lowering::Escape);
  } catch (const PathEnded&) {
    if (cx.unmergeable != unmergeable && !site.runtime && add(cx, unboxed_key(variable))) throw Restart();
    throw;
  }
}

}  // namespace rushlight::frontend
