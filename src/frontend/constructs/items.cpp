#include "frontend/constructs/items.h"

#include <optional>
#include <string_view>
#include <utility>

#include "frontend/constructs/allocation.h"
#include "frontend/constructs/calls.h"
#include "frontend/constructs/class_attributes.h"
#include "frontend/constructs/consumers.h"
#include "frontend/constructs/containers.h"
#include "frontend/constructs/edits.h"
#include "frontend/constructs/equality.h"
#include "frontend/constructs/iteration.h"
#include "frontend/constructs/library_calls.h"
#include "frontend/constructs/numpy_calls.h"
#include "frontend/constructs/operators.h"
#include "frontend/constructs/record_methods.h"
#include "frontend/constructs/staging.h"
#include "frontend/constructs/stores.h"
#include "frontend/constructs/tensor_subclasses.h"
#include "frontend/constructs/walks.h"
#include "frontend/control/branches.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/emit.h"
#include "frontend/control/raising.h"
#include "frontend/state/fresh.h"
#include "frontend/state/heap.h"
#include "frontend/state/promotion.h"
#include "frontend/state/records.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"
#include "frontend/state/types.h"
#include "frontend/state/world.h"
#include "frontend/state/world_reads.h"
#include "frontend/values/choices.h"
#include "frontend/values/contents.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

using ir::Op;

bool is_existing_dict(Context& cx, const Val& value) {
  return PyDict_Check(value.ptr()) && find_fresh(cx, value) == nullptr;
}

Val call_slot(Context& cx, const char* name, const Val& container, const Vals& arguments) {
  return try_natively(cx, [&]() -> Val {
    const Val slot = find_in_type(builtin_class(container), intern(name));
    Vals all = arguments;
    all.insert(all.begin(), container);
    // The operator module words the error for a class that has no such slot.
    const Val length = known().builtins.attr("len");
    const Val function = slot                                  ? slot
                         : std::string_view(name) == "__len__" ? length
                                                               : known().operators.attr(name);
    return checked(PyObject_Call(function.ptr(), tuple_from(all).ptr(), nullptr));
  });
}

/// A method hashes by the address of its receiver.
void require_known_receiver(Context& cx, const Val& key) {
  if (PyMethod_Check(key.ptr()) && as<Staged>(key.attr("__self__")) != nullptr)
    refuse(cx, "this looks up a method whose object is known only at run time", "Keep the methods in a list");
}

/// Nothing where the key is absent. Null where that is known only at run time.
std::optional<Val> find_in_dict(Context& cx, const Val& dict, const Val& key) {
  require_known_receiver(cx, key);
  bool absent = false;
  Val found = try_natively(cx, [&]() -> Val {
    if (!is_existing_dict(cx, dict)) settle(cx, find_fresh(cx, dict)->content->value);
    Val value = is_existing_dict(cx, dict) ? read_item(cx, dict, key)
                                           : borrow(PyDict_GetItemWithError(dict.ptr(), key.ptr()));
    if (PyErr_Occurred() != nullptr) throw py::error_already_set();
    absent = !value;
    return value;
  });
  return absent ? std::nullopt : std::optional(found);
}

[[noreturn]] void raise_key_error(Context& cx, const Val& key) {
  raise_value(cx, borrow(PyExc_KeyError)(key));
  throw PathEnded();
}

/// A range is lowered to a tuple, which a tensor would take for one index in each dimension.
Val as_index_of(Context& cx, const Abstract& container, const Val& index) {
  if (!container.kinds.may_be(Kind::Tensor)) return index;
  return is_range(index) ? convert_sequence(cx, index, Kind::List) : arrays_as_indices(cx, index);
}

Val stage_get(Context& cx, const Val& container, const Val& index) {
  const Val held = stage(cx, container, Lowering::Shallow);
  const Abstract& type = as<Staged>(held)->type;
  if (type.kinds.may_be(Kind::Dict)) require_plain_key(cx, index);
  const ir::Type index_kinds = kinds_of(index);
  Abstract result =
      items_of(cx, index_kinds == Kind::Slice ? type.only(Kind::Tensor | Kind::Str | Kind::Dict) : type,
               PyLong_CheckExact(index.ptr()) && literal_of(index) ? std::optional(index.cast<int64_t>())
                                                                   : std::nullopt);
  if (index_kinds.may_be(Kind::Slice)) {
    if (type.kinds.may_be(Kind::Tuple))
      result.include(cx.knowledge.tuple_of_many(elements_of(cx, type.only(Kind::Tuple))));
    if (type.kinds.may_be(Kind::List))
      result.include(container_of(cx, Kind::List, elements_of(cx, type.only(Kind::List))));
  }
  const bool fixed = type.kinds.is(Kind::Tuple | Kind::Str) && !index_kinds.may_be(Kind::Tensor);
  return emit(cx, Op::GetItem,
              {as<Staged>(held)->value, lower(cx, as_index_of(cx, type, index), Lowering::Copy)}, result,
              fixed ? ir::kRaises : ir::kComputes);
}

