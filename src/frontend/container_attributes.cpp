#include "frontend/container_attributes.h"

#include <algorithm>

#include "frontend/attributes.h"
#include "frontend/caches.h"
#include "frontend/emit.h"
#include "frontend/records.h"
#include "frontend/types.h"
#include "ir/container_attributes.h"

namespace rushlight::frontend {
namespace {

uint64_t value_key(const ir::Value* value) { return mix(44, value); }
/// A site with this key exists once the code has set an attribute beside a run-time container of that site.
uint64_t written_key(const Site* site) { return mix(46, site); }

bool was_written(Context& cx, const Site* site) {
  return cx.knowledge.find_site(written_key(site)) != nullptr;
}

/// Starts again unless the class already does.
void require_carried(Context& cx, const Val& type) {
  if (std::exchange(site_of_attributes(cx, type).runtime, true)) return;
  throw Restart();
}

Val emit_attributes(Context& cx, const Val& container) {
  const Staged& staged = *as<Staged>(container);
  const Val type = class_of(container);
  require_carried(cx, type);
  Site& site = site_of_attributes(cx, type);
  if (std::ranges::any_of(staged.type.sites, &Site::from_outside) && !std::exchange(site.from_outside, true))
    cx.knowledge.make_stale();
  return emit(cx, ir::Op::GetAttr, {staged.value}, {Kind::Object, {&site}}, ir::kReads,
              named("name", ir::kAttributesField));
}

void carry_out(Context& cx, const Abstract& type, std::unordered_set<const Site*>& seen) {
  for (Site* site : type.sites) {
    if (!seen.insert(site).second) continue;
    if (was_written(cx, site)) require_carried(cx, site->type);
    if (site->type && carries_attributes(cx, site->type))
      carry_out(cx, {Kind::Object, {&site_of_attributes(cx, site->type)}}, seen);
    carry_out(cx, site->element, seen);
    for (const auto& [name, field] : site->fields) carry_out(cx, field, seen);
  }
}

uint64_t attributes_key(const Val& type) { return mix(52, type.ptr()); }

}  // namespace

void keep_attributes_beside(Context& cx, const Val& staged, const Fresh& container) {
  if (carries_attributes(cx, type_of(container.object))) return;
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
  if (!beside || was_written(cx, &site)) return;
  cx.knowledge.site(written_key(&site), {});
  // What has been evaluated so far took these containers to have none.
  throw Restart();
}

bool carries_attributes(Context& cx, const Val& type) {
  const Site* site = cx.knowledge.find_site(attributes_key(type));
  return site != nullptr && site->runtime;
}

Site& site_of_attributes(Context& cx, const Val& type) {
  cx.knowledge.keep(type);
  return cx.knowledge.site(attributes_key(type), Kind::Object);
}

Val attributes_to_read(Context& cx, const Val& container, const std::string& name) {
  const auto may_have_it = [&](const Site* site) {
    return was_written(cx, site) || (site->from_outside && site->fields.contains(name));
  };
  const bool may = carries_attributes(cx, class_of(container)) ||
                   std::ranges::any_of(as<Staged>(container)->type.sites, may_have_it);
  return may ? emit_attributes(cx, container) : Val();
}

Val attributes_to_write(Context& cx, const Val& container) {
  for (const Site* site : as<Staged>(container)->type.sites) require_own(cx, site);
  return emit_attributes(cx, container);
}

void carry_attributes_out(Context& cx, const Abstract& type) {
  std::unordered_set<const Site*> seen;
  carry_out(cx, type, seen);
}

bool items_restore_attributes(Context& cx, const Fresh& container) {
  const Val& object = container.object;
  const Vals attributes = items_of_tuple(entries_of(cx, container.attributes));
  if (attributes.empty()) return true;
  if (!PyDict_Check(object.ptr()) || !python_method(cx, object, "__setitem__") ||
      !python_method(cx, object, "__setattr__"))
    return false;
  // Such a class keeps each item as an attribute too, and has no item for what is None.
  for (size_t i = 0; i < attributes.size(); i += 2) {
    const Val& name = attributes[i];
    if (is_mark(name) || PyDict_GetItem(object.ptr(), name.ptr()) != nullptr) continue;
    if (!attributes[i + 1].is(find_in_type(type_of(object), name))) return false;
  }
  return true;
}

}  // namespace rushlight::frontend
