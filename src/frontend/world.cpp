#include "frontend/world.h"

#include <ranges>

#include "frontend/attributes.h"
#include "frontend/borrowing.h"
#include "frontend/container_attributes.h"
#include "frontend/emit.h"
#include "frontend/lower.h"
#include "frontend/types.h"

namespace rushlight::frontend {
namespace {

bool is_registry(const std::string& key) {
  return key == "_parameters" || key == "_buffers" || key == "_modules";
}

std::string key_text(const Val& key) {
  return PyUnicode_Check(key.ptr()) ? text_of(key) : text_of(py::repr(key));
}

std::string path_under(Context& cx, const Val& owner, const std::string& key) {
  const auto found = cx.world.paths.find(owner.ptr());
  if (found == cx.world.paths.end() || found->second.second.empty()) return key;
  return is_registry(key) ? found->second.second : found->second.second + "." + key;
}

/// Exists only for a place that compiled code stores to. Its element is what may be stored.
uint64_t store_key(const Val& owner, const Val& key) {
  return mix(mix(7, owner.ptr()), PyCell_Check(owner.ptr()) ? 0 : std::hash<std::string>()(key_text(key)));
}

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

Attributes slot_attribute(int number) { return {{"slot", ir::Literal::of_int(number)}}; }

void guard(Context& cx, const Val& owner, const Val& key, const Val& value) {
  if (PyCell_Check(owner.ptr())) {
    cx.world.guards->cell(owner, value);
  } else {
    cx.world.guards->item(owner, key, value);
  }
}

void require_plain_tensor(Context& cx, const Val& tensor) {
  if (known().objects.attr("is_plain_tensor")(tensor).cast<bool>()) return;
  refuse(cx, "a " + name_of_type(type_of(tensor)) + " is a tensor subclass with behaviour of its own",
         "Use a plain tensor or Parameter; for a lazy module, call it once before compiling it");
}

/// The kinds that an attribute marked `Attribute` was declared with. Nothing where it has no mark.
std::optional<ir::Type> marked_kinds(Context& cx, const Val& owner, const Val& key) {
  const auto object = cx.world.owners.find(owner.ptr());
  if (object == cx.world.owners.end()) return std::nullopt;
  const Val kinds = known().objects.attr("marked_kinds")(object->second, key);
  return kinds.is_none() ? std::nullopt : ir::Type::parse(text_of(kinds));
}

Abstract declared_type(Context& cx, const Val& owner, const Val& key) {
  return cx.knowledge.from_outside(marked_kinds(cx, owner, key).value_or(ir::Type()));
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
      guard(cx, owner, key, value);
      return value;
    };
  }
  return result;
}

/// The number of a slot that is stored to, whose type then takes in its present value.
int stored_slot(Context& cx, Site& site, const Val& owner, const Val& key, const Val& present) {
  const Val value = present ? present : unbound();
  if (!is_container(value) && !is_tensor(value))
    note_reached(cx, value, path_under(cx, owner, key_text(key)));
  const bool number = ir::kReal.may_be(kinds_of(value));
  cx.knowledge.grow(site, site.element, number ? Abstract{kinds_of(value)} : type_of_example(cx, value));
  cx.knowledge.grow(site, site.element, declared_type(cx, owner, key));
  return slot_number(cx, owner, key, site.element.kinds);
}

Val replacement_of(Context& cx, const Val& dict, const Val& key) {
  for (const Val& item : std::views::reverse(cx.world.replaced_items)) {
    const Vals parts = items_of_tuple(item);
    if (parts[0].is(dict) && parts[1].equal(key)) return parts[2];
  }
  return {};
}

Val read(Context& cx, const Val& owner, const Val& key, const Val& value) {
  if (Site* site = cx.knowledge.find_site(store_key(owner, key))) {
    ++cx.world.slot_reads;
    const int number = stored_slot(cx, *site, owner, key, value);
    return emit(cx, ir::Op::Load, {}, cx.knowledge.read(*site).element, ir::kReads, slot_attribute(number));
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
  guard(cx, owner, key, value);
  if (!value) return {};
  const std::string name = key_text(key);
  const bool registry = attribute && is_registry(name) && PyDict_Check(value.ptr());
  note_reached(cx, value, registry ? cx.world.paths[owner.ptr()].second : path_under(cx, owner, name));
  if (registry) cx.world.namespaces.emplace(value.ptr(), false);
  if (attribute) cx.world.folded.add(py::make_tuple(reinterpret_cast<uintptr_t>(owner.ptr()), key));
  return value;
}

}  // namespace

void note_reached(Context& cx, const Val& object, const std::string& path) {
  if (literal_of(object) || !cx.world.paths.try_emplace(object.ptr(), object, path).second) return;
  cx.knowledge.keep(object);
  if (PyMethod_Check(object.ptr()))
    note_reached(cx, borrow(PyMethod_GET_SELF(object.ptr())), path + ".__self__");
  if (!PyTuple_Check(object.ptr())) return;
  size_t index = 0;
  for (const Val& item : items_of_tuple(object)) note_reached(cx, item, path + "." + std::to_string(index++));
}

