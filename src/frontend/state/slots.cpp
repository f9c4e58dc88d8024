#include "frontend/state/slots.h"

#include "frontend/state/examples.h"
#include "frontend/state/plain_nodes.h"
#include "frontend/state/refusals.h"
#include "frontend/state/world.h"
#include "frontend/values/keys.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

int slot_number(Context& cx, const Val& owner, const Val& key, ir::Type type) {
  const bool is_cell = PyCell_Check(owner.ptr());
  const auto [place, added] = cx.world.slot_numbers.try_emplace(
      {owner.ptr(), is_cell ? "" : text_of(py::repr(key))}, static_cast<int>(cx.module.slots.size()));
  if (added) {
    cx.module.slots.push_back({.name = path_under(cx, owner, key_text(key))});
    cx.world.sources.append(py::make_tuple(owner, is_cell ? py::none() : key));
  }
  ir::Slot& slot = cx.module.slots[place->second];
  slot.type = slot.type | type;
  return place->second;
}

void require_plain_tensor(Context& cx, const Val& tensor) {
  if (known().objects.attr("is_plain_tensor")(tensor).cast<bool>()) return;
  refuse(cx, "a " + name_of_type(type_of(tensor)) + " is a tensor subclass with behaviour of its own",
         "Use a plain tensor or Parameter; for a lazy module, call it once before compiling it");
}

Abstract declared_type(Context& cx, const Val& owner, const Val& key) {
  return cx.knowledge.from_outside(marked_kinds(cx, owner, key).value_or(ir::Type()));
}

}  // namespace

uint64_t store_key(const Val& owner, const Val& key) {
  return key_of(Topic::StoredSlot, owner.ptr(),
                PyCell_Check(owner.ptr()) ? 0 : std::hash<std::string>()(key_text(key)));
}

Attributes slot_attribute(int number) { return {{"slot", ir::Literal::of_int(number)}}; }

void guard_place(Context& cx, const Val& owner, const Val& key, const Val& value) {
  if (PyCell_Check(owner.ptr())) {
    cx.world.guards->cell(owner, value);
  } else {
    cx.world.guards->item(owner, key, value);
  }
}

std::optional<ir::Type> marked_kinds(Context& cx, const Val& owner, const Val& key) {
  const auto object = cx.world.owners.find(owner.ptr());
  if (object == cx.world.owners.end()) return std::nullopt;
  const Val kinds = known().objects.attr("marked_kinds")(object->second, key);
  return kinds.is_none() ? std::nullopt : ir::Type::parse(text_of(kinds));
}

Val read_only_slot(Context& cx, const Val& owner, const Val& key, const Val& value) {
  ++cx.world.slot_reads;
  if (is_tensor(value)) require_plain_tensor(cx, value);
  Abstract type = PyBool_Check(value.ptr()) || PyFloat_CheckExact(value.ptr()) ? Abstract{kinds_of(value)}
                                                                               : type_of_example(cx, value);
  type.include(declared_type(cx, owner, key));
  const int number = slot_number(cx, owner, key, type.kinds);
  Val& result = cx.world.slot_values[number];
  if (result) return result;
  result = make_staged(floating(cx, ir::Op::Load, {}, type.kinds, slot_attribute(number)), type);
  if (type.kinds == Kind::Tensor) {
    as<Staged>(result)->origin = value;
    as<Staged>(result)->pin = [&cx, owner, key, value] {
      guard_place(cx, owner, key, value);
      return value;
    };
  }
  return result;
}

int stored_slot(Context& cx, Site& site, const Val& owner, const Val& key, const Val& present) {
  const Val value = present ? present : unbound();
  if (!is_container(value) && !is_tensor(value))
    note_reached(cx, value, path_under(cx, owner, key_text(key)));
  const bool number = ir::kReal.may_be(kinds_of(value));
  cx.knowledge.grow(site, site.element, number ? Abstract{kinds_of(value)} : type_of_example(cx, value));
  cx.knowledge.grow(site, site.element, declared_type(cx, owner, key));
  return slot_number(cx, owner, key, site.element.kinds);
}

Val pinned_slot(Context& cx, const Val& object) {
  Val& holder = cx.world.pinned[object.ptr()];
  const auto path = cx.world.paths.find(object.ptr());
  const Val name = intern(path == cx.world.paths.end() ? "constant" : path->second.path);
  if (!holder) {
    holder = py::dict();
    holder[name] = object;
  }
  return read_only_slot(cx, holder, borrow((*holder.begin()).ptr()), object);
}

bool is_slot(Context& cx, const Val& value) { return is_tensor(value) || cx.knowledge.is_state(value); }

}  // namespace rushlight::frontend
