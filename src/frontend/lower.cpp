#include "frontend/lower.h"

#include <algorithm>

#include "frontend/caches.h"
#include "frontend/calls.h"
#include "frontend/choices.h"
#include "frontend/container_attributes.h"
#include "frontend/control.h"
#include "frontend/emit.h"
#include "frontend/functions.h"
#include "frontend/heap.h"
#include "frontend/items.h"
#include "frontend/iteration.h"
#include "frontend/numpy_arrays.h"
#include "frontend/numpy_numbers.h"
#include "frontend/records.h"
#include "frontend/recursion.h"
#include "frontend/retreat.h"
#include "frontend/staged_attributes.h"
#include "frontend/tuple_attributes.h"
#include "frontend/types.h"
#include "frontend/walks.h"
#include "frontend/weak_references.h"
#include "frontend/world.h"
#include "ir/container_attributes.h"

namespace rushlight::frontend {
namespace {

Vals parts_of(const Val& value) {
  if (PyTuple_Check(value.ptr())) return items_of_tuple(value);
  return {value.attr("start"), value.attr("stop"), value.attr("step")};
}

bool has_parts(const Val& value) { return PyTuple_Check(value.ptr()) || PySlice_Check(value.ptr()); }
bool is_slot(Context& cx, const Val& value) { return is_tensor(value) || cx.knowledge.is_state(value); }

/// One of NumPy's own numbers, which the run time has as a plain one.
bool is_numpy_scalar(Context& cx, const Val& value) {
  return token_of(value) == nullptr && !PyFloat_CheckExact(value.ptr()) && numpy_class(cx, value);
}

bool is_handle(Context& cx, const Val& value) {
  if (PyBytes_CheckExact(value.ptr())) return true;
  return token_of(value) == nullptr && kinds_of(value) == Kind::Object && is_lasting(cx, value) &&
         !is_array_class(type_of(value));
}

Val canonical(Context& cx, const Val& handle) {
  if (PyBytes_CheckExact(handle.ptr())) return known().objects.attr("interned")(handle);
  if (!PyMethod_Check(handle.ptr())) return handle;
  return cx.knowledge.bound_method(handle.attr("__func__"), handle.attr("__self__"));
}

Attributes class_attribute(Context& cx, const Val& value) {
  const Val type = type_of(value);
  const bool plain = type.is(type_for(kind_for(type))) || PyAnySet_Check(value.ptr());
  return plain ? Attributes() : named("class", class_name(cx, type));
}

Val tuple_class(const Val& tuple) { return PyTuple_CheckExact(tuple.ptr()) ? Val() : type_of(tuple); }

/// Copies one value. Each object is copied once, so that what was shared stays shared.
class Copier {
 public:
  explicit Copier(Context& cx) : cx_(cx) {}