/// For a search that compares the keys one by one, and so would not notice.
void require_hashable(Context& cx, const Val& key) {
  if (as<Staged>(key) == nullptr) return;
  branch(cx, has_kind(cx, key, Kind::List | Kind::Dict),
         [&] { raise_error(cx, PyExc_TypeError, "unhashable type: 'list' or 'dict'"); });
  if_alive(cx, {});
}

}  // namespace

Val get_builtin_item(Context& cx, const Val& container, const Val& index) {
  if (as_choice(container) != nullptr)
    return dispatch_choice(cx, container, [&](const Val& one) { return get_builtin_item(cx, one, index); });
  if (Val item = walk_item(cx, container, index)) return item;
  if (token_of(container) != nullptr) {
    return as<Range>(container) != nullptr ? call_prelude(cx, "range_item", {container, index})
                                           : stage_get(cx, container, index);
  }
  if (const Val method = python_method(cx, index, "__index__"); method && !PyDict_Check(container.ptr())) {
    return get_builtin_item(cx, container, call(cx, method, {{index}}));
  }
  if (PyDict_Check(container.ptr())) {
    const std::optional<Val> found = find_in_dict(cx, container, index);
    if (!found) raise_key_error(cx, index);
    if (!*found) return stage_get(cx, container, index);
    branch(cx, has_kind(cx, settle(cx, *found), Kind::Unbound), [&] { raise_key_error(cx, index); });
    return if_alive(cx, *found);
  }
  if (PyType_Check(container.ptr()) && is_concrete(cx, index))
    return try_natively(cx, [&]() -> Val { return container[index]; });
  if (kinds_of(container) == Kind::Object && !known().objects.attr("is_immutable")(container).cast<bool>() &&
      PyMapping_Check(container.ptr()) != 0) {
    refuse(cx, "this indexes a " + name_of_type(type_of(container)) + ", which only Python can do",
           "Convert it to a tensor, list or dict first");
  }
  Val item = call_slot(cx, "__getitem__", readable(cx, container), {index});
  if (item) return PyFloat_CheckExact(item.ptr()) ? item : settle(cx, adopt(cx, std::move(item)));
  return PyRange_Check(container.ptr()) ? call_prelude(cx, "range_item", {container, index})
                                        : stage_get(cx, container, index);
}

Val get_item(Context& cx, const Val& container, const Val& index) {
  if (needs_dispatch(container))
    return dispatch(cx, container, [&](const Val& one) { return get_item(cx, one, index); });
  if (const Val method = python_method(cx, container, "__getitem__"))
    return call(cx, method, {{container, index}});
  if (Val item = apply_to_subclasses(cx, "__getitem__", {container, index})) return item;
  if (has_missing_hook(cx, container)) {
    return choose(
        cx, builtin_contains(cx, container, index), [&] { return get_builtin_item(cx, container, index); },
        [&] { return call_method(cx, container, "__missing__", {{index}}); });
  }
  if (as_choice(index) != nullptr || (needs_dispatch(index) && token_of(container) == nullptr)) {
    return dispatch(cx, index, [&](const Val& one) { return get_builtin_item(cx, container, one); });
  }
  return get_builtin_item(cx, container, index);
}

