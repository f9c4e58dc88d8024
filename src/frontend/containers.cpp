#include "frontend/containers.h"

#include <algorithm>

#include "frontend/attributes.h"
#include "frontend/calls.h"
#include "frontend/choices.h"
#include "frontend/consumers.h"
#include "frontend/edits.h"
#include "frontend/emit.h"
#include "frontend/equality.h"
#include "frontend/heap.h"
#include "frontend/items.h"
#include "frontend/keywords.h"
#include "frontend/library_calls.h"
#include "frontend/lower.h"
#include "frontend/numpy_numbers.h"
#include "frontend/operators.h"
#include "frontend/records.h"
#include "frontend/tuple_attributes.h"
#include "frontend/types.h"
#include "frontend/walks.h"
#include "frontend/world.h"

namespace rushlight::frontend {
namespace {

/// What a method does with its arguments.
enum class Takes : uint8_t { Nothing, LastAsItem, Iterables, KeyAndValue };
/// What it gives, where that comes out of the receiver.
enum class Gives : uint8_t { Other, Item, ItemOrDefault, Same, View, Pair };

struct Method {
  std::string_view name;
  bool mutates = false;
  Takes takes = Takes::Nothing;
  Gives gives = Gives::Other;
};

constexpr Method kMethods[] = {{"append", true, Takes::LastAsItem},
                               {"appendleft", true, Takes::LastAsItem},
                               {"insert", true, Takes::LastAsItem},
                               {"add", true, Takes::LastAsItem},
                               {"extend", true, Takes::Iterables},
                               {"extendleft", true, Takes::Iterables},
                               {"update", true, Takes::Iterables},
                               {"difference_update", true, Takes::Iterables},
                               {"intersection_update", true, Takes::Iterables},
                               {"symmetric_difference_update", true, Takes::Iterables},
                               {"setdefault", true, Takes::KeyAndValue, Gives::Item},
                               {"pop", true, Takes::Nothing, Gives::ItemOrDefault},
                               {"popleft", true, Takes::Nothing, Gives::Item},
                               {"popitem", true, Takes::Nothing, Gives::Pair},
                               {"remove", true},
                               {"discard", true},
                               {"clear", true},
                               {"reverse", true},
                               {"rotate", true},
                               {"move_to_end", true},
                               {"get", false, Takes::Nothing, Gives::ItemOrDefault},
                               {"copy", false, Takes::Nothing, Gives::Same},
                               {"union", false, Takes::Iterables, Gives::Same},
                               {"intersection", false, Takes::Iterables, Gives::Same},
                               {"difference", false, Takes::Iterables, Gives::Same},
                               {"symmetric_difference", false, Takes::Iterables, Gives::Same},
                               {"issubset", false, Takes::Iterables},
                               {"issuperset", false, Takes::Iterables},
                               {"isdisjoint", false, Takes::Iterables},
                               {"join", false, Takes::Iterables},
                               {"keys", false, Takes::Nothing, Gives::View},
                               {"values", false, Takes::Nothing, Gives::View},
                               {"items", false, Takes::Nothing, Gives::View}};

Method method_named(std::string_view name) {
  const auto* found = std::ranges::find(kMethods, name, &Method::name);
  return found == std::end(kMethods) ? Method{name} : *found;
}

Abstract result_type(Context& cx, const Method& method, const Vals& staged) {
  Abstract receiver = as<Staged>(staged[0])->type.only(Kind::List | Kind::Dict | Kind::Set);
  const Abstract dicts = receiver.only(Kind::Dict);
  Abstract item = items_of(cx, dicts);
  item.include(elements_of(cx, receiver.without(Kind::Dict)));
  switch (method.gives) {
    case Gives::ItemOrDefault:
      if (staged.size() > 2) item.include(as<Staged>(staged[2])->type);
      if (staged.size() == 2 && method.name == "get") item.include({Kind::None});
      return item;
    case Gives::Same: {
      // A subclass's copy is of the built-in class.
      const auto custom = [](const Site* site) { return is_custom(site->type); };
      const std::optional<Kind> kind = receiver.kinds.only_kind();
      if (!kind || *kind == Kind::Dict || std::ranges::none_of(receiver.sites, custom)) return receiver;
      return container_of(cx, *kind, item);
    }
    case Gives::Pair:
      return cx.knowledge.tuple_of({elements_of(cx, dicts), items_of(cx, dicts)});
    default:
      return item;
  }
}

Val stage_method(Context& cx, const Method& method, Arguments arguments) {
  Vals& values = arguments.positional;
  const bool textual = !kinds_of(values[0]).may_be(Kind::List | Kind::Dict | Kind::Set);
  values[0] = stage(cx, values[0], method.mutates ? Lowering::Escape : Lowering::Shallow);
  const Abstract receiver = as<Staged>(values[0])->type;
  if (textual) return call_library_method(cx, std::string(method.name), arguments, {});
  for (size_t i = 1; i < values.size(); ++i) {
    if (as<Spread>(values[i]) != nullptr)
      refuse(cx, "the number of arguments to this method is known only at run time", "Call it in a loop");
    if (receiver.kinds.may_be(Kind::Dict | Kind::Set) && i == 1)
      (method.takes == Takes::Iterables ? require_plain_keys : require_plain_key)(cx, values[i]);
    const bool kept = method.takes != Takes::Nothing || (method.gives == Gives::ItemOrDefault && i == 2);
    values[i] = stage(cx, values[i],
                      method.takes == Takes::Iterables ? Lowering::Shallow
                      : kept                           ? Lowering::Escape
                                                       : Lowering::Copy);
    if (method.takes == Takes::Iterables)
      add_element(cx, receiver, elements_of(cx, as<Staged>(values[i])->type));
  }
  if (method.takes == Takes::LastAsItem) add_element(cx, receiver, as<Staged>(values.back())->type);
  if (method.takes == Takes::KeyAndValue && values.size() > 1) {
    add_element(cx, receiver, values.size() > 2 ? as<Staged>(values[2])->type : Abstract{Kind::None},
                as<Staged>(values[1])->type);
  }
  return call_library_method(
      cx, std::string(method.name), arguments,
      method.gives == Gives::Other ? std::nullopt : std::optional(result_type(cx, method, values)));
}

Val call_restated(Context& cx, const char* module, const std::string& name, const Arguments& arguments) {
  return call(cx, known().prelude.attr(module).attr(name.c_str()), arguments);
}

/// The class that defines the method. Null for a run-time receiver that has no class written in Python.
Val owner_of(const Val& method) { return method ? py::getattr(method, "__objclass__", Val()) : Val(); }

/// Sets the factory of a defaultdict, which no merge follows.
void set_factory(Context& cx, const Val& dict, const Val& factory) {
  const Staged* staged = as<Staged>(dict);
  if (staged == nullptr) writable(cx, dict);
  const Val now = get_plain_attribute(cx, dict, intern("default_factory"));
  if (now.is(factory)) return;
  const Closure* closure = as<Closure>(factory);
  if (!now.is_none() ||
      (staged != nullptr && closure != nullptr && !closure->free.empty() && cx.repeating > 0))
    refuse(cx, "the defaultdicts made here have different factories", "Use dict.setdefault");
  if (staged != nullptr) {
    staged->type.sites[0]->shared = factory;
  } else {
    known().default_dict.attr("default_factory").attr("__set__")(dict, factory);
  }
}

/// Empties a deque and sets its bound, which no merge follows.
void set_bound(Context& cx, const Val& deque, const Val& bound) {
  if (as<Staged>(deque) != nullptr) {
    call_library_method(cx, "__init__", {{deque, py::tuple(), bound}}, {});
    return;
  }
  const bool rebinds = !known().deque.attr("maxlen").attr("__get__")(deque).is_none();
  if (rebinds || token_of(bound) != nullptr ||
      !edit_container(cx, known().deque.attr("__init__"), {{deque, py::tuple(), bound}}, {}))
    need_at_run_time(cx, deque);
}

Val initialize(Context& cx, const Val& method, const Arguments& arguments) {
  const Val& container = arguments.positional[0];
  const Val owner = method ? owner_of(method) : class_of(container);
  if (!owner)
    refuse(cx, "this initialises a container of a class that is known only at run time", "Make a new one");
  if (owner.is(known().deque) || owner.is(known().default_dict)) {
    // Each gives the setting, and the arguments that fill the container.
    const bool deque = owner.is(known().deque);
    const Vals parts = items_of_tuple(
        call_restated(cx, "containers", deque ? "deque_arguments" : "defaultdict_arguments", arguments));
    (deque ? set_bound : set_factory)(cx, container, parts[0]);
    if (deque) return call_list_method(cx, container, "extend", parts[1]);
    return call_restated(cx, "dicts", "fill", {{container, parts[1], parts[2]}});
  }
  if (derives(owner, borrow(&PyDict_Type))) return call_prelude(cx, "update_dict", arguments);
  return call_restated(cx, "containers",
                       as_type(owner) == &PyList_Type ? "initialize_list" : "initialize_set", arguments);
}

/// Null when `name` is none of the special methods that the evaluator implements itself.
Val call_special_method(Context& cx, const Val& method, const std::string& name, const Arguments& arguments) {
  const Vals& values = arguments.positional;
  const bool mutable_container = kinds_of(values[0]).is(Kind::List | Kind::Dict | Kind::Set);
  if (name == "__init__" && mutable_container) return initialize(cx, method, arguments);
  if (name == "__new__" && PyTuple_Check(values[0].ptr())) {
    adopt_attributes_of_tuple(cx, values[0]);
    return values[0];
  }
  if (kinds_of(values[0]) == Kind::Device && (name == "__enter__" || name == "__exit__"))
    return call(cx, known().device.attr(name.c_str()), arguments);
  if (name == "__compares_in_python__") return py::bool_(compares_in_python(cx, values[0]));
  if (name == "__as_numpy_number__") return as_numpy_number(cx, values[0], values[1]);
  if (name == "__as_python_number__") return as_python_number(cx, values[0]);
  if (name == "__len__" && values.size() == 1) return builtin_length(cx, values[0]);
  if (name == "__iter__" && values.size() == 1)
    return call_restated(cx, "views", "forwards", {{builtin_walk(cx, values[0])}});
  if (name == "__reversed__" && values.size() == 1 && kinds_of(values[0]) != Kind::Tensor) {
    if (const Val record = record_behind(cx, values[0])) need_whole(cx, record);
    return call_restated(cx, "views", "backwards",
                         {{builtin_walk(cx, values[0]), py::bool_(kinds_of(values[0]) == Kind::List)}});
  }
  if (name == "__getitem__" && values.size() == 2) {
    const Val type = kinds_of(values[0]) == Kind::Dict ? class_of(values[0]) : Val();
    if (type && read_class_attribute(cx, type, intern("__missing__")))
      return call_restated(cx, "dicts", "item_or_missing", arguments);
    return get_builtin_item(cx, values[0], values[1]);
  }
  if (name == "__contains__" && values.size() == 2) return builtin_contains(cx, values[0], values[1]);
  if ((name == "__setitem__" && values.size() == 3) || (name == "__delitem__" && values.size() == 2)) {
    set_builtin_item(cx, values[0], values[1], values.size() == 3 ? values[2] : Val());
    return py::none();
  }
  if (name == "__copy__" && mutable_container)
    return call_builtin_method(cx, method ? find_in_type(owner_of(method), intern("copy")) : Val(), "copy",
                               arguments);
  if (name == "__repr__" && values.size() == 1 && mutable_container && is_custom(class_of(values[0])))
    return call_restated(cx, "containers", "container_text", arguments);
  return call_operator_method(cx, name, values);
}

/// The methods that make an instance of the receiver's class, or call its overrides. Null for any other.
Val call_on_subclass(Context& cx, const Val& method, const std::string& name, const Arguments& arguments) {
  const Val owner = owner_of(method);
  if (!owner || !is_custom(class_of(arguments.positional[0]))) return {};
  if (name == "setdefault" && owner.is(known().ordered_dict))
    return call_restated(cx, "dicts", "set_default", arguments);
  if (name != "copy" || !(derives(owner, borrow(&PyDict_Type)) || owner.is(known().deque))) return {};
  return call_restated(cx, "containers", "copy_" + name_of_type(owner), arguments);
}

Edit edit_made_by(const Method& method, const Arguments& arguments) {
  const Vals& values = arguments.positional;
  const bool set = PySet_Check(values[0].ptr());
  const bool only_adds =
      method.name == "setdefault" || (set && (method.name == "add" || method.name == "update"));
  // The member that a set pops depends on its history, and a list compares items to remove one.
  const bool looks = set ? method.name == "pop" : method.name == "remove";
  const bool reads = set && std::any_of(values.begin() + 1, values.end(), is_container);
  return {.reshapes = !only_adds, .repeatable = !looks && !reads};
}

}  // namespace

Val call_builtin_method(Context& cx, const Val& method, const std::string& name, const Arguments& arguments) {
  if (const Spread* items = as<Spread>(arguments.positional[0])) {
    // As in `set.union(*sets)`.
    branch(cx, truth(cx, items->value), {},
           [&] { raise_error(cx, PyExc_TypeError, "unbound method " + name + "() needs an argument"); });
    const Vals parts = unpack(cx, if_alive(cx, items->value), 2, 1);
    const Kind kind = kind_for(owner_of(method));
    branch(cx, has_kind(cx, parts[0], kind), {}, [&] {
      raise_error(cx, PyExc_TypeError, "descriptor '" + name + "' does not apply to this object");
    });
    return call_builtin_method(
        cx, method, name,
        arguments.without_first().with_first(spread(parts[1])).with_first(if_alive(cx, parts[0])));
  }
  if (as_choice(arguments.positional[0]) != nullptr) {
    return dispatch_choice(cx, arguments.positional[0], [&](const Val& one) {
      const Arguments rest = arguments.without_first();
      return method ? call_builtin_method(cx, method, name, rest.with_first(one))
                    : call_method(cx, one, intern(name), rest);
    });
  }
  if (has_unsure_keywords(arguments) && name != "update" && name != "__init__") {
    return with_sure_keywords(
        cx, arguments, [&](const Arguments& sure) { return call_builtin_method(cx, method, name, sure); });
  }
  if (name.starts_with("__")) {
    if (Val result = call_special_method(cx, method, name, arguments)) return result;
  }
  const Val receiver = arguments.positional[0];
  const ir::Type kinds = kinds_of(receiver);
  if (name == "fromkeys" && kinds == Kind::Dict)
    return call_restated(cx, "dicts", "from_keys_like", arguments);
  if (name == "sort" && kinds.may_be(Kind::List)) return call_prelude(cx, "sort_list", arguments);
  if (name == "update" && kinds == Kind::Dict) return call_prelude(cx, "update_dict", arguments);
  if (name == "update" && kinds.may_be(Kind::Dict)) {
    return choose(
        cx, has_kind(cx, receiver, Kind::Dict), [&] { return call_prelude(cx, "update_dict", arguments); },
        [&] {
          return call_builtin_method(cx, method, name,
                                     arguments.without_first().with_first(settle(cx, receiver)));
        });
  }
  const bool searches = name == "index" || name == "count" || name == "remove";
  if (searches && kinds.is(Kind::List | Kind::Tuple) && arguments.positional.size() > 1 &&
      has_own_equality(cx, arguments.positional[1]) && has_own_equality(cx, receiver)) {
    return call_prelude(cx, (name + "_compared").c_str(), arguments);
  }
  if (kinds == Kind::Dict && !arguments.keywords.empty() &&
      (name == "pop" || name == "setdefault" || name == "move_to_end")) {
    return call_restated(cx, "dicts", name + "_by_keyword", arguments);
  }
  if (Val result = call_on_subclass(cx, method, name, arguments)) return result;
  const Method traits = method_named(name);
  if (traits.gives == Gives::View && kinds == Kind::Dict) {
    if (arguments.positional.size() + arguments.keywords.size() > 1)
      raise_error(cx, PyExc_TypeError, "dict." + name + "() takes no arguments");
    return make_view(cx, receiver, name);
  }
  if (is_record(cx, receiver)) {
    if (Val result = call_record_method(cx, name, arguments)) return result;
  }
  if (traits.takes == Takes::Iterables) {
    if (Val result = consume_in_turn(cx, name, arguments)) return result;
  }
  Arguments given = arguments;
  for (size_t i = 1; traits.takes == Takes::Iterables && i < given.positional.size(); ++i) {
    if (!kinds.is(Kind::Set) || !kinds_of(given.positional[i]).is(Kind::Set))
      given.positional[i] = collect(cx, given.positional[i]);
  }
  // Some methods of str reject a token without saying that they did.
  const auto is_staged = [](const Val& value) { return as<Staged>(value) != nullptr; };
  if (is_staged(receiver) || (kinds == Kind::Str && std::ranges::any_of(given.positional, is_staged)))
    return stage_method(cx, traits, given);
  if (PyDict_Check(receiver.ptr())) {
    if (name == "get") return call_prelude(cx, "dict_get", given);
    if (name == "copy" && find_fresh(cx, receiver) == nullptr) return allocate(cx, readable(cx, receiver));
  }

  // A method that only moves its arguments about can take tokens. Any other looks into them.
  const bool moves =
      traits.takes == Takes::LastAsItem || traits.takes == Takes::KeyAndValue || traits.gives != Gives::Other;
  const bool compares = !traits.mutates || (name == "remove" && kinds == Kind::List);
  if (!moves)
    prepare_to_compare(cx, tuple_from(compares ? given.positional : given.without_first().positional));
  const bool spread =
      std::ranges::any_of(given.positional, [](const Val& one) { return as<Spread>(one) != nullptr; });
  Val result;
  if (traits.mutates && is_container(receiver) && !spread) {
    result = edit_container(cx, method, given, edit_made_by(traits, given));
  } else {
    readable(cx, receiver);
    result = call_natively(cx, method, given);
  }
  return result ? settle(cx, adopt(cx, std::move(result))) : stage_method(cx, traits, given);
}

void append_to(Context& cx, const Val& list, const Val& item) {
  call_builtin_method(cx, borrow(&PyList_Type).attr("append"), "append", {{list, item}});
}

Val convert_sequence(Context& cx, const Val& iterable, Kind kind) {
  // A set is filled from another in one go, which decides its order.
  const bool hashed = kind == Kind::Set && kinds_of(iterable) == Kind::Set && !needs_dispatch(iterable);
  const bool in_turn = kind == Kind::Set && as<Generator>(iterable) != nullptr;
  Val items = hashed ? readable(cx, iterable)
                     : collect(cx, in_turn ? call_restated(cx, "sets", "hashed", {{iterable}}) : iterable);
  if (as<Staged>(items) == nullptr) {
    if (kind == Kind::Tuple) return items;
    if (const Val container = try_natively(cx, [&] { return type_for(kind)(items); }))
      return allocate(cx, container);
  }
  if (kind == Kind::Set) require_plain_keys(cx, items);
  const Val source = stage(cx, items, Lowering::Shallow);
  const Abstract elements = elements_of(cx, as<Staged>(source)->type);
  const Abstract type =
      kind == Kind::Tuple ? cx.knowledge.tuple_of_many(elements) : container_of(cx, kind, elements);
  return emit(cx, ir::Op::Builtin, {as<Staged>(source)->value}, type, ir::kComputes,
              named("name", name_of_type(type_for(kind))));
}

Val make_dict(Context& cx, const Vals& flat) {
  const Val built = try_natively(cx, [&]() -> Val {
    py::dict dict;
    for (size_t i = 0; i < flat.size(); i += 2) dict[flat[i]] = flat[i + 1];
    return dict;
  });
  Val dict = allocate(cx, built ? built : py::dict());
  for (size_t i = 0; !built && i < flat.size(); i += 2) set_builtin_item(cx, dict, flat[i], flat[i + 1]);
  return dict;
}

}  // namespace rushlight::frontend
