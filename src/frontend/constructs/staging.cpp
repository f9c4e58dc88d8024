#include "frontend/constructs/staging.h"

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "frontend/constructs/calls.h"
#include "frontend/constructs/class_attributes.h"
#include "frontend/constructs/function_values.h"
#include "frontend/constructs/items.h"
#include "frontend/constructs/iteration.h"
#include "frontend/constructs/numpy_calls.h"
#include "frontend/constructs/staged_attributes.h"
#include "frontend/constructs/tensor_subclasses.h"
#include "frontend/constructs/walks.h"
#include "frontend/control/branches.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/emit.h"
#include "frontend/control/raising.h"
#include "frontend/state/cached_results.h"
#include "frontend/state/class_table.h"
#include "frontend/state/container_attributes.h"
#include "frontend/state/fresh.h"
#include "frontend/state/heap.h"
#include "frontend/state/plain_nodes.h"
#include "frontend/state/promotion.h"
#include "frontend/state/records.h"
#include "frontend/state/refusals.h"
#include "frontend/state/retreat.h"
#include "frontend/state/settle.h"
#include "frontend/state/simple.h"
#include "frontend/state/tuple_attributes.h"
#include "frontend/state/types.h"
#include "frontend/values/choices.h"
#include "frontend/values/contents.h"
#include "frontend/values/keys.h"
#include "frontend/values/kinds.h"
#include "ir/container_attributes.h"

namespace rushlight::frontend {
namespace {

/// Whether the caller gets this container's attributes back just by setting its items.
bool items_restore_attributes(Context& cx, const Fresh& container) {
  const Val& object = container.object;
  const Vals attributes = items_of_tuple(entries_of(cx, container.attributes));
  if (attributes.empty()) return true;
  if (!PyDict_Check(object.ptr()) || !python_method(cx, object, "__setitem__") ||
      !python_method(cx, object, "__setattr__"))
    return false;
  // Such a class keeps each item as an attribute too, and has no item for what is None.
  for (size_t i = 0; i < attributes.size(); i += 2) {
    const Val& name = attributes[i];
    if (is_mark(name) || PyDict_GetItem(object.ptr(), name.ptr()) != nullptr) continue;
    if (!attributes[i + 1].is(find_in_type(type_of(object), name))) return false;
  }
  return true;
}

/// Copies one value. Each object is copied once, so that what was shared stays shared.
class Copier {
 public:
  explicit Copier(Context& cx) : cx_(cx) {}

  Val stage(const Val& given, Lowering how) {
    const Val value = settle(cx_, given);
    if (how == Lowering::Parting && !PyTuple_Check(value.ptr())) return part_with(value);
    if (as_choice(value) != nullptr) return stage_choice(value, how);
    if (as<WeakTarget>(value) != nullptr) return stage(py::none(), how);
    if (const Val tensor = how == Lowering::Result ? tensor_stood_for(cx_, value) : Val())
      return stage(tensor, how);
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
      return how == Lowering::Result && std::ranges::any_of(staged->type.sites, &Site::makes_closures)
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
    if (const Val tensor = tensor_stood_for(cx_, value)) return stage(tensor, Lowering::Escape);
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

  /// A run-time closure is an object that only this program can call, so a function value leaves in its
  /// place.
  Val callable_outside(const Val& value) {
    return dispatch(cx_, value, [&](const Val& one) {
      const Staged* staged = as<Staged>(one);
      const bool closure =
          staged != nullptr && std::ranges::any_of(staged->type.sites, &Site::makes_closures);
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
    if (is_range(value)) return collect(cx_, value);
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
    return make_staged(floating(cx_, ir::Op::MakeTuple, inputs, Kind::Tuple, class_attribute_of(cx_, value)),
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
      Val deque = emit(cx_, ir::Op::MakeList, {}, type, ir::kAllocates, class_attribute_of(cx_, value));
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
    Val copy = emit(cx_, op, inputs, type, ir::info(op).effects, class_attribute_of(cx_, value));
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

    return emit(cx_, ir::Op::MakeObject, inputs, {Kind::Object, {&site}}, ir::kAllocates,
                object_attributes(name, std::move(fields)));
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
    return make_object(cx_.knowledge.site(key_of(Topic::CopiedException, type.ptr()), Kind::Object, type),
                       class_name(cx_, type), flat, Lowering::Copy);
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

Val stage(Context& cx, const Val& value, Lowering how) { return Copier(cx).stage(value, how); }

ir::Value* lower(Context& cx, const Val& value, Lowering how) {
  return as<Staged>(stage(cx, value, how))->value;
}

std::string field_for_variable(const Val& name) { return "." + text_of(name); }

Val open_closure(Context& cx, const Staged& object) {
  Site& site = cx.knowledge.read(*object.type.sites[0]);
  Closure closure = *as<Closure>(site.shared);
  closure.birth = cx.flow.mark().time;
  const auto field = [&](const std::string& name) {
    return emit(cx, ir::Op::GetAttr, {object.value}, site.fields[name], ir::kReads, named("name", name));
  };
  const Vals defaults = items_of_tuple(content_of(closure.defaults));
  closure.defaults = py::dict();
  for (size_t i = 0; i < defaults.size(); i += 2) closure.defaults[defaults[i]] = field(text_of(defaults[i]));
  for (const Val& name : closure.code->free) {
    const auto variable = closure.free.find(name.ptr());
    if (variable != closure.free.end())
      variable->second = cx.flow.make_cell({.box = field(field_for_variable(name)), .name = name});
  }
  return wrap(std::move(closure));
}

}  // namespace rushlight::frontend