  Val stage(const Val& given, Lowering how) {
    const Val value = settle(cx_, given);
    if (how == Lowering::Parting && !PyTuple_Check(value.ptr())) return part_with(value);
    if (as_choice(value) != nullptr) return stage_choice(value, how);
    if (as<WeakTarget>(value) != nullptr) return stage(py::none(), how);
    const bool as_data = how == Lowering::Copy || how == Lowering::Argument;
    if (Val array = stage_array(cx_, value, how)) return array;
    if (as_data) {
      if (const Val plain = plain_data(value, how)) return stage(plain, how);
    }
    if (how == Lowering::Escape || how == Lowering::Result) give_away(value);
    if (const Staged* staged = as<Staged>(value); staged != nullptr && how == Lowering::Result)
      carry_attributes_out(cx_, staged->type);
    if (as_data || how == Lowering::Result) {
      // Neither the run time nor the caller knows the class of a view.
      if (const Val items = items_of_view(cx_, value)) return stage(items, how);
    }
    if (how == Lowering::Result && as<Closure>(value) != nullptr) return make_function_value(cx_, value);
    if (const Staged* staged = as<Staged>(value))
      return how == Lowering::Result && std::ranges::any_of(staged->type.sites, makes_closures)
                 ? callable_outside(value)
                 : value;
    if (PyTuple_Check(value.ptr()) && how != Lowering::Argument)
      require_no_tuple_attributes(cx_, type_of(value));
    if (has_parts(value) && !literal_of(value)) return stage_parts(value, inner(how));
    if (PyExceptionInstance_Check(value.ptr())) return copy_exception(value);
    if (is_simple(cx_, value)) return make_staged(lower_simple(cx_, value), type_of_simple(cx_, value));
    if (PyLong_CheckExact(value.ptr()))
      raise_error(cx_, PyExc_OverflowError, "integer does not fit in 64 bits");

    if (PyMethod_Check(value.ptr()) && how == Lowering::Escape)
      return stage(call_prelude(cx_, "BoundMethod", {value.attr("__func__"), value.attr("__self__")}), how);

    const Fresh* fresh = find_fresh(cx_, value);
    const bool copyable = fresh != nullptr ||
                          (kinds_of(value).is(ir::kMutable.without(Kind::Object)) && how != Lowering::Result);
    if (PyFrozenSet_Check(value.ptr())) return copy_container(value, Lowering::Copy);
    if (const Closure* closure = as<Closure>(value); closure != nullptr && closure->site->runtime)
      return copy_closure(value);
    if (how == Lowering::Escape || !copyable) need_at_run_time(cx_, value);

    const auto [place, added] = copies_.try_emplace(value.ptr());
    // It holds itself.
    if (!added && !place->second) need_at_run_time(cx_, value);
    if (!added) return place->second;
    if (!is_container(value)) {
      return copies_[value.ptr()] =
                 copy_instance(*fresh->site, class_name(cx_, type_of(value)), *fresh, inner(how));
    }
    Val copy = copies_[value.ptr()] = copy_container(value, how);
    if (fresh != nullptr && fresh->attributes && !as_data) copy_attributes(*fresh, copy, how);
    return copy;
  }

 private:
  static Lowering inner(Lowering how) { return how == Lowering::Shallow ? Lowering::Escape : how; }

  Val part_with(const Val& value) {
    const Fresh* fresh = find_fresh(cx_, value);
    const bool plain =
        PyList_CheckExact(value.ptr()) || PyDict_CheckExact(value.ptr()) || PySet_CheckExact(value.ptr());
    // The dict of an object's attributes has the object's site.
    if (fresh == nullptr || !plain || is_record(cx_, value) || fresh->site->type ||
        fresh->site->kinds != kinds_of(value))
      return stage(value, Lowering::Escape);
    const auto [place, added] = copies_.try_emplace(value.ptr());
    if (!added) return place->second ? place->second : stage(value, Lowering::Escape);
    Cell* content = writable(cx_, value);
    Val copy = copies_[value.ptr()] = copy_container(value, Lowering::Parting);
    Pending gone;
    gone.cell = content;
    cx_.flow.write(content, wrap(std::move(gone)));
    return copy;
  }

  Val stage_choice(const Val& choice, Lowering how) {
    if (how == Lowering::Escape && promote(cx_, choice)) retreat_for(cx_, choice);
    std::vector<PyObject*> copied;
    Val staged = dispatch_choice(cx_, choice, [&](const Val& one) {
      Copier inner = *this;
      Val copy = inner.stage(one, how);
      for (const auto& [object, value] : inner.copies_) copied.push_back(object);
      return copy;
    });
    // A copy that only one branch has made cannot be shared.
    for (PyObject* object : how == Lowering::Result ? copied : std::vector<PyObject*>())
      copies_.try_emplace(object);
    return as<Staged>(staged) != nullptr ? staged : stage(staged, how);
  }

  /// The entries of a dict up to the first that may be absent. `later` gets the rest.
  Vals sure_entries(const Val& container, Vals& later) {
    if (!is_record(cx_, container)) return items_of_tuple(content(cx_, container));
    Vals entries = items_of_tuple(entries_of(cx_, container));
    const auto first = std::ranges::find_if(entries, may_be_absent) - 1;
    later.assign(first, entries.end());
    entries.erase(first, entries.end());
    return entries;
  }

  /// Gives `add` each of the entries, staged, where it is there.
  void add_entries(const Vals& entries, Lowering how,
                   const std::function<void(const Val&, const Val&)>& add) {
    for (size_t i = 0; i < entries.size(); i += 2) {
      if (entries[i + 1].is(unbound())) continue;
      const Val value = stage(entries[i + 1], how);
      branch(cx_, has_kind(cx_, value, Kind::Unbound), {}, [&] { add(entries[i], settle(cx_, value)); });
      if_alive(cx_, {});
    }
  }

