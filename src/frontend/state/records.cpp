#include "frontend/state/records.h"

#include <algorithm>
#include <utility>

#include "frontend/state/fresh.h"
#include "frontend/state/promotion.h"
#include "frontend/state/revisions.h"
#include "frontend/state/settle.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

/// A dict with more optional entries is a table, and better off at run time.
constexpr int kMostOptionalEntries = 96;

/// The place of each key in the content.
py::dict places_in(const Vals& content) {
  py::dict places;
  for (size_t i = 0; i < content.size(); i += 2) places[content[i]] = i;
  return places;
}

bool has_named_keys(const Vals& content) {
  for (size_t i = 0; i < content.size(); i += 2) {
    if (!is_name(content[i]) && !is_mark(content[i])) return false;
  }
  return true;
}

}  // namespace

const Val& order_mark_of(Cell& cell) {
  if (!cell.mark) cell.mark = py::capsule(static_cast<const void*>(&cell));
  return cell.mark;
}

bool is_name(const Val& key) {
  if (!PyTuple_CheckExact(key.ptr())) return PyUnicode_CheckExact(key.ptr());
  return std::ranges::all_of(items_of_tuple(key), [](const Val& part) {
    return is_name(part) || PyBytes_CheckExact(part.ptr()) || part.is_none();
  });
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
  if (!ordered && std::ranges::none_of(all, is_mark)) all.insert(all.end(), {order_mark_of(cell), unbound()});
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

}  // namespace rushlight::frontend
