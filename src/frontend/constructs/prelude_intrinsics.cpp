#include "frontend/constructs/prelude_intrinsics.h"

#include <algorithm>

#include "frontend/constructs/allocation.h"
#include "frontend/constructs/attribute_names.h"
#include "frontend/constructs/calls.h"
#include "frontend/constructs/class_attributes.h"
#include "frontend/constructs/function_values.h"
#include "frontend/constructs/giving_back.h"
#include "frontend/constructs/items.h"
#include "frontend/constructs/iteration.h"
#include "frontend/constructs/library_calls.h"
#include "frontend/constructs/record_methods.h"
#include "frontend/constructs/repeating.h"
#include "frontend/constructs/staged_attributes.h"
#include "frontend/constructs/staging.h"
#include "frontend/constructs/tensor_subclasses.h"
#include "frontend/constructs/walks.h"
#include "frontend/constructs/weak_references.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/lifetimes.h"
#include "frontend/state/fresh.h"
#include "frontend/state/heap.h"
#include "frontend/state/locations.h"
#include "frontend/state/overrides.h"
#include "frontend/state/parameters.h"
#include "frontend/state/promotion.h"
#include "frontend/state/records.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"
#include "frontend/state/types.h"
#include "frontend/state/world.h"
#include "frontend/state/world_reads.h"
#include "frontend/values/choices.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

Val ask_closure(Context& cx, const Val& function, Val (*ask)(const Closure&)) {
  return dispatch(cx, function, [&](const Val& one) {
    const Staged* staged = as<Staged>(one);
    const Val closure = staged != nullptr && class_of(one) ? open_closure(cx, *staged) : one;
    if (as<Closure>(closure) == nullptr)
      refuse(cx, "which function this is, is known only at run time",
             "Ask about it outside the compiled code");
    return ask(*as<Closure>(closure));
  });
}

Val signature_of(const Closure& closure) {
  const Code& code = *closure.code;
  // The values of `inspect.Parameter.kind`.
  constexpr int kPositionalOnly = 0, kEither = 1, kStar = 2, kKeywordOnly = 3, kDoubleStar = 4;
  py::list parameters;
  for (size_t i = 0; i < code.positional; ++i)
    parameters.append(
        py::make_tuple(code.parameters[i], i < code.positional_only ? kPositionalOnly : kEither));
  if (code.star) parameters.append(py::make_tuple(code.star, kStar));
  for (size_t i = code.positional; i < code.parameters.size(); ++i)
    parameters.append(py::make_tuple(code.parameters[i], kKeywordOnly));
  if (code.double_star) parameters.append(py::make_tuple(code.double_star, kDoubleStar));
  return restated("constants", "signature_from")(parameters, closure.defaults, wrap(Pending()));
}

Val parameters_of(Context& cx, const Val& function) { return ask_closure(cx, function, signature_of); }

Val yields(Context& cx, const Val& function) {
  return ask_closure(cx, function,
                     [](const Closure& one) -> Val { return py::bool_(one.code->yield_count > 0); });
}

Val function_value(Context& cx, const Val& closure, const Val& count, const Optional& shares_variables) {
  return make_callback(cx, closure, count.cast<size_t>(), bool(shares_variables));
}

Val call_with_items(Context& cx, const Val& items, const Val& function) {
  return with_items(cx, items_of_tuple(items), [&] { return call(cx, function, {}); });
}

Val place_of_call(Context& cx) {
  const Val& caller = cx.frame->caller->outermost;
  return py::make_tuple(static_cast<int64_t>(site_key(cx)),
                        caller ? Val(caller.attr("__module__")) : py::none());
}

// --- Objects and containers.

/// `object.__new__` and its kin. `base` is the built-in class that makes the object.
Val allocate_instance(Context& cx, const Val& base, const Val& type, const Vals& rest) {
  if (as_type(base) == &PyTuple_Type) {
    const Val items = rest.empty() ? py::tuple() : collect(cx, rest.front());
    if (as<Staged>(items) == nullptr) return tuple_from(items_of_tuple(items), type);
    return tuple_from(unpack(cx, items, py::len(known().objects.attr("fields_of")(type))), type);
  }
  const Arguments arguments{PyExceptionClass_Check(type.ptr()) ? rest : Vals()};
  const Val object = call_natively(cx, base.attr("__new__"), arguments.with_first(type));
  if (!object)
    refuse(cx, "an exception is made from a number of arguments that is known only at run time",
           "Pass them one by one");
  // Python must never finalise the evaluator's own object, which is no object of the program.
  if (find_in_type(type, intern("__del__"))) object.inc_ref();
  Val made = allocate(cx, object);
  if (python_method(cx, made, "__del__")) watch_instance(cx, made);
  return made;
}