void set_builtin_item(Context& cx, const Val& container, const Val& given_index, const Val& given) {
  if (as_choice(container) != nullptr)
    return for_option(cx, container, [&](const Val& one) { set_builtin_item(cx, one, given_index, given); });
  if (is_record(cx, container)) prepare_to_set(cx, container, given_index, !given);
  const bool listed = kinds_of(container).may_be(Kind::List) && !has_type(container, known().deque);
  const bool slice = kinds_of(given_index) == Kind::Slice && kinds_of(container) != Kind::Dict;
  const bool read_now = given && slice && listed && (token_of(container) == nullptr || is_lazy(cx, given));
  const Val value = read_now ? collect(cx, given) : given;
  const Val to_int = kinds_of(container) == Kind::List ? python_method(cx, given_index, "__index__") : Val();
  const Val index = to_int ? call(cx, to_int, {{given_index}}) : given_index;
  if (is_existing_dict(cx, container) && is_namespace(cx, container) && literal_of(index)) {
    if (!value) get_builtin_item(cx, container, index);
    return write_existing(cx, container, index, value ? value : unbound());
  }
  if (token_of(container) == nullptr) {
    if (kinds_of(container) == Kind::Object && PyMapping_Check(container.ptr()) != 0)
      need_at_run_time(cx, container);
    Vals arguments = {index};
    if (value) arguments.push_back(value);
    const char* name = value ? "__setitem__" : "__delitem__";
    const Val slot = is_container(container) ? find_in_type(builtin_class(container), intern(name)) : Val();
    const Edit edit{.reshapes = !value, .repeatable = true};
    if (!(slot ? edit_container(cx, slot, Arguments{arguments}.with_first(container), edit)
               : call_slot(cx, name, container, arguments))) {
      need_at_run_time(cx, container);
    }
    return;
  }
  const Val held = stage(cx, container, Lowering::Escape);
  const Abstract& type = as<Staged>(held)->type;
  if (type.kinds.may_be(Kind::Dict)) require_plain_key(cx, index);
  const Val key =
      stage(cx, as_index_of(cx, type, index), type.kinds == Kind::Dict ? Lowering::Escape : Lowering::Copy);
  Inputs inputs = {as<Staged>(held)->value, as<Staged>(key)->value};
  if (value) {
    const Val stored = stage(cx, value,
                             type.kinds == Kind::Tensor ? Lowering::Copy
                             : slice                    ? Lowering::Shallow
                                                        : Lowering::Escape);
    const Abstract& stored_type = as<Staged>(stored)->type;
    add_element(cx, type, slice ? elements_of(cx, stored_type) : stored_type, as<Staged>(key)->type);
    inputs.push_back(as<Staged>(stored)->value);
  }
  emit_node(cx, value ? Op::SetItem : Op::DelItem, std::move(inputs), ir::kAll);
}

void set_item(Context& cx, const Val& container, const Val& index, const Val& value) {
  dispatch(cx, container, [&](const Val& one) {
    if (const Val method = python_method(cx, one, value ? "__setitem__" : "__delitem__")) {
      call(cx, method, {value ? Vals{one, index, value} : Vals{one, index}});
    } else if (!value || !apply_to_subclasses(cx, "__setitem__", {one, index, value})) {
      set_builtin_item(cx, one, index, value);
    }
    return Val();
  });
}

Val builtin_length(Context& cx, const Val& container) {
  if (as_choice(container) != nullptr)
    return dispatch_choice(cx, container, [&](const Val& one) { return builtin_length(cx, one); });
  if (is_record(cx, container)) return length_of_record(cx, container);
  if (Val length = walk_length(cx, container)) return length;
  if (const Range* range = as<Range>(container))
    return call_builtin(cx, "range", {{range->start, range->stop, range->step}});
  if (const Staged* staged = as<Staged>(container)) {
    if (const std::optional<size_t> length = known_length(staged->type)) return py::int_(*length);
    const bool fixed = staged->type.kinds.is(Kind::Tuple | Kind::Str);
    return emit(cx, Op::Len, {staged->value}, {Kind::Int}, fixed ? ir::kPure : ir::kReads | ir::kRaises);
  }
  if (token_of(container) != nullptr) raise_error(cx, PyExc_TypeError, "this object has no len()");
  if (find_fresh(cx, container) != nullptr) {
    readable(cx, container);
  } else if (is_container(container)) {
    read_members(cx, container);
  }
  return call_slot(cx, "__len__", container, {});
}

Val length_of(Context& cx, const Val& container) {
  return dispatch(cx, container, [&](const Val& one) {
    const Val method = python_method(cx, one, "__len__");
    return method ? call(cx, method, {{one}}) : builtin_length(cx, one);
  });
}

