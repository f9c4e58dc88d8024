#include "frontend/container_attributes.h"

#include "frontend/emit.h"
#include "frontend/types.h"

namespace rushlight::frontend {
namespace {

uint64_t value_key(const ir::Value* value) { return mix(44, value); }
/// A site with this key exists once the code has set an attribute on a run-time container of that site.
uint64_t written_key(const Site* site) { return mix(46, site); }

/// Exists if a library has asked to make the site a run-time one. Its `runtime` says that this was taken
/// back.
uint64_t library_key(const Site* site) { return mix(52, site); }

void search(Context& cx, const Abstract& type, bool deep, std::unordered_set<const Site*>& seen) {
  for (Site* site : type.sites) {
    if (!seen.insert(site).second) continue;
    if (site->runtime && cx.knowledge.find_site(written_key(site)) != nullptr) {
      if (Site* moved = cx.knowledge.find_site(library_key(site))) {
        moved->runtime = true;
        site->runtime = false;
        throw Restart();
      }
      refuse(cx,
             "the items of this " + name_of_type(site->type) +
                 " change with the data, and its attributes cannot follow it here",
             "Keep the container in a plain object, beside those attributes");
    }
    if (!deep) continue;
    search(cx, site->element, deep, seen);
    for (const auto& [name, field] : site->fields) search(cx, field, deep, seen);
  }
}

}  // namespace

void keep_attributes_beside(Context& cx, const Val& staged, const Fresh& container) {
  Site& entry = cx.knowledge.site(value_key(as<Staged>(staged)->value), {});
  entry.shared = container.attributes;
  entry.made_in_pass = cx.knowledge.pass();
}

Val attributes_beside(Context& cx, const Val& value) {
  const Staged* staged = as<Staged>(value);
  const Site* entry = staged != nullptr ? cx.knowledge.find_site(value_key(staged->value)) : nullptr;
  return entry != nullptr && entry->made_in_pass == cx.knowledge.pass() ? entry->shared : Val();
}

void note_write_beside(Context& cx, const Val& dict, const Fresh& fresh) {
  const Site& site = *fresh.site;
  // The container itself would not be changed at compile time.
  const bool beside = site.runtime && is_custom(site.type) && PyDict_CheckExact(dict.ptr()) &&
                      site.kinds.is(Kind::List | Kind::Dict | Kind::Set);
  if (!beside || cx.knowledge.find_site(written_key(&site)) != nullptr) return;
  cx.knowledge.site(written_key(&site), {});
  // What has been evaluated so far took these containers to have none.
  throw Restart();
}

bool may_move_to_run_time(Context& cx, const Site& site) {
  if (!is_custom(site.type) || !site.kinds.is(Kind::List | Kind::Dict | Kind::Set)) return true;
  if (const Site* moved = cx.knowledge.find_site(library_key(&site))) return !moved->runtime;
  const ir::LocationRef location = current_location(cx);
  if (location && location->library) cx.knowledge.site(library_key(&site), {});
  return true;
}

void require_no_attributes_beside(Context& cx, const Abstract& type, bool deep) {
  std::unordered_set<const Site*> seen;
  search(cx, type, deep, seen);
}

}  // namespace rushlight::frontend
