#include "frontend/intrinsics.h"

#include <algorithm>

#include "frontend/attributes.h"
#include "frontend/borrowing.h"
#include "frontend/calls.h"
#include "frontend/choices.h"
#include "frontend/containers.h"
#include "frontend/emit.h"
#include "frontend/formatting.h"
#include "frontend/functions.h"
#include "frontend/generators.h"
#include "frontend/heap.h"
#include "frontend/items.h"
#include "frontend/library_calls.h"
#include "frontend/lifetimes.h"
#include "frontend/lower.h"
#include "frontend/names.h"
#include "frontend/numpy_arrays.h"
#include "frontend/numpy_numbers.h"
#include "frontend/operators.h"
#include "frontend/parameters.h"
#include "frontend/records.h"
#include "frontend/recursion.h"
#include "frontend/repeating.h"
#include "frontend/staged_attributes.h"
#include "frontend/tensor_subclasses.h"
#include "frontend/type_tests.h"
#include "frontend/types.h"
#include "frontend/walks.h"
#include "frontend/weak_references.h"
#include "frontend/world.h"

namespace rushlight::frontend {
namespace {

Val getattr(Context& cx, const Vals& a) {
  return with_name(cx, a[0], a[1], [&](const Val& name) {
    return a.size() == 2 ? get_attribute(cx, a[0], name)
                         : get_attribute_or(cx, a[0], name, [&] { return a[2]; });
  });
}

Val hasattr(Context& cx, const Vals& a) {
  return with_name(cx, a[0], a[1], [&](const Val& name) { return has_attribute(cx, a[0], name); });
}

template <auto kSetter>
Val setattr(Context& cx, const Vals& a) {
  return with_name(cx, a[0], a[1], [&](const Val& name) {
    kSetter(cx, a[0], name, a.size() == 3 ? a[2] : Val());
    return py::none();
  });
}

Val super(Context& cx, const Vals& a) {
  const Frame& frame = *cx.frame;
  if (a.size() != 2 && frame.code->positional == 0)
    raise_error(cx, PyExc_RuntimeError, "super(): no arguments");
  Super token;
  token.after = a.size() == 2 ? a[0] : load_name(cx, intern("__class__"));
  token.self = a.size() == 2 ? a[1] : load_name(cx, frame.code->parameters[0]);
  if (!PyType_Check(token.after.ptr())) raise_error(cx, PyExc_TypeError, "super() argument 1 must be a type");
  return wrap(std::move(token));
}

Val range(Context& cx, const Vals& given) {
  Vals a = given;
  for (Val& bound : a) {
    if (kinds_of(bound) != Kind::Int) bound = call(cx, known().operators.attr("index"), {{bound}});
  }
  if (Val known_range = call_natively(cx, borrow(&PyRange_Type), {a})) return known_range;
  Range token;
  token.start = a.size() > 1 ? a[0] : py::int_(0);
  token.stop = a[a.size() > 1 ? 1 : 0];
  token.step = a.size() > 2 ? a[2] : py::int_(1);
  branch(cx, compare(cx, ir::Op::Eq, token.step, py::int_(0)),
         [&] { raise_error(cx, PyExc_ValueError, "range() arg 3 must not be zero"); });
  return wrap(std::move(token));
}

/// Gives the result of `step`, or where that jumps to its label the default, which is to raise StopIteration.
Val step_iterator(Context& cx, const std::function<Val(Label&)>& step, const Val& fallback) {
  return if_alive(cx, with_label(cx, [&](Label& found) {
                    with_label(cx, [&](Label& exhausted) { cx.flow.jump(found, step(exhausted)); });
                    if_alive(cx, {});
                    if (fallback) return cx.flow.jump(found, fallback);
                    raise_value(cx, borrow(PyExc_StopIteration)());
                  }));
}

/// `next(item for ... if ...)` is a loop that is left at its first item, and needs no way to go on.
Val first_item(Context& cx, const Generator& generator, Label& exhausted) {
  return if_alive(cx, with_label(cx, [&](Label& found) {
                    run_in_place(cx, generator, [&](const Val& item) { cx.flow.jump(found, item); });
                    if (cx.flow.alive()) cx.flow.jump(exhausted);
                  }));
}

Val next(Context& cx, const Vals& a) {
  const Generator* generator = as<Generator>(a[0]);
  const bool searches =
      generator != nullptr && generator->frame->code->comprehension && can_run_in_place(cx, *generator);
  const auto step = [&](Label& exhausted) {
    return searches ? first_item(cx, *generator, exhausted) : next_item(cx, a[0], exhausted);
  };
  return step_iterator(cx, step, a.size() == 2 ? a[1] : Val());
}

Generator& generator_in(Context& cx, const Val& value) {
  Generator* generator = as<Generator>(value);
  if (generator == nullptr) {
    refuse(cx, "this uses a generator that was made outside the compiled code",
           "Make it inside, or keep its items in a list");
  }
  return *generator;
}

Val send(Context& cx, const Vals& a) {
  const Generator& generator = generator_in(cx, a[0]);
  if (a[1].is_none()) return next(cx, {a[0]});
  const Computation sent = [&] { return a[1]; };
  return step_iterator(cx, [&](Label& finished) { return resume(cx, generator, finished, sent); }, {});
}

/// Raises the exception at the generator's yield, and gives what it yields next, or else the third argument.
/// With a fourth, a StopIteration comes out as it is.
Val throw_at_yield(Context& cx, const Vals& a) {
  Generator& generator = generator_in(cx, a[0]);
  const Scoped stop(generator.stop, a.size() == 4 ? Generator::Stop::PassesOn : generator.stop);
  return step_iterator(cx, [&](Label& finished) { return throw_into(cx, generator, finished, a[1]); }, a[2]);
}

/// `passing_as(cls, generator, restarts=False)`.
Val passing_as(Context& cx, const Vals& a) {
  Generator& generator = generator_in(cx, a[1]);
  generator.builtin_class = a[0];
  generator.stop = Generator::Stop::EndsIt;
  generator.restarts = a.size() == 3 && a[2].ptr() == Py_True;
  return a[1];
}

/// `object.__new__` and its kin. The first argument is the built-in class that makes the object.
Val allocate_instance(Context& cx, const Vals& a) {
  const Val& type = a[1];
  if (as_type(a[0]) == &PyTuple_Type) {
    const Val items = a.size() > 2 ? collect(cx, a[2]) : py::tuple();
    if (as<Staged>(items) == nullptr) return tuple_from(items_of_tuple(items), type);
    return tuple_from(unpack(cx, items, py::len(known().objects.attr("fields_of")(type))), type);
  }
  const Vals arguments = PyExceptionClass_Check(type.ptr()) ? Vals(a.begin() + 1, a.end()) : Vals{type};
  const Val object = call_natively(cx, a[0].attr("__new__"), {arguments});
  if (!object)
    refuse(cx, "an exception is made from a number of arguments that is known only at run time",
           "Pass them one by one");
  // Python must never finalise the evaluator's own object, which is no object of the program.
  if (find_in_type(type, intern("__del__"))) object.inc_ref();
  Val made = allocate(cx, object);
  watch_instance(cx, made);
  return made;
}

Val set_exception_arguments(Context& cx, const Vals& a) {
  // These are not journalled, as they are set only while the exception is being made.
  if (as<Staged>(a[0]) != nullptr) {
    set_field(cx, a[0], intern("args"), a[1]);
    return py::none();
  }
  if (as<Staged>(a[1]) != nullptr)
    refuse(cx, "the number of this exception's arguments is known only at run time", "Pass them one by one");
  Py_SETREF(reinterpret_cast<PyBaseExceptionObject*>(a[0].ptr())->args, Py_NewRef(a[1].ptr()));
  return py::none();
}

/// Makes a container with settings that its constructor takes and nothing changes later.
Val new_container(Context& cx, const Vals& a) {
  const Val container =
      as_type(a[0]) == as_type(known().deque) ? call_natively(cx, a[0], {{py::tuple(), a[1]}}) : a[0]();
  if (!container) {
    return call_builtin(cx, "collections.deque", {{py::tuple(), a[1]}},
                        container_of(cx, Kind::List, {}, {}, known().deque));
  }
  if (a[0].is(known().default_dict)) container.attr("default_factory") = a[1];
  return allocate(cx, container);
}

/// `sorted`, `min` or `max` of values alone. The first argument is the built-in's name.
Val select(Context& cx, const Vals& a) {
  const std::string name = text_of(a[0]);
  const Val items = collect(cx, a[1]);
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

/// `copy_known_entries(target, source)`, for a dict that is read directly. False if it is a run-time one.
Val copy_known_entries(Context& cx, const Vals& a) {
  const auto is_known = [&](const Val& one) { return find_fresh(cx, one) != nullptr; };
  if (!std::ranges::all_of(options_of(a[1]), is_known) ||
      (as_choice(a[1]) == nullptr && !is_record(cx, a[1])))
    return py::bool_(false);
  return with_options(cx, {a}, [&](const Arguments& one) {
    copy_entries(cx, one.positional[0], one.positional[1]);
    return py::bool_(true);
  });
}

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
  // The numbers are those of `inspect.Parameter.kind`.
  py::list parameters;
  for (size_t i = 0; i < code.positional; ++i)
    parameters.append(py::make_tuple(code.parameters[i], i < code.positional_only ? 0 : 1));
  if (code.star) parameters.append(py::make_tuple(code.star, 2));
  for (size_t i = code.positional; i < code.parameters.size(); ++i)
    parameters.append(py::make_tuple(code.parameters[i], 3));
  if (code.double_star) parameters.append(py::make_tuple(code.double_star, 4));
  return known()
      .prelude.attr("constants")
      .attr("signature_from")(parameters, closure.defaults, wrap(Pending()));
}

Val callable(Context& cx, const Vals& a) {
  return dispatch(cx, a[0], [&](const Val& one) -> Val {
    if (token_of(one) == nullptr) return py::bool_(PyCallable_Check(one.ptr()) != 0);
    const Val type = class_of(one);
    return type                         ? py::bool_(as_type(type)->tp_call != nullptr)
           : as<Staged>(one) != nullptr ? has_kind(cx, one, Kind::Function)
                                        : py::bool_(true);
  });
}

Val is_indexable(Context& /*cx*/, const Vals& a) {
  const Val type = class_of(a[0]);
  const bool overridden =
      is_custom(type) && PyFunction_Check(py::getattr(type, "__iter__", py::none()).ptr());
  const bool range = as<Range>(a[0]) != nullptr || PyRange_Check(a[0].ptr());
  const bool staged_data =
      as<Staged>(a[0]) != nullptr && !needs_dispatch(a[0]) && kinds_of(a[0]) != Kind::Object;
  return py::bool_(range ||
                   (!overridden && (staged_data || kinds_of(a[0]).is(Kind::Tuple | Kind::List | Kind::Str))));
}

/// Only of what outlasts the call, since one object that is made here may stand for many.
Val id(Context& cx, const Vals& a) {
  const Staged* staged = as<Staged>(a[0]);
  if (staged != nullptr ? !staged->pin : !is_lasting(cx, a[0]))
    refuse(cx, "id() is known only for a module, a parameter or a global object", "Compare with `is`");
  return checked(PyLong_FromVoidPtr(staged != nullptr ? staged->pin().ptr() : a[0].ptr()));
}

Cell* override_of(Context& cx, const Val& variable) {
  if (!is_lasting(cx, variable))
    refuse(cx, "this context variable is not known when compiling", "Keep it in a global or an attribute");
  Cell*& cell = cx.overrides[variable.ptr()];
  if (cell == nullptr) cell = cx.flow.make_cell({.value = py::tuple(), .birth = 1});
  return cell;
}

/// Whether the evaluator has asked this of the object before, on any path.
Val is_met_again(Context& cx, const Vals& a) {
  if (token_of(a[0]) != nullptr) return py::bool_(true);
  cx.knowledge.keep(a[0]);
  Site& site = cx.knowledge.site(mix(63, a[0].ptr()), {});
  return py::bool_(std::exchange(site.made_in_pass, cx.knowledge.pass()) == cx.knowledge.pass());
}

template <Kind kKind>
Val convert(Context& cx, const Vals& a) {
  return convert_sequence(cx, a.empty() ? py::tuple() : a[0], kKind);
}

struct Intrinsic {
  std::string_view name;
  size_t fewest, most;
  Val (*run)(Context&, const Vals&);
};

const Intrinsic kIntrinsics[] = {
    {"getattr", 2, 3, getattr},
    {"hasattr", 2, 2, hasattr},
    {"setattr", 2, 3, setattr<set_attribute>},
    {"set_plain_attribute", 2, 3, setattr<set_plain_attribute>},
    {"get_plain_attribute", 2, 2,
     [](Context& cx, const Vals& a) {
       return with_name(cx, a[0], a[1], [&](const Val& name) { return get_plain_attribute(cx, a[0], name); });
     }},
    {"super", 0, 2, super},
    {"range", 1, 3, range},
    {"next", 1, 2, next},
    {"send", 2, 2, send},
    {"throw_at_yield", 3, 4, throw_at_yield},
    {"has_started", 1, 1,
     [](Context& cx, const Vals& a) {
       return compare(cx, ir::Op::Ne, position_of(cx, generator_in(cx, a[0])),
                      py::int_(Generator::kNotStarted));
     }},
    {"passing_as", 2, 3, passing_as},
    {"is_generator", 1, 1,
     [](Context&, const Vals& a) -> Val { return py::bool_(as<Generator>(a[0]) != nullptr); }},
    {"stepped", 1, 1,
     [](Context& cx, const Vals& a) {
       for (const Val& option : options_of(a[0])) {
         if (const Generator* generator = as<Generator>(option)) forbid_running_in_place(cx, *generator);
       }
       return a[0];
     }},
    {"is_stepped", 0, 0, [](Context& cx, const Vals&) -> Val { return py::bool_(cx.frame->suspends); }},
    {"allocate_instance", 2, SIZE_MAX, allocate_instance},
    {"set_exception_arguments", 2, 2, set_exception_arguments},
    {"bind", 2, 2, [](Context&, const Vals& a) { return checked(PyMethod_New(a[0].ptr(), a[1].ptr())); }},
    {"new_container", 1, 2, new_container},
    {"read_override", 1, 1,
     [](Context& cx, const Vals& a) { return read_variable(cx, override_of(cx, a[0])); }},
    {"write_override", 2, 2,
     [](Context& cx, const Vals& a) -> Val {
       cx.flow.write(override_of(cx, a[0]), a[1]);
       return py::none();
     }},
    {"copy_known_entries", 2, 2, copy_known_entries},
    {"check_shape_of_record", 2, 2,
     [](Context& cx, const Vals& a) {
       if (find_fresh(cx, a[0]) == nullptr) need_at_run_time(cx, a[0]);
       return check_shape_of_record(cx, a[0], a[1]);
     }},
    {"is_choice_or_record", 1, 1,
     [](Context& cx, const Vals& a) -> Val {
       return py::bool_(as_choice(a[0]) != nullptr || is_record(cx, a[0]));
     }},
    {"borrow_table", 2, 2,
     [](Context& cx, const Vals& a) { return borrow_table(cx, a[0], intern(text_of(a[1]))); }},
    {"is_lasting", 1, 1, [](Context& cx, const Vals& a) -> Val { return py::bool_(is_lasting(cx, a[0])); }},
    {"place_of_call", 0, 0,
     [](Context& cx, const Vals&) -> Val {
       const Val& caller = cx.frame->caller->outermost;
       return py::make_tuple(static_cast<int64_t>(site_key(cx)),
                             caller ? Val(caller.attr("__module__")) : py::none());
     }},
    {"weaken", 1, 1, [](Context&, const Vals& a) { return weaken(a[0]); }},
    {"strengthen", 1, 1, [](Context& cx, const Vals& a) { return strengthen(cx, a[0]); }},
    {"parameters_of", 1, 1, [](Context& cx, const Vals& a) { return ask_closure(cx, a[0], signature_of); }},
    {"yields", 1, 1,
     [](Context& cx, const Vals& a) {
       return ask_closure(cx, a[0],
                          [](const Closure& one) -> Val { return py::bool_(one.code->yield_count > 0); });
     }},
    {"select", 2, 2, select},
    {"function_value", 2, 3,
     [](Context& cx, const Vals& a) { return make_callback(cx, a[0], a[1].cast<size_t>(), a.size() == 3); }},
    {"call_with_items", 2, 2,
     [](Context& cx, const Vals& a) {
       return with_items(cx, items_of_tuple(a[0]), [&] { return call(cx, a[1], {}); });
     }},
    {"call_and_foresee_repeating", 1, 1,
     [](Context& cx, const Vals& a) { return call_and_foresee_repeating(cx, a[0]); }},
    {"id", 1, 1, id},
    {"callable", 1, 1, callable},
    {"is_indexable", 1, 1, is_indexable},
    {"tuple", 0, 1, convert<Kind::Tuple>},
    {"list", 0, 1, convert<Kind::List>},
    {"set", 0, 1, convert<Kind::Set>},
    {"len", 1, 1, [](Context& cx, const Vals& a) { return length_of(cx, a[0]); }},
    {"bool", 0, 1, [](Context& cx, const Vals& a) { return a.empty() ? py::bool_(false) : truth(cx, a[0]); }},
    {"isinstance", 2, 2, [](Context& cx, const Vals& a) { return is_instance(cx, a[0], a[1]); }},
    {"type", 1, 1,
     [](Context& cx, const Vals& a) {
       require_same_answer(cx, a[0], [](const Val&, const Val&) { return true; });
       const Consumer type = [&](const Val& one) { return type_of_value(cx, one); };
       return as_choice(a[0]) != nullptr ? dispatch_choice(cx, a[0], type) : type(a[0]);
     }},
    {"slice", 1, 3,
     [](Context&, const Vals& a) {
       return checked(PyObject_Call(borrow(&PySlice_Type).ptr(), tuple_from(a).ptr(), nullptr));
     }},
    {"str", 0, 1,
     [](Context& cx, const Vals& a) { return a.empty() ? py::str() : to_text(cx, "str", a[0]); }},
    {"repr", 1, 1, [](Context& cx, const Vals& a) { return to_text(cx, "repr", a[0]); }},
    {"format", 1, 2,
     [](Context& cx, const Vals& a) {
       return to_text(cx, "format", a[0], a.size() == 2 ? a[1] : py::str());
     }},
    {"sequence", 1, 1,
     [](Context& cx, const Vals& a) {
       return as<Staged>(a[0]) != nullptr ? builtin_sequence(cx, a[0]) : a[0];
     }},
    {"is_concrete", 1, 1, [](Context& cx, const Vals& a) -> Val { return py::bool_(is_concrete(cx, a[0])); }},
    {"keeps_attributes", 1, 1,
     [](Context&, const Vals& a) -> Val {
       const Closure* closure = as<Closure>(a[0]);
       return py::bool_(closure != nullptr ? closure->attributes && !closure->site->runtime
                                           : token_of(a[0]) == nullptr);
     }},
    {"is_subclass_instance", 1, 1,
     [](Context&, const Vals& a) -> Val { return py::bool_(is_tensor_subclass(class_of(a[0]))); }},
    {"body_of_existing", 1, 1, [](Context& cx, const Vals& a) { return body_of_existing(cx, a[0]); }},
    {"disable_torch_function", 0, 0,
     [](Context& cx, const Vals&) -> Val {
       disable_torch_function(cx);
       return py::none();
     }},
    {"is_torch_function_enabled", 0, 0,
     [](Context& cx, const Vals&) -> Val { return py::bool_(is_torch_function_enabled(cx)); }},
    {"as_parameter", 1, 1, [](Context& cx, const Vals& a) { return as_parameter(cx, a[0]); }},
    {"may_be_new_parameter", 1, 1,
     [](Context& cx, const Vals& a) -> Val {
       const Staged* staged = as<Staged>(a[0]);
       return py::bool_(staged != nullptr && (staged->type.new_parameter != Answer::No ||
                                              parameter_behind(cx, *staged, /*only_new=*/true) != nullptr));
     }},
    {"is_met_again", 1, 1, is_met_again},
    {"own_field", 2, 3,
     [](Context& cx, const Vals& a) {
       return dispatch(cx, a[0], [&](const Val& one) {
         return with_name(cx, one, a[1], [&](const Val& name) {
           return get_field(cx, one, name, [&] {
             if (a.size() == 2) unreachable(cx);
             return a[2];
           });
         });
       });
     }},
    {"set_own_field", 2, 3,
     [](Context& cx, const Vals& a) {
       return with_name(cx, a[0], a[1], [&](const Val& name) {
         set_field(cx, a[0], name, a.size() == 3 ? a[2] : Val());
         return py::none();
       });
     }},
    {"is_staged", 1, 1,
     [](Context&, const Vals& a) -> Val { return py::bool_(as<Staged>(a[0]) != nullptr); }},
    {"globals", 0, 0, [](Context& cx, const Vals&) { return globals_of(cx); }},
    {"has_method", 2, 2,
     [](Context& cx, const Vals& a) -> Val {
       return dispatch(cx, a[0], [&](const Val& one) -> Val {
         return py::bool_(bool(python_method(cx, one, text_of(a[1]))));
       });
     }},
    {"builtin_item", 2, 2, [](Context& cx, const Vals& a) { return get_builtin_item(cx, a[0], a[1]); }},
    {"builtin", 1, SIZE_MAX,
     [](Context& cx, const Vals& a) {
       return call_builtin(cx, text_of(a[0]), Arguments{a}.without_first());
     }},
    {"assume_unreached", 2, 2,
     [](Context& cx, const Vals& a) -> Val { assume_unreached(cx, text_of(a[0]), text_of(a[1])); }},
    {"unsupported", 2, 2,
     [](Context& cx, const Vals& a) -> Val { refuse(cx, text_of(a[0]), text_of(a[1])); }},
};

}  // namespace

void require_no_overrides(Context& cx) {
  for (const auto& [variable, cell] : cx.overrides) {
    // The prelude's own keys are plain objects.
    if (Py_TYPE(variable) == &PyBaseObject_Type) continue;
    if (PyTuple_Check(cell->value.ptr()) && py::len(cell->value) == 0) continue;
    if (!PyContextVar_CheckExact(variable)) {
      refuse(cx, "a WeakSet still has a member that was added here, where the compiled code is left",
             "Take it out first, or add it outside the compiled code");
    }
    refuse(cx, "a context variable is still set where the compiled code is left",
           "Reset it first, or set it outside the compiled code");
  }
}

Val with_name(Context& cx, const Val& object, const Val& name, const Consumer& consume) {
  if (PyUnicode_Check(name.ptr())) return consume(intern(text_of(name)));
  if (!kinds_of(name).may_be(Kind::Str | Kind::Object))
    raise_error(cx, PyExc_TypeError, "attribute name must be string");
  ++cx.dispatches;
  const Val owner = token_of(object) == nullptr ? object : class_of(object);
  py::set words;
  for (const std::string& word : cx.words) words.add(py::bytes(word));
  Vals choices;
  if (owner) {
    const py::tuple split = known().objects.attr("attribute_names")(owner, words);
    choices = items_of_tuple(split[0]);
    cx.world.guards->names_left_out(split[1]);
  }
  const std::function<Val(size_t)> from = [&](size_t i) -> Val {
    if (i == choices.size()) {
      refuse(cx,
             "the name of this attribute is known only at run time, and is none that was seen when compiling",
             "Keep the choices in a dict or a ModuleDict");
    }
    return choose(
        cx, compare(cx, ir::Op::Eq, name, choices[i]), [&] { return consume(intern(text_of(choices[i]))); },
        [&] { return from(i + 1); });
  };
  return from(0);
}

Val call_intrinsic(Context& cx, const std::string& name, const Arguments& arguments) {
  if (name == "instantiate") return instantiate(cx, arguments.positional.at(0), arguments.without_first());
  if (name.starts_with("numpy.")) return call_array_intrinsic(cx, name, arguments.positional);
  const Intrinsic& intrinsic = *std::ranges::find(kIntrinsics, name, &Intrinsic::name);
  const Vals& values = arguments.positional;
  if (std::ranges::any_of(values, [](const Val& value) { return as<Spread>(value) != nullptr; })) {
    refuse(cx, "the number of arguments to " + name + "() is known only at run time", "Pass them one by one");
  }
  if (!arguments.keywords.empty() || values.size() < intrinsic.fewest || values.size() > intrinsic.most) {
    refuse(cx, "this form of " + name + "() cannot be compiled",
           "Check its arguments, and pass them by position");
  }
  return intrinsic.run(cx, values);
}

}  // namespace rushlight::frontend