  void give_away(const Val& value) {
    if (const Fresh* fresh = find_fresh(cx_, value)) require_own(cx_, fresh->site);
    if (const Staged* staged = as<Staged>(value)) {
      for (const Site* site : staged->type.sites) require_own(cx_, site);
    }
  }

  static bool makes_closures(const Site* site) {
    return site->type && as_type(site->type) == &PyFunction_Type;
  }

  /// A run-time closure is an object that only this program can call, so a function value leaves in its
  /// place.
  Val callable_outside(const Val& value) {
    return dispatch(cx_, value, [&](const Val& one) {
      const Staged* staged = as<Staged>(one);
      const bool closure = staged != nullptr && std::ranges::any_of(staged->type.sites, makes_closures);
      return closure ? make_function_value(cx_, open_closure(cx_, *staged)) : one;
    });
  }

  /// What an operator or a built-in should see in place of this. Null where that is the value itself.
  Val plain_data(const Val& value, Lowering how) {
    if (const Staged* staged = as<Staged>(value)) {
      const auto is_number = [](const Val& handle) {
        return PyLong_Check(handle.ptr()) || PyFloat_Check(handle.ptr());
      };
      if (std::ranges::none_of(staged->type.handles, is_number)) return {};
      return dispatch(cx_, value, [&](const Val& one) { return Copier(cx_).stage(one, how); });
    }
    if (as<Range>(value) != nullptr || PyRange_Check(value.ptr())) return collect(cx_, value);
    if (how == Lowering::Argument && PyList_Check(value.ptr())) return content(cx_, value);
    if (token_of(value) != nullptr || kinds_of(value) != Kind::Object || find_fresh(cx_, value) != nullptr)
      return {};
    const Val scalar = known().objects.attr("plain_scalar")(value);
    return scalar.is_none() ? Val() : scalar;
  }

  std::vector<Abstract> stage_all(const Vals& values, Lowering how, Inputs& inputs) {
    std::vector<Abstract> types;
    for (const Val& value : values) {
      const Val staged = stage(value, how);
      inputs.push_back(as<Staged>(staged)->value);
      types.push_back(as<Staged>(staged)->type);
    }
    return types;
  }

  Val stage_parts(const Val& value, Lowering how) {
    Inputs inputs;
    const std::vector<Abstract> types = stage_all(parts_of(value), how, inputs);
    if (PySlice_Check(value.ptr()))
      return make_staged(floating(cx_, ir::Op::MakeSlice, inputs, Kind::Slice), {Kind::Slice});
    return make_staged(floating(cx_, ir::Op::MakeTuple, inputs, Kind::Tuple, class_attribute(cx_, value)),
                       cx_.knowledge.tuple_of(types, tuple_class(value)));
  }

  Val copy_container(const Val& value, Lowering how) {
    const Kind kind = *kinds_of(value).only_kind();
    const Fresh* fresh = find_fresh(cx_, value);
    Inputs inputs;
    Vals later;
    if (is_record(cx_, value)) require_order(cx_, value);
    const std::vector<Abstract> types = stage_all(sure_entries(value, later), inner(how), inputs);
    const bool keeps_class = !type_of(value).is(type_for(kind)) && kind != Kind::Set;
    const Abstract type = fresh != nullptr && fresh->site->kinds.is(kind)
                              ? Abstract{kind, {fresh->site}}
                              : container_of(cx_, kind, {}, {}, keeps_class ? type_of(value) : Val());
    for (size_t i = 0; i < types.size(); ++i) {
      const bool is_key = kind == Kind::Dict && i % 2 == 0;
      add_element(cx_, type, is_key ? Abstract() : types[i], is_key ? types[i] : Abstract());
    }
    if (has_type(value, known().default_dict)) share_factory(*type.sites[0], value);
    if (has_type(value, known().deque) && !value.attr("maxlen").is_none()) {
      Inputs arguments = {floating(cx_, ir::Op::MakeTuple, inputs, Kind::Tuple),
                          lower_simple(cx_, value.attr("maxlen"))};
      if (type_of(value).is(known().deque))
        return emit(cx_, ir::Op::Builtin, arguments, type, ir::kAllocates,
                    named("name", "collections.deque"));
      Val deque = emit(cx_, ir::Op::MakeList, {}, type, ir::kAllocates, class_attribute(cx_, value));
      arguments.insert(arguments.begin(), as<Staged>(deque)->value);
      emit(cx_, ir::Op::Method, arguments, {Kind::None}, ir::kAll, named("name", "__init__"));
      return deque;
    }
    if (PyFrozenSet_Check(value.ptr())) {
      return emit(cx_, ir::Op::Builtin, {floating(cx_, ir::Op::MakeTuple, inputs, Kind::Tuple)}, type,
                  ir::kAllocates | ir::kRaises, named("name", "frozenset"));
    }
    const ir::Op op = kind == Kind::List   ? ir::Op::MakeList
                      : kind == Kind::Dict ? ir::Op::MakeDict
                                           : ir::Op::MakeSet;
    Val copy = emit(cx_, op, inputs, type, ir::info(op).effects, class_attribute(cx_, value));
    add_entries(later, inner(how),
                [&](const Val& key, const Val& item) { set_builtin_item(cx_, copy, key, item); });
    return copy;
  }

