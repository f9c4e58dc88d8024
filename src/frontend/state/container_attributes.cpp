#include "frontend/state/container_attributes.h"

#include <unordered_set>

#include "frontend/values/keys.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

/// A site with this key exists once the code has set an attribute beside a run-time container of that site.
uint64_t written_key(const Site* site) { return key_of(Topic::WrittenBeside, site); }

void carry_out(Context& cx, const Abstract& type, std::unordered_set<const Site*>& seen) {
  for (Site* site : type.sites) {
    if (!seen.insert(site).second) continue;
    if (has_attributes_beside(cx, site)) require_carried(cx, site->type);
    if (site->type && carries_attributes(cx, site->type))
      carry_out(cx, {Kind::Object, {&site_of_attributes(cx, site->type)}}, seen);
    carry_out(cx, site->element, seen);
    for (const auto& [name, field] : site->fields) carry_out(cx, field, seen);
  }
}

uint64_t attributes_key(const Val& type) { return key_of(Topic::CarriedAttributes, type.ptr()); }

}  // namespace

bool has_attributes_beside(Context& cx, const Site* site) { return cx.knowledge.knows(written_key(site)); }

void require_carried(Context& cx, const Val& type) {
  if (site_of_attributes(cx, type).move_to_run_time()) throw Restart();
}

void keep_attributes_beside(Context& cx, const Val& staged, const Fresh& container) {
  if (carries_attributes(cx, type_of(container.object))) return;
  cx.beside[as<Staged>(staged)->value] = container.attributes;
}

Val attributes_beside(Context& cx, const Val& value) {
  const Staged* staged = as<Staged>(value);
  const auto found = staged != nullptr ? cx.beside.find(staged->value) : cx.beside.end();
  return found != cx.beside.end() ? found->second : Val();
}

void note_write_beside(Context& cx, const Val& dict, const Fresh& fresh) {
  const Site& site = *fresh.site;
  // The container itself would not be changed at compile time.
  const bool beside = site.runtime && is_custom(site.type) && PyDict_CheckExact(dict.ptr()) &&
                      site.kinds.is(Kind::List | Kind::Dict | Kind::Set);
  // What has been evaluated so far took these containers to have none.
  if (beside && cx.knowledge.learn(written_key(&site))) throw Restart();
}

bool carries_attributes(Context& cx, const Val& type) {
  const Site* site = cx.knowledge.find_site(attributes_key(type));
  return site != nullptr && site->runtime;
}

Site& site_of_attributes(Context& cx, const Val& type) {
  cx.knowledge.keep(type);
  return cx.knowledge.site(attributes_key(type), Kind::Object);
}

void carry_attributes_out(Context& cx, const Abstract& type) {
  std::unordered_set<const Site*> seen;
  carry_out(cx, type, seen);
}

}  // namespace rushlight::frontend