Val builtin_contains(Context& cx, const Val& container, const Val& item) {
  if (as_choice(container) != nullptr)
    return dispatch_choice(cx, container, [&](const Val& one) { return builtin_contains(cx, one, item); });
  if (PyDict_Check(container.ptr())) {
    const std::optional<Val> found = find_in_dict(cx, container, item);
    if (!found) return py::bool_(false);
    if (*found) return is_present(cx, *found);
    require_hashable(cx, item);
    if (is_record(cx, container))
      return call_prelude(cx, "contains_by_search", {builtin_walk(cx, container), item});
    return builtin_contains(cx, builtin_sequence(cx, container), item);
  }
  if (token_of(container) == nullptr) {
    const bool sequence = kinds_of(container).is(Kind::Tuple | Kind::List);
    const bool hashed = PyAnySet_Check(container.ptr());
    if (hashed) require_known_receiver(cx, item);
    if (hashed) prepare_to_compare(cx, item);
    if (hashed || (is_concrete(cx, container) && is_concrete(cx, item))) {
      if (Val found = call_slot(cx, "__contains__", readable(cx, container), {item})) return found;
    }
    // Comparing one by one keeps what is known of each item, and reaches every `__eq__`.
    if (sequence || (hashed && !kinds_of(item).may_be(Kind::Tensor))) {
      if (hashed) require_hashable(cx, item);
      // Not the container itself, whose class may iterate in a way of its own.
      const Val items =
          PyTuple_Check(container.ptr()) ? tuple_from(items_of_tuple(container)) : content(cx, container);
      return call_prelude(cx, "contains_by_search", {items, item});
    }
  }
  if (kinds_of(container) == Kind::Object) return call_prelude(cx, "contains_by_search", {container, item});
  if (has_own_equality(cx, item) && has_own_equality(cx, builtin_sequence(cx, container)))
    return call_prelude(cx, "contains_compared", {container, item});
  const Lowering how = kinds_of(item) == Kind::Object ? Lowering::Escape : Lowering::Copy;
  return emit(cx, Op::Contains, {lower(cx, container, Lowering::Shallow), lower(cx, item, how)}, {Kind::Bool},
              ir::kReads | ir::kRaises);
}

Val contains(Context& cx, const Val& container, const Val& item) {
  return dispatch(cx, container, [&](const Val& one) {
    if (const Val method = python_method(cx, one, "__contains__"))
      return truth(cx, call(cx, method, {{one, item}}));
    if (kinds_of(one) == Kind::Object && python_method(cx, one, "__iter__"))
      return call_prelude(cx, "contains_by_search", {one, item});
    return builtin_contains(cx, one, item);
  });
}

Val builtin_sequence(Context& cx, const Val& container) {
  if (as_choice(container) != nullptr)
    return dispatch_choice(cx, container, [&](const Val& one) { return builtin_sequence(cx, one); });
  if (is_record(cx, container)) return collect(cx, builtin_walk(cx, container));
  if (const Staged* staged = as<Staged>(container)) {
    const ir::Type kinds = staged->type.kinds;
    if (kinds.is(Kind::Tuple | Kind::List | Kind::Str) || is_staged_walk(cx, *staged)) return container;
    Abstract result = staged->type.only(Kind::Tuple | Kind::List | Kind::Str | Kind::Tensor);
    if (kinds.may_be(Kind::Dict | Kind::Set)) {
      result.include(cx.knowledge.tuple_of_many(elements_of(cx, staged->type.only(Kind::Dict | Kind::Set))));
    }
    return emit(cx, Op::Iterate, {staged->value}, result, ir::kComputes);
  }
  if (PyTuple_Check(container.ptr()) ||
      (PyList_Check(container.ptr()) && find_fresh(cx, container) != nullptr))
    return container;
  if (PyDict_Check(container.ptr())) {
    if (is_existing_dict(cx, container)) read_members(cx, container);
    const Vals flat =
        items_of_tuple(is_existing_dict(cx, container) ? content_of(container) : content(cx, container));
    Vals keys;
    for (size_t i = 0; i < flat.size(); i += 2) keys.push_back(flat[i]);
    return tuple_from(keys);
  }
  if (is_container(container) || PyFrozenSet_Check(container.ptr())) return content(cx, container);
  const Val type = class_of(container);
  if (!type || !find_in_type(type, intern("__iter__"))) {
    raise_error(cx, PyExc_TypeError,
                "'" + name_of_type(type ? type : borrow(&PyType_Type)) + "' object is not iterable");
  }
  if (!known().objects.attr("is_immutable")(container).cast<bool>()) {
    refuse(cx, "this iterates over a " + name_of_type(type) + ", which only Python can do",
           "Convert it to a tensor, list or dict first");
  }
  return py::tuple(container);
}

Val join_items(Context& cx, const Vals& items) {
  Val joined;
  Vals run;
  const auto add = [&](const Val& part) { joined = joined ? binary(cx, Op::Add, joined, part) : part; };
  for (const Val& item : items) {
    const Spread* sequence = as<Spread>(item);
    if (sequence == nullptr) {
      run.push_back(item);
      continue;
    }
    if (!run.empty()) add(tuple_from(std::exchange(run, {})));
    add(convert_sequence(cx, sequence->value, Kind::Tuple));
  }
  if (!joined || !run.empty()) add(tuple_from(run));
  return joined;
}

}  // namespace rushlight::frontend
