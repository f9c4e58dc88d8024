#include "frontend/values/knowledge.h"

#include <algorithm>

#include "frontend/values/keys.h"

namespace rushlight::frontend {
namespace {

/// Tuples nested deeper share a site, so that `x = (x, y)` in a loop comes to an end.
constexpr int kDeepestTuple = 3;

/// The same whatever the order of the sites and handles.
uint64_t hash_of(const Abstract& type) {
  uint64_t hash =
      key_of(Topic::Type, type.kinds.bits(), type.may_be_numpy, static_cast<uint64_t>(type.new_parameter));
  for (const Site* site : type.sites) hash += key_of(Topic::Type, site);
  for (const Val& handle : type.handles) hash += key_of(Topic::Type, handle.ptr());
  return hash;
}

void add_missing(std::vector<Site*>& sites, const std::vector<Site*>& more) {
  constexpr size_t kFew = 16;
  // Most often the two begin alike.
  const auto first = std::ranges::mismatch(sites, more).in2;
  std::vector<Site*> sorted;
  if (static_cast<size_t>(more.end() - first) > kFew) std::ranges::sort(sorted = sites);
  for (auto site = first; site != more.end(); ++site) {
    if (sorted.empty() ? std::ranges::find(sites, *site) == sites.end()
                       : !std::ranges::binary_search(sorted, *site))
      sites.push_back(*site);
  }
}

}  // namespace

bool Abstract::include(const Abstract& other) {
  const auto size = [&] {
    return std::tuple(kinds.bits(), sites.size(), handles.size(), may_be_numpy, new_parameter);
  };
  const auto before = size();
  if (other.kinds.may_be(Kind::Tensor) && new_parameter != other.new_parameter)
    new_parameter = kinds.may_be(Kind::Tensor) ? Answer::Maybe : other.new_parameter;
  kinds = kinds | other.kinds;
  may_be_numpy = may_be_numpy || other.may_be_numpy;
  add_missing(sites, other.sites);
  for (const Val& handle : other.handles) {
    if (std::ranges::none_of(handles, [&](const Val& own) { return own.is(handle); }))
      handles.push_back(handle);
  }
  return size() != before;
}

Abstract Abstract::only(ir::Type mask) const {
  Abstract narrowed{kinds & mask};
  const ir::Type holders =
      narrowed.kinds & (Kind::Tuple | Kind::List | Kind::Dict | Kind::Set | Kind::Object);
  for (Site* site : sites) {
    if (site->kinds.may_be(holders)) narrowed.sites.push_back(site);
  }
  if (narrowed.kinds.may_be(Kind::Object)) narrowed.handles = handles;
  narrowed.may_be_numpy = may_be_numpy && narrowed.kinds.may_be(ir::kReal);
  if (narrowed.kinds.may_be(Kind::Tensor)) narrowed.new_parameter = new_parameter;
  return narrowed;
}

Knowledge::Knowledge() : outside_(&site(key_of(Topic::Outside), ir::Type::any())) {
  outside_->element = anything();
  outside_->key = anything();
}

void Knowledge::begin_pass() {
  ++pass_;
  stale_ = false;
}

Site& Knowledge::site(uint64_t key, ir::Type kinds, const Val& type) {
  std::unique_ptr<Site>& site = sites_[key];
  if (!site) site = std::make_unique<Site>(Site{.kinds = kinds, .type = type});
  return *site;
}

Site* Knowledge::find_site(uint64_t key) {
  const auto found = sites_.find(key);
  return found == sites_.end() ? nullptr : found->second.get();
}

bool Knowledge::learn(uint64_t key, ir::Type kinds) {
  if (knows(key)) return false;
  site(key, kinds);
  return true;
}

Site& Knowledge::read(Site& site) const {
  site.read_in_pass = pass_;
  return site;
}

void Knowledge::grow(Site& site, Abstract& part, const Abstract& more) {
  if (part.include(more) && site.read_in_pass == pass_) stale_ = true;
}

Site& Knowledge::tuple_site(const std::vector<Abstract>& parts, uint64_t shape, const Val& type) {
  int depth = 0;
  uint64_t content = 0;
  for (const Abstract& part : parts) {
    content = mix(content, hash_of(part));
    for (const Site* inner : part.sites) depth = std::max(depth, inner->depth + 1);
  }
  const uint64_t key = mix(shape, type.ptr());
  Site& tuple = site(depth >= kDeepestTuple ? key : mix(key, content), Kind::Tuple, type);
  tuple.depth = std::min(depth, kDeepestTuple);
  for (const Abstract& part : parts) grow(tuple, tuple.element, part);
  return tuple;
}

Abstract Knowledge::tuple_of(const std::vector<Abstract>& items, const Val& type) {
  Site& tuple = tuple_site(items, key_of(Topic::TupleOfLength, items.size()), type);
  if (!tuple.items) tuple.items.emplace(items.size());
  for (size_t i = 0; i < items.size(); ++i) grow(tuple, (*tuple.items)[i], items[i]);
  return {Kind::Tuple, {&tuple}};
}

Abstract Knowledge::tuple_of_many(const Abstract& element, const Val& type) {
  return {Kind::Tuple, {&tuple_site({element}, key_of(Topic::TupleOfAnyLength), type)}};
}

Val Knowledge::bound_method(const Val& function, const Val& self) {
  Val& method = methods_[{function.ptr(), self.ptr()}];
  if (!method) method = checked(PyMethod_New(function.ptr(), self.ptr()));
  return method;
}

}  // namespace rushlight::frontend
