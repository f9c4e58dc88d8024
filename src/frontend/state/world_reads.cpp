#include "frontend/state/world_reads.h"

#include <ranges>

#include "frontend/state/borrowing.h"
#include "frontend/state/plain_nodes.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"
#include "frontend/state/slots.h"
#include "frontend/state/world.h"
#include "frontend/values/contents.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

Val read(Context& cx, const Val& owner, const Val& key, const Val& value) {
  if (Site* site = cx.knowledge.find_site(store_key(owner, key))) {
    ++cx.world.slot_reads;
    const int number = stored_slot(cx, *site, owner, key, value);
    ir::Node* load = append_node(cx, ir::Op::Load, {}, ir::kReads, slot_attribute(number));
    return result_of(cx, load, cx.knowledge.read(*site).element);
  }
  const auto space = cx.world.namespaces.find(owner.ptr());
  const bool attribute = space != cx.world.namespaces.end() && space->second;
  if (value) {
    const bool tunable = PyFloat_CheckExact(value.ptr())
                             ? attribute || PyCell_Check(owner.ptr())
                             : attribute && PyBool_Check(value.ptr()) && key_text(key) == "training";
    if (tunable || is_tensor(value) || cx.knowledge.is_state(value) || marked_kinds(cx, owner, key)) {
      return read_only_slot(cx, owner, key, value);
    }
  }
  guard_place(cx, owner, key, value);
  if (!value) return {};
  const std::string name = key_text(key);
  const bool registry = attribute && is_registry(name) && PyDict_Check(value.ptr());
  note_reached(cx, value, registry ? cx.world.paths[owner.ptr()].path : path_under(cx, owner, name));
  if (registry) cx.world.namespaces.emplace(value.ptr(), false);
  if (attribute) cx.world.folded.add(py::make_tuple(reinterpret_cast<uintptr_t>(owner.ptr()), key));
  return value;
}

}  // namespace

Val replacement_of(Context& cx, const Val& dict, const Val& key) {
  for (const Val& item : std::views::reverse(cx.world.replaced_items)) {
    const auto [owner, name, value] = unpacked<3>(item);
    if (owner.is(dict) && name.equal(key)) return value;
  }
  return {};
}

Val with_items(Context& cx, const Vals& items, const std::function<Val()>& body) {
  Vals& replaced = cx.world.replaced_items;
  const size_t count = replaced.size();
  replaced.insert(replaced.end(), items.begin(), items.end());
  try {
    Val result = body();
    replaced.resize(count);
    return result;
  } catch (...) {
    replaced.resize(count);
    throw;
  }
}

Val read_item(Context& cx, const Val& dict, const Val& key) {
  if (Val replacement = replacement_of(cx, dict, key)) return replacement;
  if (Val borrowed = borrowed_item(cx, dict, key)) return borrowed;
  Val value = borrow(PyDict_GetItemWithError(dict.ptr(), key.ptr()));
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  if (literal_of(key)) return read(cx, dict, key, value);
  // Such a key cannot name a slot.
  guard_place(cx, dict, key, value);
  if (value) note_reached(cx, value, path_of(cx, dict) + "[" + describe(key) + "]");
  return value;
}

Val read_cell(Context& cx, const Val& cell, const Val& name) {
  return read(cx, cell, name, borrow(PyCell_GET(cell.ptr())));
}

void read_members(Context& cx, const Val& container) {
  require_unborrowed(cx, container);
  if (!cx.world.guards->members(container)) return;
  const Vals present = items_of_tuple(content_of(container));
  for (size_t i = 0; i < present.size(); i += PyDict_Check(container.ptr()) ? 2 : 1) {
    note_reached(cx, present[i], path_of(cx, container) + "." + std::to_string(i));
  }
}

Val read_content(Context& cx, const Val& container) {
  read_members(cx, container);
  const Vals present = items_of_tuple(content_of(container));
  if (!PyDict_Check(container.ptr())) return tuple_from(present);
  Vals flat;
  for (size_t i = 0; i < present.size(); i += 2) {
    const Val value = read_item(cx, container, present[i]);
    if (kinds_of(value).may_be(Kind::Unbound)) {
      refuse(cx, "this lists attributes, and compiled code adds or deletes '" + key_text(present[i]) + "'",
             "Give it a value in __init__");
    }
    flat.insert(flat.end(), {present[i], value});
  }
  return tuple_from(flat);
}

}  // namespace rushlight::frontend
