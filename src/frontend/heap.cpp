#include "frontend/heap.h"

#include <algorithm>

#include "frontend/caches.h"
#include "frontend/caught_writes.h"
#include "frontend/choices.h"
#include "frontend/container_attributes.h"
#include "frontend/emit.h"
#include "frontend/forms.h"
#include "frontend/handover.h"
#include "frontend/lower.h"
#include "frontend/numpy_arrays.h"
#include "frontend/numpy_numbers.h"
#include "frontend/records.h"
#include "frontend/retreat.h"
#include "frontend/revisions.h"
#include "frontend/tuple_attributes.h"
#include "frontend/types.h"
#include "frontend/world.h"

namespace rushlight::frontend {
namespace {

bool mark(Site& site) { return !std::exchange(site.runtime, true); }

Cell* track_content(Context& cx, const Val& container, uint64_t site) {
  Cell* cell = cx.flow.make_cell({.role = Cell::Role::Content, .container = container, .site = site});
  cx.flow.commit(cell);
  cell->may_lack_keys =
      PyDict_Check(container.ptr()) && std::ranges::any_of(items_of_tuple(cell->value), may_be_absent);
  return cell;
}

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
  if (PySlice_Check(value.ptr())) return all({value.attr("start"), value.attr("stop"), value.attr("step")});
  if (PyMethod_Check(value.ptr())) return all({value.attr("__func__"), value.attr("__self__")});
  const Fresh* fresh = find_fresh(cx, value);
  if ((fresh == nullptr && !is_container(value)) || !seen.insert(value.ptr()).second) return true;
  if (fresh != nullptr && fresh->attributes && !all({fresh->attributes})) return false;
  return !is_container(value) || all(items_of_tuple(content(cx, value)));
}

std::string describe_culprit(const Val& value) {
  if (const Pending* pending = as<Pending>(value); pending != nullptr && !pending->culprits.empty()) {
    const auto odd = std::ranges::find_if(pending->culprits, [](const Val& culprit) {
      return as<Staged>(culprit) == nullptr && as<Hole>(culprit) == nullptr && !literal_of(culprit);
    });
    if (odd != pending->culprits.end()) return describe_culprit(*odd);
  }
  if (as_choice(value) != nullptr) return describe_culprit(options_of(value).back());
  const Val type = class_of(value);
  return type ? "a " + name_of_type(type) + " object" : "this value";
}

}  // namespace

Fresh* find_fresh(Context& cx, const Val& object) {
  const auto found = cx.fresh.find(object.ptr());
  return found == cx.fresh.end() ? nullptr : &found->second;
}

std::optional<uint64_t> birth_of(Context& cx, const Val& object) {
  if (const Closure* closure = as<Closure>(object)) return closure->birth;
  if (const Generator* generator = as<Generator>(object)) return generator->frame->birth;
  const Fresh* fresh = find_fresh(cx, object);
  if (fresh == nullptr) return std::nullopt;
  return fresh->content != nullptr ? fresh->content->birth : birth_of(cx, fresh->attributes);
}

Val dict_of_attributes(const Val& object) {
  const Val dict = py::reinterpret_steal<Val>(PyObject_GenericGetDict(object.ptr(), nullptr));
  PyErr_Clear();
  return dict ? dict : py::dict();
}

Val allocate(Context& cx, const Val& object, const void* detail) {
  const Val type = type_of(object);
  const Kind kind = kind_for(type);
  const uint64_t key = mix(site_key(cx, detail), type.ptr());
  Site& site = cx.knowledge.site(key, kind, type.is(type_for(kind)) ? Val() : type);
  Fresh fresh{.object = object, .site = &site};
  if (is_container(object)) fresh.content = track_content(cx, object, key);
  if (kind == Kind::Object || is_custom(type)) {
    fresh.attributes = dict_of_attributes(object);
    cx.fresh[fresh.attributes.ptr()] = {fresh.attributes, &site, track_content(cx, fresh.attributes, key)};
  }
  cx.fresh[object.ptr()] = fresh;
  if (!site.runtime) return object;
  Val staged = stage(cx, object, Lowering::Shallow);
  if (fresh.content != nullptr && fresh.attributes) keep_attributes_beside(cx, staged, fresh);
  return staged;
}

Val adopt(Context& cx, Val result) {
  // Whatever has another owner was there before. `float` gives its argument back, and so must take the mark
  // off.
  if (Py_REFCNT(result.ptr()) > 1)
    return PyFloat_CheckExact(result.ptr()) ? as_python_number(cx, result) : result;
  const auto is_new = [](PyObject* item) {
    return Py_REFCNT(item) == 1 && (PyTuple_Check(item) || is_container(borrow(item)));
  };
  if (PyTuple_CheckExact(result.ptr()) || PyList_CheckExact(result.ptr())) {
    PyObject** items = PySequence_Fast_ITEMS(result.ptr());
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(result.ptr()); ++i) {
      if (!is_new(items[i])) continue;
      Val item = py::reinterpret_steal<Val>(std::exchange(items[i], Py_NewRef(Py_None)));
      Py_SETREF(items[i], adopt(cx, std::move(item)).release().ptr());
    }
  }
  return is_container(result) ? allocate(cx, result) : result;
}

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