void set_exception_arguments(Context& cx, const Val& exception, const Val& arguments) {
  // These are not journalled, as they are set only while the exception is being made.
  if (as<Staged>(exception) != nullptr) return set_field(cx, exception, intern("args"), arguments);
  if (as<Staged>(arguments) != nullptr)
    refuse(cx, "the number of this exception's arguments is known only at run time", "Pass them one by one");
  Py_SETREF(reinterpret_cast<PyBaseExceptionObject*>(exception.ptr())->args, Py_NewRef(arguments.ptr()));
}

/// `setting` is the bound of a deque or the factory of a defaultdict, which nothing changes later.
Val new_container(Context& cx, const Val& type, const Optional& setting) {
  const Arguments of_deque{{py::tuple(), setting}};
  const Val container = type.is(known().deque) ? call_natively(cx, type, of_deque) : type();
  if (!container)
    return call_builtin(cx, "collections.deque", of_deque,
                        container_of(cx, Kind::List, {}, {}, known().deque));
  if (type.is(known().default_dict)) container.attr("default_factory") = Val(setting);
  return allocate(cx, container);
}

Val own_field(Context& cx, const Val& object, const Val& given, const Optional& fallback) {
  return dispatch(cx, object, [&](const Val& one) {
    return with_name(cx, one, given, [&](const Val& name) {
      return get_field(cx, one, name, [&]() -> Val {
        if (!fallback) unreachable(cx);
        return fallback;
      });
    });
  });
}

/// Without a value, deletes.
Val set_own_field(Context& cx, const Val& object, const Val& given, const Optional& value) {
  return with_name(cx, object, given, [&](const Val& name) {
    set_field(cx, object, name, value);
    return py::none();
  });
}

/// `sorted`, `min` or `max` of values alone.
Val select(Context& cx, const Val& builtin_name, const Val& iterable) {
  const std::string name = text_of(builtin_name);
  const Val items = collect(cx, iterable);
  if (is_concrete(cx, items))
    return adopt(cx, call_natively(cx, known().builtins.attr(name.c_str()), {{items}}));
  // As an argument of its own, an IntEnum's member would become its number.
  const auto is_member = [](const Val& item) {
    const auto in_enum = [](const Val& one) { return has_type(one, known().enumeration); };
    const Staged* staged = as<Staged>(item);
    return staged != nullptr ? std::ranges::any_of(staged->type.handles, in_enum) : in_enum(item);
  };
  const bool pair = name != "sorted" && PyTuple_Check(items.ptr()) && py::len(items) > 1 &&
                    std::ranges::none_of(items_of_tuple(items), is_member);
  const bool scalars = pair && std::ranges::none_of(items_of_tuple(items), [](const Val& item) {
                         return kinds_of(item).may_be(Kind::Tuple | Kind::List | Kind::Dict | Kind::Set);
                       });
  const Val staged = stage(cx, items, scalars ? Lowering::Copy : Lowering::Shallow);
  const Abstract elements = elements_of(cx, as<Staged>(staged)->type);
  return call_builtin(cx, name, {pair ? items_of_tuple(items) : Vals{staged}},
                      name == "sorted" ? container_of(cx, Kind::List, elements) : elements);
}

Val sequence(Context& cx, const Val& container) {
  return as<Staged>(container) != nullptr ? builtin_sequence(cx, container) : container;
}

/// For a dict that is read directly. False if it is a run-time one.
Val copy_known_entries(Context& cx, const Val& target, const Val& source) {
  const auto is_known = [&](const Val& one) { return find_fresh(cx, one) != nullptr; };
  if (!std::ranges::all_of(options_of(source), is_known) ||
      (as_choice(source) == nullptr && !is_record(cx, source)))
    return py::bool_(false);
  return with_options(cx, {{target, source}}, [&](const Arguments& chosen) {
    const auto [to, from] = chosen.leading<2>();
    copy_entries(cx, to, from);
    return py::bool_(true);
  });
}

Val check_shape(Context& cx, const Val& record, const Val& shape) {
  if (find_fresh(cx, record) == nullptr) need_at_run_time(cx, record);
  return check_shape_of_record(cx, record, shape);
}

Val weak_target(Context& /*cx*/, const Val& object) { return weaken(object); }

// --- State that is changed for a while.

