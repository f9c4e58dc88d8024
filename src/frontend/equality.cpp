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
    if (defines_equality(type_of(value))) return true;
    if (!PyTuple_Check(value.ptr()) && !is_container(value)) return false;
    if (cx_.knowledge.is_state(value)) return finds(settle(cx_, value));
    return std::ranges::any_of(items_of_tuple(PyTuple_Check(value.ptr()) ? value : content(cx_, value)),
                               [&](const Val& item) { return finds(item); });
  }

  bool finds(const Abstract& type) {
    const auto in_handle = [&](const Val& handle) { return defines_equality(type_of(handle)); };
    return std::ranges::any_of(type.handles, in_handle) || std::ranges::any_of(type.sites, [&](Site* site) {
             if (!seen_.insert(site).second) return false;
             if (site->type && defines_equality(site->type)) return true;
             return !site->kinds.is(Kind::Object) && finds(cx_.knowledge.read(*site).element);
           });
  }

 private:
  bool defines_equality(const Val& type) const {
    if (kind_for(type) == Kind::Tensor || !PyFunction_Check(find_in_type(type, intern("__eq__")).ptr()))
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