Cell* make_variable(Context& cx, Frame& frame, const Val& name) {
  const uint64_t key = mix(mix(frame.context, frame.code), name.ptr());
  Cell* variable = cx.flow.make_cell({.name = name, .site = key, .birth = frame.birth});
  if (Site* site = cx.knowledge.find_site(key); site != nullptr && needs_box(cx, *variable, *site)) {
    static const char box = 0;
    Attributes attributes = named("class", internal_class_name(cx, &box, "box"));
    attributes.emplace_back("fields", ir::Literal::of_tuple({}));
    variable->box =
        emit(cx, ir::Op::MakeObject, {}, {Kind::Object, {site}}, ir::kAllocates, std::move(attributes));
  } else if (frame.code->yield_count > 0 || frame.code->captured.contains(name.ptr())) {
    // It outlives the call, so a merge must be able to tell the paths where it was never made.
    cx.flow.write(variable, unbound());
  } else {
    variable->value = unbound();
  }
  return variable;
}

Val read_variable(Context& cx, Cell* variable) {
  if (!variable->box) return variable->value ? settle(cx, variable->value) : unbound();
  const Staged& box = *as<Staged>(variable->box);
  // An empty box has no field, so that reading it raises.
  const Abstract& type = cx.knowledge.read(*box.type.sites[0]).element;
  return emit(cx, ir::Op::GetAttr, {box.value}, type, ir::kReads | ir::kRaises, named("name", "value"));
}

void write_variable(Context& cx, Cell* variable, const Val& value) {
  if (!variable->box) {
    if (Staged* staged = as<Staged>(value);
        staged != nullptr && variable->name && staged->value->name.empty()) {
      const Code* code = cx.frame->code;
      if (code == nullptr || !code->file->prelude) staged->value->name = text_of(variable->name);
    }
    cx.flow.write(variable, value);
    return;
  }
  const Staged& box = *as<Staged>(variable->box);
  Site& site = *box.type.sites[0];
  const Val stored = stage_for_box(cx, *variable, site, value);
  cx.knowledge.grow(site, site.element, as<Staged>(stored)->type.without(Kind::Unbound));
  emit_node(cx, ir::Op::SetAttr, {box.value, as<Staged>(stored)->value}, ir::kWrites, named("name", "value"));
}

bool promote(Context& cx, Cell* cell) {
  if (cell->role == Cell::Role::Variable && !cell->name) return false;
  return mark(cx.knowledge.site(cell->site, Kind::Object));
}

bool promote(Context& cx, const Val& value) {
  bool marked = false;
  const auto promote_all = [&](const auto& parts) {
    for (const auto& part : parts) marked |= promote(cx, part);
  };
  const Pending* pending = as<Pending>(value);
  if (pending != nullptr && pending->carried != nullptr && ask_for_handover(cx, pending->carried))
    return true;
  if (pending != nullptr && pending->handler != 0) return keep_for_handler(cx, *pending);
  if (pending != nullptr && pending->cell != nullptr) return promote(cx, pending->cell);
  if (pending != nullptr || as_choice(value) != nullptr) {
    const Vals culprits = pending != nullptr ? pending->culprits : options_of(value);
    promote_all(culprits);
    for (const Val& culprit : culprits) {
      // See make_nested_function.
      if (const Closure* closure = as<Closure>(culprit))
        marked |= mark(cx.knowledge.site(mix(13, closure->site), {}));
    }
  } else if (const Closure* closure = as<Closure>(value)) {
    marked = mark(*closure->site);
    for (const auto& [name, variable] : closure->free) marked |= promote(cx, variable);
  } else if (const Fresh* fresh = find_fresh(cx, value)) {
    marked = mark(*fresh->site);
  } else if (const Val components = components_of(value)) {
    promote_all(items_of_tuple(components));
  } else if (is_array_class(type_of(value))) {
    marked = promote_array(cx, value);
  } else if (is_container(value) && !is_namespace(cx, value) && is_lasting(cx, value)) {
    marked = cx.knowledge.mark_state(value);
  }
  return marked;
}

void need_at_run_time(Context& cx, const Val& value) {
  if (promote(cx, value)) retreat_for(cx, value);
  if (guard_handlers_of(cx, value)) throw Restart();
  if (const Pending* pending = as<Pending>(value); pending != nullptr && pending->local_class)
    refuse(cx, "this class is defined inside the compiled code", "Define it outside the function");
  ++cx.unmergeable;
  refuse(cx,
         describe_culprit(value) +
             " would have to be kept or changed at run time here, and that cannot be compiled",
         "Make and use it on one side of the data-dependent branch or loop, or keep its parts in tensors, "
         "numbers, "
         "lists and dicts");
}

}  // namespace rushlight::frontend