bool is_lasting(Context& cx, const Val& object) {
  if (PyMethod_Check(object.ptr())) return is_lasting(cx, borrow(PyMethod_GET_SELF(object.ptr())));
  return cx.world.paths.contains(object.ptr()) || PyType_Check(object.ptr()) ||
         object.ptr() == Py_NotImplemented || has_type(object, known().enumeration);
}

std::string path_of(Context& cx, const Val& object) {
  const auto found = cx.world.paths.find(object.ptr());
  return found == cx.world.paths.end() ? describe(object) : found->second.second;
}

Val attributes_of_existing(Context& cx, const Val& object) {
  Val dict = py::reinterpret_steal<Val>(PyObject_GenericGetDict(object.ptr(), nullptr));
  if (!dict) PyErr_Clear();
  const bool is_module = PyModule_Check(object.ptr());
  if (!is_module && !PyType_HasFeature(Py_TYPE(object.ptr()), Py_TPFLAGS_IMMUTABLETYPE)) {
    cx.world.guards->instance(object, dict);
  }
  // Each thread has another, and so compiles for itself.
  if (has_type(object, known().thread_local_data)) {
    dict = read_setting(cx, known().thread_local_data.attr("__getattribute__"),
                        tuple_from({object, intern("__dict__")}));
  }
  if (!dict) return {};
  const bool tunable =
      !is_module && !has_type(object, known().enumeration) && !PyFunction_Check(object.ptr());
  if (cx.world.namespaces.emplace(dict.ptr(), tunable).second) {
    cx.world.paths[dict.ptr()] = {dict, path_of(cx, object)};
    if (tunable && known().objects.attr("has_marks")(object).cast<bool>())
      cx.world.owners[dict.ptr()] = object;
  }
  return dict;
}

void note_globals(Context& cx, const Val& globals) {
  if (cx.world.namespaces.emplace(globals.ptr(), false).second) cx.world.paths[globals.ptr()] = {globals, ""};
}

bool is_namespace(Context& cx, const Val& dict) { return cx.world.namespaces.contains(dict.ptr()); }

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
  guard(cx, dict, key, value);
  if (value) note_reached(cx, value, path_of(cx, dict) + "[" + describe(key) + "]");
  return value;
}

Val read_cell(Context& cx, const Val& cell, const Val& name) {
  return read(cx, cell, name, borrow(PyCell_GET(cell.ptr())));
}

void write_existing(Context& cx, const Val& owner, const Val& key, const Val& value) {
  if (replacement_of(cx, owner, key)) {
    refuse(cx, "this assigns to '" + key_text(key) + "' while functional_call replaces it",
           "Change it in place, or return the new value");
  }
  Site* site = cx.knowledge.find_site(store_key(owner, key));
  if (site == nullptr) {
    cx.knowledge.keep(owner);
    site = &cx.knowledge.site(store_key(owner, key), {});
    // It may have been read as fixed. The pass goes on, to learn of the other stores too.
    cx.knowledge.make_stale();
  }
  const Val stored = stage(cx, value, Lowering::Parting);
  carry_attributes_out(cx, as<Staged>(stored)->type);
  cx.knowledge.grow(*site, site->element, as<Staged>(stored)->type);
  const Val present =
      borrow(PyCell_Check(owner.ptr()) ? PyCell_GET(owner.ptr()) : PyDict_GetItem(owner.ptr(), key.ptr()));
  if (present && python_method(cx, present, "__del__")) {
    refuse(cx, "this replaces a " + name_of_type(type_of(present)) + ", whose __del__ Python may then call",
           "Replace it outside the compiled code");
  }
  const int number = stored_slot(cx, *site, owner, key, present);
  emit_node(cx, ir::Op::Store, {as<Staged>(stored)->value}, ir::kWrites, slot_attribute(number));
}

Val pinned_slot(Context& cx, const Val& object) {
  Val& holder = cx.world.pinned[object.ptr()];
  const auto path = cx.world.paths.find(object.ptr());
  const Val name = intern(path == cx.world.paths.end() ? "constant" : path->second.second);
  if (!holder) {
    holder = py::dict();
    holder[name] = object;
  }
  return read_only_slot(cx, holder, borrow((*holder.begin()).ptr()), object);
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

Val read_class_attribute(Context& cx, const Val& type, const Val& name) {
  Val value = find_in_type(type, name);
  cx.world.guards->class_attribute(type, name, value);
  if (const std::optional<Val> borrowed = borrowed_class_attribute(cx, type, name)) return *borrowed;
  if (value && !cx.world.paths.contains(value.ptr()))
    note_reached(cx, value, name_of_type(type) + "." + text_of(name));
  return value;
}

Val read_setting(Context& cx, const Val& getter, const Val& arguments) {
  Val value = py::reinterpret_steal<Val>(PyObject_Call(getter.ptr(), arguments.ptr(), nullptr));
  if (!value && PyErr_ExceptionMatches(PyExc_AttributeError) == 0) throw py::error_already_set();
  PyErr_Clear();
  // A getter that builds a new object every time has nothing to compare with.
  if (!value || Py_REFCNT(value.ptr()) > 1 || literal_of(value))
    cx.world.guards->result(getter, arguments, value);
  if (value && Py_REFCNT(value.ptr()) > 1) note_reached(cx, value, describe(value));
  return value;
}

}  // namespace rushlight::frontend
