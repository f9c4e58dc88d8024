#include "frontend/records.h"

#include <algorithm>

#include "frontend/calls.h"
#include "frontend/edits.h"
#include "frontend/emit.h"
#include "frontend/heap.h"
#include "frontend/items.h"
#include "frontend/lower.h"
#include "frontend/operators.h"
#include "frontend/revisions.h"
#include "frontend/types.h"

namespace rushlight::frontend {
namespace {

/// A dict with more optional entries is a table, and better off at run time.
constexpr int kMostOptionalEntries = 96;

const Val& mark_of(Cell& cell) {
  if (!cell.mark) cell.mark = py::capsule(static_cast<const void*>(&cell));
  return cell.mark;
}

/// The place of each key in the content.
py::dict places_in(const Vals& content) {
  py::dict places;
  for (size_t i = 0; i < content.size(); i += 2) places[content[i]] = i;
  return places;
}

/// A string, or the key of a memo: a tuple of strings, bytes and None. No number is one, since 1 equals 1.0.
bool is_name(const Val& key) {
  if (!PyTuple_CheckExact(key.ptr())) return PyUnicode_CheckExact(key.ptr());
  return std::ranges::all_of(items_of_tuple(key), [](const Val& part) {
    return is_name(part) || PyBytes_CheckExact(part.ptr()) || part.is_none();
  });
}

bool has_named_keys(const Vals& content) {
  for (size_t i = 0; i < content.size(); i += 2) {
    if (!is_name(content[i]) && !is_mark(content[i])) return false;
  }
  return true;
}

/// With no regard to whether the entry is there. A null value deletes it.
void write_entry(Context& cx, const Val& dict, const Val& key, const Val& value) {
  const Val method = find_in_type(builtin_class(dict), intern(value ? "__setitem__" : "__delitem__"));
  if (value && may_be_absent(value)) find_fresh(cx, dict)->content->may_lack_keys = true;
  edit_container(cx, method, {value ? Vals{dict, key, value} : Vals{dict, key}}, {.repeatable = true});
}

Val is_present(Context& cx, const Val& value) {
  return may_be_absent(value) ? negate(cx, has_kind(cx, settle(cx, value), Kind::Unbound)) : py::bool_(true);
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

bool may_be_absent(const Val& value) {
  return token_of(value) != nullptr && kinds_of(value).may_be(Kind::Unbound);
}

bool is_mark(const Val& key) { return PyCapsule_CheckExact(key.ptr()); }

bool promote_origin_of(Context& cx, const Val& mark) {
  return promote(cx, py::capsule(mark).get_pointer<Cell>());
}

bool is_record(Context& cx, const Val& value) {
  const Fresh* fresh = PyDict_Check(value.ptr()) ? find_fresh(cx, value) : nullptr;
  return fresh != nullptr && fresh->content->may_lack_keys &&
         std::ranges::any_of(items_of_tuple(entries_of(cx, value)), may_be_absent);
}

Val entries_of(Context& cx, const Val& dict) { return settle(cx, value_in(find_fresh(cx, dict)->content)); }

void require_order(Context& cx, const Val& record) {
  bool lost = false;
  bool marked = false;
  for (const Val& key : items_of_tuple(entries_of(cx, record))) {
    if (!is_mark(key)) continue;
    lost = true;
    marked |= promote_origin_of(cx, key);
  }
  if (marked) throw Restart();
  if (lost) need_at_run_time(cx, record);
}

void need_whole(Context& cx, const Val& record) {
  require_order(cx, record);
  need_at_run_time(cx, record);
}

Val with_keys_of(Cell& cell, const Val& form, const Val& content) {
  const Vals ours = items_of_tuple(form);
  const Vals theirs = items_of_tuple(content);
  if (!has_named_keys(ours) || !has_named_keys(theirs)) return {};
  const py::dict places = places_in(ours);
  Vals all;
  Vals waiting;
  size_t taken = 0;
  bool ordered = true;
  const auto take_until = [&](size_t end) {
    for (; taken < end; ++taken) all.push_back(ours[taken]);
    for (const Val& key : std::exchange(waiting, {})) all.insert(all.end(), {key, unbound()});
  };
  for (size_t i = 0; i < theirs.size(); i += 2) {
    if (!places.contains(theirs[i])) {
      waiting.push_back(theirs[i]);
    } else if (!is_mark(theirs[i])) {
      const auto place = places[theirs[i]].cast<size_t>();
      ordered = ordered && place >= taken;
      take_until(place);
      for (; taken < place + 2; ++taken) all.push_back(ours[taken]);
    }
  }
  take_until(ours.size());
  if (!ordered && std::ranges::none_of(all, is_mark)) all.insert(all.end(), {mark_of(cell), unbound()});
  const auto optional = std::ranges::count_if(all, may_be_absent);
  if (std::max(optional, (std::ssize(all) - std::ssize(theirs)) / 2) > kMostOptionalEntries) return {};
  cell.may_lack_keys = true;
  return all.size() == ours.size() ? form : tuple_from(all);
}

Val in_order_of(const Val& form, const Val& content) {
  const Vals theirs = items_of_tuple(content);
  const py::dict places = places_in(theirs);
  Vals all = items_of_tuple(form);
  for (size_t i = 0; i < all.size(); i += 2)
    all[i + 1] = places.contains(all[i]) ? theirs[places[all[i]].cast<size_t>() + 1] : unbound();
  return tuple_from(all);
}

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
  write_entry(cx, record, first != entries.end() ? *first : mark_of(*find_fresh(cx, record)->content),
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
  const Val& record = values[0];
  if (name == "get" || name == "clear") return {};
  const bool keyed = arguments.keywords.empty() && (values.size() == 2 || values.size() == 3);
  const Val fallback = values.size() == 3 ? values[2] : Val();
  if (name == "pop" && keyed) return pop(cx, record, values[1], fallback);
  if (name == "setdefault" && keyed) {
    branch(cx, builtin_contains(cx, record, values[1]), {},
           [&] { set_builtin_item(cx, record, values[1], fallback ? fallback : py::none()); });
    return get_builtin_item(cx, record, values[1]);
  }
  const Val type = builtin_class(record);
  if (name != "copy" || values.size() > 1 || type.is(known().default_dict)) need_whole(cx, record);
  Val copy = allocate(cx, type());
  copy_entries(cx, copy, record);
  return copy;
}

}  // namespace rushlight::frontend