  /// A run-time dict has no fields, so the factory stays with its site.
  void share_factory(Site& site, const Val& dict) {
    const Val factory = dict.attr("default_factory");
    const Closure* closure = as<Closure>(factory);
    const bool again = site.made_in_pass == cx_.knowledge.pass();
    const bool differs = closure != nullptr ? !closure->free.empty() && (again || cx_.repeating > 0)
                                            : again && !site.shared.is(factory);
    if (differs) refuse(cx_, "the defaultdicts made here have different factories", "Use dict.setdefault");
    site.shared = factory;
    site.made_in_pass = cx_.knowledge.pass();
  }

  Val make_object(Site& site, const std::string& name, const Vals& flat, Lowering how) {
    Inputs inputs;
    std::vector<ir::Literal> fields;
    for (size_t i = 0; i < flat.size(); i += 2) {
      const std::string field = text_of(flat[i]);
      fields.push_back(ir::Literal::of_str(field));
      const std::vector<Abstract> types = stage_all({flat[i + 1]}, how, inputs);
      cx_.knowledge.grow(site, site.fields[field], types[0]);
    }
    Attributes attributes = named("class", name);
    attributes.emplace_back("fields", ir::Literal::of_tuple(std::move(fields)));
    return emit(cx_, ir::Op::MakeObject, inputs, {Kind::Object, {&site}}, ir::kAllocates,
                std::move(attributes));
  }

  void copy_attributes(const Fresh& container, const Val& copy, Lowering how) {
    const Val type = type_of(container.object);
    if (!carries_attributes(cx_, type) &&
        (how != Lowering::Result || items_restore_attributes(cx_, container)))
      return;
    Site& site = site_of_attributes(cx_, type);
    const Val attributes =
        copy_instance(site, internal_class_name(cx_, &site, "attributes"), container, inner(how));
    emit_node(cx_, ir::Op::SetAttr, {as<Staged>(copy)->value, as<Staged>(attributes)->value}, ir::kWrites,
              named("name", ir::kAttributesField));
  }

  Val copy_instance(Site& site, const std::string& class_name, const Fresh& fresh, Lowering how) {
    Vals later;
    const Vals flat = sure_entries(fresh.attributes, later);
    Val copy = make_object(site, class_name, flat, how);
    add_entries(later, how, [&](const Val& name, const Val& item) { set_field(cx_, copy, name, item); });
    return copy;
  }

  /// An exception is taken to be immutable once it is raised, so a copy always serves.
  Val copy_exception(const Val& exception) {
    const Val type = type_of(exception);
    Vals flat = {intern("args"), borrow(reinterpret_cast<PyBaseExceptionObject*>(exception.ptr())->args)};
    if (const Fresh* fresh = find_fresh(cx_, exception)) {
      for (const Val& part : items_of_tuple(content(cx_, fresh->attributes))) flat.push_back(part);
    }
    return make_object(cx_.knowledge.site(mix(8, type.ptr()), Kind::Object, type), class_name(cx_, type),
                       flat, Lowering::Copy);
  }

