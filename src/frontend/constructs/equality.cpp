#include "frontend/constructs/equality.h"

#include <algorithm>
#include <unordered_set>

#include "frontend/control/branches.h"
#include "frontend/control/dispatch.h"
#include "frontend/state/fresh.h"
#include "frontend/state/heap.h"
#include "frontend/state/records.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"
#include "frontend/state/world.h"
#include "frontend/values/choices.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

/// For a key, only classes that can be hashed count. For an order, so do those that define one.
enum class Use : uint8_t { Equality, Key, Order };

class Search {
 public:
  Search(Context& cx, Use use) : cx_(cx), use_(use) {}

  bool finds(const Val& value) {
    if (as_choice(value) != nullptr)
      return std::ranges::any_of(options_of(value), [&](const Val& option) { return finds(option); });
    if (const Staged* staged = as<Staged>(value)) return finds(staged->type);
    if (token_of(value) != nullptr || !seen_.insert(value.ptr()).second) return false;
    // One that was there before the call becomes a handle, which has no fields to compare.
    if (defines_equality(type_of(value)) ||
        (is_dataclass(type_of(value)) && find_fresh(cx_, value) == nullptr))
      return true;
    // The run time would get a copy of each side, and CPython would not look into a method's receiver.
    const bool by_identity =
        find_fresh(cx_, value) != nullptr && kinds_of(value) == Kind::Object && !is_dataclass(type_of(value));
    if (use_ == Use::Equality && (by_identity || (PyMethod_Check(value.ptr()) && !is_lasting(cx_, value))))
      return true;
    if (find_fresh(cx_, value) != nullptr && is_dataclass(type_of(value)))
      return finds(attributes_of(cx_, value));
    if (!PyTuple_Check(value.ptr()) && !is_container(value)) return false;
    if (cx_.knowledge.is_state(value)) return finds(settle(cx_, value));
    return std::ranges::any_of(items_of_tuple(PyTuple_Check(value.ptr()) ? value
                                              : is_record(cx_, value)    ? entries_of(cx_, value)
                                                                         : content(cx_, value)),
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
    if (is_array_class(type)) return true;
    if (PyType_HasFeature(as_type(type), Py_TPFLAGS_IMMUTABLETYPE)) return false;
    if (use_ == Use::Order && !derives(type, known().tensor)) {
      for (const char* name : {"__lt__", "__le__", "__gt__", "__ge__"}) {
        if (PyFunction_Check(find_in_type(type, intern(name)).ptr())) return true;
      }
    }
    if (!known().objects.attr("has_own_equality")(type).cast<bool>()) return false;
    return use_ != Use::Key || !find_in_type(type, intern("__hash__")).is_none();
  }

  Context& cx_;
  Use use_;
  std::unordered_set<const void*> seen_;
};

}  // namespace

bool has_own_equality(Context& cx, const Val& value) { return Search(cx, Use::Equality).finds(value); }

bool compares_in_python(Context& cx, const Val& value) { return Search(cx, Use::Order).finds(value); }

void require_plain_key(Context& cx, const Val& key) {
  if (!has_own_key_equality(cx, key)) return;
  branch(cx, has_kind(cx, key, Kind::Object | Kind::Tuple), [&] {
    refuse(cx, "an object whose class defines __eq__ is the key of a dict or set that is built at run time",
           "Use a tuple of its fields as the key");
  });
  if_alive(cx, {});
}

bool has_own_key_equality(Context& cx, const Val& value) { return Search(cx, Use::Key).finds(value); }

}  // namespace rushlight::frontend
