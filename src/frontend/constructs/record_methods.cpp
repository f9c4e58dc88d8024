#include "frontend/constructs/record_methods.h"

#include <algorithm>

#include "frontend/constructs/allocation.h"
#include "frontend/constructs/edits.h"
#include "frontend/constructs/items.h"
#include "frontend/constructs/operators.h"
#include "frontend/control/branches.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/raising.h"
#include "frontend/state/fresh.h"
#include "frontend/state/records.h"
#include "frontend/state/settle.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

/// With no regard to whether the entry is there. A null value deletes it.
void write_entry(Context& cx, const Val& dict, const Val& key, const Val& value) {
  const Val method = find_in_type(builtin_class(dict), intern(value ? "__setitem__" : "__delitem__"));
  if (value && may_be_absent(value)) find_fresh(cx, dict)->content->may_lack_keys = true;
  edit_container(cx, method, {value ? Vals{dict, key, value} : Vals{dict, key}}, {.repeatable = true});
}

/// Null where the record never has the key.
Val entry_for(Context& cx, const Val& record, const Val& key) {
  if (!literal_of(key) && !is_name(key)) need_whole(cx, record);
  return try_natively(cx, [&] {
    Val entry = borrow(PyDict_GetItemWithError(record.ptr(), key.ptr()));
    if (PyErr_Occurred() != nullptr) throw py::error_already_set();
    return entry;
  });
}

Val pop(Context& cx, const Val& record, const Val& key, const Val& fallback) {
  const Val entry = entry_for(cx, record, key);
  if (entry) write_entry(cx, record, key, {});
  return choose(
      cx, entry ? is_present(cx, entry) : py::bool_(false), [&] { return settle(cx, entry); },
      [&] {
        if (!fallback) raise_value(cx, borrow(PyExc_KeyError)(key));
        return fallback;
      });
}

}  // namespace

Val length_of_record(Context& cx, const Val& record) {
  const Vals entries = items_of_tuple(entries_of(cx, record));
  Val length = py::int_(0);
  for (size_t i = 1; i < entries.size(); i += 2)
    length = binary(cx, ir::Op::Add, length, is_present(cx, entries[i]));
  return length;
}

void prepare_to_set(Context& cx, const Val& record, const Val& key, bool deletes) {
  const Val entry = entry_for(cx, record, key);
  if (!entry || !may_be_absent(entry) || !may_be_absent(settle(cx, entry))) return;
  if (deletes) {
    branch(cx, is_present(cx, entry), {}, [&] { raise_value(cx, borrow(PyExc_KeyError)(key)); });
    if_alive(cx, {});
    return;
  }
  // Where it is absent, it goes to the end.
  const Vals entries = items_of_tuple(entries_of(cx, record));
  if (same_constant(entries[entries.size() - 2].ptr(), key.ptr()) || settle(cx, entry).is(unbound()))
    return write_entry(cx, record, key, {});
  const auto first = std::ranges::find_if(entries, is_mark);
  write_entry(cx, record, first != entries.end() ? *first : order_mark_of(*find_fresh(cx, record)->content),
              unbound());
}

void copy_entries(Context& cx, const Val& target, const Val& record) {
  const bool known = find_fresh(cx, target) != nullptr;
  if (!known) require_order(cx, record);
  const Vals entries = items_of_tuple(entries_of(cx, record));
  for (size_t i = 0; i < entries.size(); i += 2) {
    const Val &key = entries[i], &value = entries[i + 1];
    if (known && PyDict_GetItem(target.ptr(), key.ptr()) == nullptr) {
      write_entry(cx, target, key, value);
      continue;
    }
    branch(cx, is_present(cx, value), [&] { set_builtin_item(cx, target, key, settle(cx, value)); });
    if_alive(cx, {});
  }
}

Val call_record_method(Context& cx, const std::string& name, const Arguments& arguments) {
  const Vals& values = arguments.positional;
  const auto [record, key, fallback] = arguments.leading<3>();
  if (name == "get" || name == "clear") return {};
  const bool keyed = arguments.keywords.empty() && (values.size() == 2 || values.size() == 3);

  if (name == "pop" && keyed) return pop(cx, record, key, fallback);
  if (name == "setdefault" && keyed) {
    branch(cx, builtin_contains(cx, record, key), {},
           [&] { set_builtin_item(cx, record, key, fallback ? fallback : py::none()); });
    return get_builtin_item(cx, record, key);
  }
  const Val type = builtin_class(record);
  if (name != "copy" || values.size() > 1 || type.is(known().default_dict)) need_whole(cx, record);
  Val copy = allocate(cx, type());
  copy_entries(cx, copy, record);
  return copy;
}

}  // namespace rushlight::frontend