  Val copy_closure(const Val& value) {
    const Closure& closure = *as<Closure>(value);
    Vals flat = items_of_tuple(content_of(closure.defaults));
    for (const Val& name : closure.code->free) {
      const auto variable = closure.free.find(name.ptr());
      if (variable == closure.free.end()) continue;
      if (!variable->second->box) need_at_run_time(cx_, value);
      flat.insert(flat.end(), {intern(field_for_variable(name)), variable->second->box});
    }
    closure.site->shared = value;
    return make_object(*closure.site, internal_class_name(cx_, closure.site, "<" + closure.code->name + ">"),
                       flat, Lowering::Escape);
  }

  Context& cx_;
  std::unordered_map<PyObject*, Val> copies_;
};

}  // namespace

Val settle(Context& cx, const Val& value) {
  if (token_of(value) == nullptr) return is_slot(cx, value) ? settle(cx, pinned_slot(cx, value)) : value;
  if (as<Pending>(value) != nullptr) need_at_run_time(cx, value);
  const Staged* staged = as<Staged>(value);
  if (staged == nullptr) return value;
  if (!staged->options.empty()) {
    const Val left = known_of(cx, value);
    return as_choice(left) != nullptr ? left : settle(cx, left);
  }
  Val known_as = value;
  if (const auto fact = cx.facts.find(staged->value); fact != cx.facts.end() && fact->second->value) {
    known_as = fact->second->value;
    const Staged* narrowed = as<Staged>(known_as);
    if (narrowed == nullptr) return known_as;
    // `dispatch` narrows without a fact, and may know more.
    if (staged->type.kinds.within(narrowed->type.kinds)) known_as = value;
  }
  const Abstract& type = as<Staged>(known_as)->type;
  if (type.kinds == Kind::None) return py::none();
  if (type.kinds == Kind::Unbound) return unbound();
  return type.kinds == Kind::Object && type.sites.empty() && type.handles.size() == 1 ? type.handles[0]
                                                                                      : known_as;
}

Val stage(Context& cx, const Val& value, Lowering how) { return Copier(cx).stage(value, how); }

ir::Value* lower(Context& cx, const Val& value, Lowering how) {
  return as<Staged>(stage(cx, value, how))->value;
}

bool is_simple(Context& cx, const Val& value) {
  if (as_choice(value) != nullptr) return false;
  if (as<Staged>(value) != nullptr || as<Hole>(value) != nullptr || is_slot(cx, value)) return true;
  if (has_parts(value))
    return std::ranges::all_of(parts_of(value), [&](const Val& part) { return is_simple(cx, part); });
  return literal_of(value).has_value() || is_numpy_scalar(cx, value) || is_handle(cx, value);
}

Abstract type_of_simple(Context& cx, const Val& value) {
  if (const Staged* staged = as<Staged>(value)) return staged->type;
  if (const Hole* hole = as<Hole>(value)) return hole->type;
  if (is_slot(cx, value)) return as<Staged>(pinned_slot(cx, value))->type;
  if (numpy_class(cx, value)) return {kinds_of(as_python_number(cx, value)), {}, {}, true};
  if (is_handle(cx, value)) return {Kind::Object, {}, {canonical(cx, value)}};
  if (!PyTuple_Check(value.ptr())) return {kinds_of(value)};
  std::vector<Abstract> items;
  for (const Val& item : items_of_tuple(value)) items.push_back(type_of_simple(cx, item));
  return cx.knowledge.tuple_of(items, tuple_class(value));
}

ir::Value* lower_simple(Context& cx, const Val& value) {
  if (const Staged* staged = as<Staged>(value)) return staged->value;
  if (std::optional<ir::Literal> literal = literal_of(value)) return constant(cx, std::move(*literal));
  if (is_slot(cx, value)) return as<Staged>(pinned_slot(cx, value))->value;
  if (is_numpy_scalar(cx, value)) return lower_simple(cx, as_python_number(cx, value));
  if (!has_parts(value)) {
    return floating(cx, ir::Op::Handle, {}, Kind::Object,
                    named("class", handle_name(cx, canonical(cx, value))));
  }
  Inputs inputs;
  for (const Val& part : parts_of(value)) inputs.push_back(lower_simple(cx, part));
  if (PySlice_Check(value.ptr())) return floating(cx, ir::Op::MakeSlice, inputs, Kind::Slice);
  return floating(cx, ir::Op::MakeTuple, inputs, Kind::Tuple, class_attribute(cx, value));
}

std::string field_for_variable(const Val& name) { return "." + text_of(name); }

}  // namespace rushlight::frontend