Val read_override(Context& cx, const Val& variable) { return read_unboxed(cx, override_of(cx, variable)); }

void write_override(Context& cx, const Val& variable, const Val& setting) {
  cx.flow.write(override_of(cx, variable), setting);
}

Val borrow_named_table(Context& cx, const Val& object, const Val& name) {
  return borrow_table(cx, object, intern(text_of(name)));
}

// --- Questions about how the evaluator keeps a value.

bool is_staged(Context& /*cx*/, const Val& value) { return as<Staged>(value) != nullptr; }
bool is_subclass_instance(Context& /*cx*/, const Val& value) { return is_tensor_subclass(class_of(value)); }

bool is_choice_or_record(Context& cx, const Val& value) {
  return as_choice(value) != nullptr || is_record(cx, value);
}

bool is_indexable(Context& /*cx*/, const Val& value) {
  const Val type = class_of(value);
  const bool overridden =
      is_custom(type) && PyFunction_Check(py::getattr(type, "__iter__", py::none()).ptr());
  const bool staged_data =
      as<Staged>(value) != nullptr && !needs_dispatch(value) && kinds_of(value) != Kind::Object;
  return is_range(value) ||
         (!overridden && (staged_data || kinds_of(value).is(Kind::Tuple | Kind::List | Kind::Str)));
}

bool keeps_attributes(Context& /*cx*/, const Val& function) {
  const Closure* closure = as<Closure>(function);
  return closure != nullptr ? closure->attributes && !closure->site->runtime : token_of(function) == nullptr;
}

bool may_be_new_parameter(Context& cx, const Val& tensor) {
  const Staged* staged = as<Staged>(tensor);
  return staged != nullptr && (staged->type.new_parameter != Answer::No ||
                               parameter_behind(cx, *staged, /*only_new=*/true) != nullptr);
}

/// Whether the evaluator has asked this of the object before, on any path.
bool is_met_again(Context& cx, const Val& object) {
  if (token_of(object) != nullptr) return true;
  cx.knowledge.keep(object);
  return !cx.met.insert(object.ptr()).second;
}

Val has_method(Context& cx, const Val& object, const Val& name) {
  return dispatch(cx, object, [&](const Val& one) -> Val {
    return py::bool_(bool(python_method(cx, one, text_of(name))));
  });
}

// --- The run time, and what it cannot do.

Val builtin(Context& cx, const Val& name, const Vals& arguments) {
  return call_builtin(cx, text_of(name), {arguments});
}

void take_as_unreached(Context& cx, const Val& reason, const Val& way_out) {
  assume_unreached(cx, text_of(reason), text_of(way_out));
}

void unsupported(Context& cx, const Val& reason, const Val& way_out) {
  refuse(cx, text_of(reason), text_of(way_out));
}

}  // namespace

std::span<const Intrinsic> prelude_intrinsics() {
  static const Intrinsic table[] = {
      {"parameters_of", parameters_of},
      {"yields", yields},
      {"function_value", function_value},
      {"call_with_items", call_with_items},
      {"call_and_foresee_repeating", call_and_foresee_repeating},
      {"place_of_call", place_of_call},
      {"allocate_instance", allocate_instance},
      {"set_exception_arguments", set_exception_arguments},
      {"new_container", new_container},
      {"own_field", own_field},
      {"set_own_field", set_own_field},
      {"select", select},
      {"sequence", sequence},
      {"builtin_item", get_builtin_item},
      {"copy_known_entries", copy_known_entries},
      {"check_shape_of_record", check_shape},
      {"weaken", weak_target},
      {"strengthen", strengthen},
      {"as_parameter", as_parameter},
      {"body_of_existing", body_of_existing},
      {"unpack_existing", unpack_existing},
      {"read_override", read_override},
      {"write_override", write_override},
      {"borrow_table", borrow_named_table},
      {"disable_torch_function", disable_torch_function},
      {"is_torch_function_enabled", is_torch_function_enabled},
      {"is_staged", is_staged},
      {"is_concrete", is_concrete},
      {"is_lasting", is_lasting},
      {"is_subclass_instance", is_subclass_instance},
      {"is_choice_or_record", is_choice_or_record},
      {"is_indexable", is_indexable},
      {"keeps_attributes", keeps_attributes},
      {"may_be_new_parameter", may_be_new_parameter},
      {"is_met_again", is_met_again},
      {"has_method", has_method},
      {"builtin", builtin},
      {"assume_unreached", take_as_unreached},
      {"unsupported", unsupported},
  };
  return table;
}

}  // namespace rushlight::frontend
