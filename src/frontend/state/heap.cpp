#include "frontend/state/heap.h"

#include <algorithm>

#include "frontend/state/cached_results.h"
#include "frontend/state/container_attributes.h"
#include "frontend/state/fresh.h"
#include "frontend/state/numpy_arrays.h"
#include "frontend/state/promotion.h"
#include "frontend/state/records.h"
#include "frontend/state/revisions.h"
#include "frontend/state/settle.h"
#include "frontend/state/tuple_attributes.h"
#include "frontend/state/world.h"
#include "frontend/state/world_reads.h"
#include "frontend/values/contents.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

/// An empty container of the nearest built-in class, so that no override is run or needed.
Val plain_like(const Val& container) {
  if (has_type(container, known().deque)) return known().deque(py::tuple(), container.attr("maxlen"));
  if (has_type(container, known().ordered_dict)) return known().ordered_dict();
  return type_for(*kinds_of(container).only_kind())();
}

/// With `compared`, goes on past what is not concrete.
bool is_concrete(Context& cx, const Val& value, NameSet& seen, bool compared) {
  if (token_of(value) != nullptr || has_type(value, known().tensor) || cx.knowledge.is_state(value))
    return compared;
  if (!compared && is_record(cx, value)) return false;
  if (is_array_class(type_of(value))) return read_array(cx, value) || compared;
  const auto all = [&](const Vals& parts) {
    return std::ranges::all_of(parts, [&](const Val& part) { return is_concrete(cx, part, seen, compared); });
  };
  if (PyTuple_Check(value.ptr())) return all(items_of_tuple(value));
  if (PySlice_Check(value.ptr())) return all(start_stop_step(value));
  if (PyMethod_Check(value.ptr())) return all({value.attr("__func__"), value.attr("__self__")});
  const Fresh* fresh = find_fresh(cx, value);
  if ((fresh == nullptr && !is_container(value)) || !seen.insert(value.ptr()).second) return true;
  if (fresh != nullptr && fresh->attributes && !all({fresh->attributes})) return false;
  return !is_container(value) || all(items_of_tuple(content(cx, value)));
}

}  // namespace

Val attributes_of(Context& cx, const Val& object) {
  if (const Fresh* fresh = find_fresh(cx, object)) return fresh->attributes;
  if (Val beside = attributes_beside(cx, object)) return beside;
  return PyTuple_Check(object.ptr()) && !is_lasting(cx, object) ? attributes_of_tuple(cx, object)
                                                                : attributes_of_existing(cx, object);
}

Val content(Context& cx, const Val& container) {
  if (is_record(cx, container)) need_whole(cx, container);
  if (const Fresh* fresh = find_fresh(cx, container)) return settle(cx, value_in(fresh->content));
  return PyFrozenSet_Check(container.ptr()) ? content_of(container) : read_content(cx, container);
}

Val readable(Context& cx, const Val& value) {
  if (!is_container(value)) return value;
  if (is_record(cx, value)) need_whole(cx, value);
  if (const Fresh* fresh = find_fresh(cx, value)) {
    settle(cx, fresh->content->value);
    return value;
  }
  read_members(cx, value);
  if (!PyDict_Check(value.ptr())) return value;
  // Some of the values are slots.
  const Vals flat = items_of_tuple(content(cx, value));
  Val copy = plain_like(value);
  for (size_t i = 0; i < flat.size(); i += 2) copy[flat[i]] = flat[i + 1];
  return copy;
}

Cell* writable(Context& cx, const Val& container) {
  const Fresh* fresh = find_fresh(cx, container);
  if (fresh == nullptr) need_at_run_time(cx, container);
  require_own(cx, fresh->site);
  settle(cx, fresh->content->value);
  note_write_to_tuple(cx, *fresh);
  note_write_beside(cx, container, *fresh);
  // They must see the items as they are now.
  cx.flow.complete_edges();
  return fresh->content;
}

bool is_concrete(Context& cx, const Val& value) {
  NameSet seen;
  return is_concrete(cx, value, seen, /*compared=*/false);
}

void prepare_to_compare(Context& cx, const Val& value) {
  NameSet seen;
  is_concrete(cx, value, seen, /*compared=*/true);
}

bool all_concrete(Context& cx, const Arguments& arguments) {
  return is_concrete(cx, tuple_from(arguments.positional)) &&
         std::ranges::all_of(arguments.keywords,
                             [&](const auto& keyword) { return is_concrete(cx, keyword.second); });
}

}  // namespace rushlight::frontend
