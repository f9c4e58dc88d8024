#include "frontend/state/types.h"

#include <algorithm>

#include "frontend/state/locations.h"
#include "frontend/values/keys.h"

namespace rushlight::frontend {

Abstract elements_of(Context& cx, const Abstract& type) {
  Abstract elements{type.kinds & (Kind::Tensor | Kind::Str)};
  for (Site* site : type.sites) {
    if (site->kinds.is(Kind::Object)) continue;
    elements.include(site->kinds.is(Kind::Dict) ? cx.knowledge.read(*site).key
                                                : cx.knowledge.read(*site).element);
  }
  return elements;
}

Abstract items_of(Context& cx, const Abstract& type, std::optional<int64_t> index) {
  Abstract items{type.kinds & (Kind::Tensor | Kind::Str)};
  for (Site* site : type.sites) {
    if (site->kinds.is(Kind::Object | Kind::Set)) continue;
    cx.knowledge.read(*site);
    if (!index || !site->items) {
      items.include(site->element);
    } else if (const auto length = std::ssize(*site->items); *index >= -length && *index < length) {
      items.include((*site->items)[*index < 0 ? *index + length : *index]);
    }
  }
  return items;
}

std::optional<size_t> known_length(const Abstract& type) {
  if (!type.kinds.is(Kind::Tuple) || type.sites.empty() || !type.sites[0]->items) return std::nullopt;
  const size_t length = type.sites[0]->items->size();
  const bool agree = std::ranges::all_of(
      type.sites, [&](const Site* site) { return site->items && site->items->size() == length; });
  return agree ? std::optional(length) : std::nullopt;
}

Abstract container_of(Context& cx, Kind kind, const Abstract& element, const Abstract& key, const Val& type) {
  Abstract container{
      kind, {&cx.knowledge.site(mix(site_key(cx, type.ptr()), static_cast<uint64_t>(kind)), kind, type)}};
  add_element(cx, container, element, key);
  return container;
}

void add_element(Context& cx, const Abstract& container, const Abstract& element, const Abstract& key) {
  for (Site* site : container.only(Kind::List | Kind::Dict | Kind::Set).sites) {
    cx.knowledge.grow(*site, site->element, element);
    if (site->kinds.may_be(Kind::Dict)) cx.knowledge.grow(*site, site->key, key);
  }
}

}  // namespace rushlight::frontend
