#include "frontend/equality.h"

#include <algorithm>

#include "frontend/control.h"
#include "frontend/emit.h"
#include "frontend/heap.h"
#include "frontend/iteration.h"
#include "frontend/lower.h"
#include "frontend/types.h"

namespace rushlight::frontend {
namespace {

class Search {
 public:
  /// With `as_key`, only classes that can be hashed count.
  Search(Context& cx, bool as_key) : cx_(cx), as_key_(as_key) {}

  bool finds(const Val& value) {
    if (const Staged* staged = as<Staged>(value)) return finds(staged->type);
    if (token_of(value) != nullptr || !seen_.insert(value.ptr()).second) return false;
    // One that was there before the call becomes a handle, which has no fields to compare.
    if (defines_equality(type_of(value)) ||
        (is_dataclass(type_of(value)) && find_fresh(cx_, value) == nullptr))
      return true;
    if (find_fresh(cx_, value) != nullptr && is_dataclass(type_of(value)))
      return finds(attributes_of(cx_, value));
    if (!PyTuple_Check(value.ptr()) && !is_container(value)) return false;
    if (cx_.knowledge.is_state(value)) return finds(settle(cx_, value));
    return std::ranges::any_of(items_of_tuple(PyTuple_Check(value.ptr()) ? value : content(cx_, value)),
                               [&](const Val& item) { return finds(item); });
  }

  bool finds(const Abstract& type) {
    const auto in_handle = [&](const Val& handle) {
      return defines_equality(type_of(handle)) || is_dataclass(type_of(handle));
    };
    return std::ranges::any_of(type.handles, in_handle) || std::ranges::any_of(type.sites, [&](Site* site) {
             if (!seen_.insert(site).second) return false;
             if (site->type && defines_equality(site->type)) return true;
             cx_.knowledge.read(*site);
             if (!site->kinds.is(Kind::Object)) return finds(site->element);
             return is_dataclass(site->type) &&
                    std::ranges::any_of(site->fields, [&](const auto& field) { return finds(field.second); });
           });
  }

 private:
  static bool is_dataclass(const Val& type) {
    return type && find_in_type(type, intern("__dataclass_fields__"));
  }

  bool defines_equality(const Val& type) const {
    if (PyType_HasFeature(as_type(type), Py_TPFLAGS_IMMUTABLETYPE) ||
        !known().objects.attr("has_own_equality")(type).cast<bool>())
      return false;
    return !as_key_ || !find_in_type(type, intern("__hash__")).is_none();
  }

  Context& cx_;
  bool as_key_;
  std::unordered_set<const void*> seen_;
};

}  // namespace

bool has_own_equality(Context& cx, const Val& value) { return Search(cx, /*as_key=*/false).finds(value); }

void require_plain_key(Context& cx, const Val& key) {
  if (!Search(cx, /*as_key=*/true).finds(key)) return;
  branch(cx, has_kind(cx, key, Kind::Object | Kind::Tuple), [&] {
    refuse(cx, "an object whose class defines __eq__ is the key of a dict or set that is built at run time",
           "Use a tuple of its fields as the key");
  });
  if_alive(cx, {});
}

void require_plain_keys(Context& cx, const Val& keys) {
  if (Search(cx, /*as_key=*/true).finds(keys))
    for_each(cx, keys, [&](const Val& key) { require_plain_key(cx, key); });
  if_alive(cx, {});
}

}  // namespace rushlight::frontend
