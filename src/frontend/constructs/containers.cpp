#include "frontend/constructs/containers.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "frontend/constructs/allocation.h"
#include "frontend/constructs/attributes.h"
#include "frontend/constructs/calls.h"
#include "frontend/constructs/class_attributes.h"
#include "frontend/constructs/consumers.h"
#include "frontend/constructs/edits.h"
#include "frontend/constructs/equality.h"
#include "frontend/constructs/items.h"
#include "frontend/constructs/iteration.h"
#include "frontend/constructs/keywords.h"
#include "frontend/constructs/library_calls.h"
#include "frontend/constructs/operators.h"
#include "frontend/constructs/record_methods.h"
#include "frontend/constructs/staging.h"
#include "frontend/constructs/walks.h"
#include "frontend/control/branches.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/emit.h"
#include "frontend/control/raising.h"
#include "frontend/state/fresh.h"
#include "frontend/state/heap.h"
#include "frontend/state/numpy_numbers.h"
#include "frontend/state/promotion.h"
#include "frontend/state/records.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"
#include "frontend/state/tuple_attributes.h"
#include "frontend/state/types.h"
#include "frontend/values/choices.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

/// As `require_plain_key`, for each item of a run-time iterable.
void require_plain_keys(Context& cx, const Val& keys) {
  if (has_own_key_equality(cx, keys)) for_each(cx, keys, [&](const Val& key) { require_plain_key(cx, key); });
  if_alive(cx, {});
}

/// The places of the arguments, as in `receiver.get(key, default)`.
constexpr size_t kReceiver = 0, kKey = 1, kDefault = 2;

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
  Abstract receiver = as<Staged>(staged[kReceiver])->type.only(Kind::List | Kind::Dict | Kind::Set);
  const Abstract dicts = receiver.only(Kind::Dict);
  Abstract item = items_of(cx, dicts);
  item.include(elements_of(cx, receiver.without(Kind::Dict)));
  switch (method.gives) {
    case Gives::ItemOrDefault:
      if (staged.size() > kDefault) item.include(as<Staged>(staged[kDefault])->type);
      if (staged.size() == kDefault && method.name == "get") item.include({Kind::None});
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
  const bool textual = !kinds_of(values[kReceiver]).may_be(Kind::List | Kind::Dict | Kind::Set);
  values[kReceiver] = stage(cx, values[kReceiver], method.mutates ? Lowering::Escape : Lowering::Shallow);
  const Abstract receiver = as<Staged>(values[kReceiver])->type;
  if (textual) return call_library_method(cx, std::string(method.name), arguments, {});
  for (size_t i = 1; i < values.size(); ++i) {
    if (as<Spread>(values[i]) != nullptr)
      refuse(cx, "the number of arguments to this method is known only at run time", "Call it in a loop");
    if (receiver.kinds.may_be(Kind::Dict | Kind::Set) && i == kKey)
      (method.takes == Takes::Iterables ? require_plain_keys : require_plain_key)(cx, values[i]);
    const bool kept =
        method.takes != Takes::Nothing || (method.gives == Gives::ItemOrDefault && i == kDefault);
    values[i] = stage(cx, values[i],
                      method.takes == Takes::Iterables ? Lowering::Shallow
                      : kept                           ? Lowering::Escape
                                                       : Lowering::Copy);
    if (method.takes == Takes::Iterables)
      add_element(cx, receiver, elements_of(cx, as<Staged>(values[i])->type));
  }
  if (method.takes == Takes::LastAsItem) add_element(cx, receiver, as<Staged>(values.back())->type);
  if (method.takes == Takes::KeyAndValue && values.size() > kKey) {
    add_element(cx, receiver,
                values.size() > kDefault ? as<Staged>(values[kDefault])->type : Abstract{Kind::None},
                as<Staged>(values[kKey])->type);
  }
  return call_library_method(
      cx, std::string(method.name), arguments,
      method.gives == Gives::Other ? std::nullopt : std::optional(result_type(cx, method, values)));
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
  const Val& container = arguments.positional[kReceiver];
  const Val owner = method ? owner_of(method) : class_of(container);
  if (!owner)
    refuse(cx, "this initialises a container of a class that is known only at run time", "Make a new one");
  if (owner.is(known().deque)) {
    const auto [bound, items] = unpacked<2>(call_restated(cx, "containers", "deque_arguments", arguments));
    set_bound(cx, container, bound);
    return call_list_method(cx, container, "extend", items);
  }
  if (owner.is(known().default_dict)) {
    const auto [factory, source, keywords] =
        unpacked<3>(call_restated(cx, "containers", "defaultdict_arguments", arguments));
    set_factory(cx, container, factory);
    return call_restated(cx, "dicts", "fill", {{container, source, keywords}});
  }
  if (derives(owner, borrow(&PyDict_Type))) return call_prelude(cx, "update_dict", arguments);
  return call_restated(cx, "containers",
                       as_type(owner) == &PyList_Type ? "initialize_list" : "initialize_set", arguments);
}

/// Null when `name` is none of the special methods that the evaluator implements itself.
Val call_special_method(Context& cx, const Val& method, const std::string& name, const Arguments& arguments) {
  const Vals& values = arguments.positional;
  const auto [receiver, operand, stored] = arguments.leading<3>();
  const bool mutable_container = kinds_of(receiver).is(Kind::List | Kind::Dict | Kind::Set);
  if (name == "__init__" && mutable_container) return initialize(cx, method, arguments);
  if (name == "__new__" && PyTuple_Check(receiver.ptr())) {
    adopt_attributes_of_tuple(cx, receiver);
    return receiver;
  }
  if (kinds_of(receiver) == Kind::Device && (name == "__enter__" || name == "__exit__"))
    return call(cx, known().device.attr(name.c_str()), arguments);
  if (name == "__compares_in_python__") return py::bool_(compares_in_python(cx, receiver));
  if (name == "__as_numpy_number__") return as_numpy_number(cx, receiver, operand);
  if (name == "__as_python_number__") return as_python_number(cx, receiver);
  if (name == "__len__" && values.size() == 1) return builtin_length(cx, receiver);
  if (name == "__iter__" && values.size() == 1)
    return call_restated(cx, "views", "forwards", {{builtin_walk(cx, receiver)}});
  if (name == "__reversed__" && values.size() == 1 && kinds_of(receiver) != Kind::Tensor) {
    if (const Val record = record_behind(cx, receiver)) need_whole(cx, record);
    return call_restated(cx, "views", "backwards",
                         {{builtin_walk(cx, receiver), py::bool_(kinds_of(receiver) == Kind::List)}});
  }
  if (name == "__getitem__" && values.size() == 2) {
    if (has_missing_hook(cx, receiver)) return call_restated(cx, "dicts", "item_or_missing", arguments);
    return get_builtin_item(cx, receiver, operand);
  }
  if (name == "__contains__" && values.size() == 2) return builtin_contains(cx, receiver, operand);
  if ((name == "__setitem__" && values.size() == 3) || (name == "__delitem__" && values.size() == 2)) {
    set_builtin_item(cx, receiver, operand, stored);
    return py::none();
  }
  if (name == "__copy__" && mutable_container)
    return call_builtin_method(cx, method ? find_in_type(owner_of(method), intern("copy")) : Val(), "copy",
                               arguments);
  if (name == "__repr__" && values.size() == 1 && mutable_container && is_custom(class_of(receiver)))
    return call_restated(cx, "containers", "container_text", arguments);
  return call_operator_method(cx, name, values);
}

/// The methods that make an instance of the receiver's class, or call its overrides. Null for any other.
Val call_on_subclass(Context& cx, const Val& method, const std::string& name, const Arguments& arguments) {
  const Val owner = owner_of(method);
  if (!owner || !is_custom(class_of(arguments.positional[kReceiver]))) return {};
  if (name == "setdefault" && owner.is(known().ordered_dict))
    return call_restated(cx, "dicts", "set_default", arguments);
  if (name != "copy" || !(derives(owner, borrow(&PyDict_Type)) || owner.is(known().deque))) return {};
  return call_restated(cx, "containers", "copy_" + name_of_type(owner), arguments);
}

Edit edit_made_by(const Method& method, const Arguments& arguments) {
  const Vals& values = arguments.positional;
  const bool set = PySet_Check(values[kReceiver].ptr());
  const bool only_adds =
      method.name == "setdefault" || (set && (method.name == "add" || method.name == "update"));
  // The member that a set pops depends on its history, and a list compares items to remove one.
  const bool looks = set ? method.name == "pop" : method.name == "remove";
  const bool reads = set && std::any_of(values.begin() + 1, values.end(), is_container);
  return {.reshapes = !only_adds, .repeatable = !looks && !reads};
}

}  // namespace

Val call_builtin_method(Context& cx, const Val& method, const std::string& name, const Arguments& arguments) {
  if (const Spread* items = as<Spread>(arguments.positional[kReceiver])) {
    // As in `set.union(*sets)`.
    branch(cx, truth(cx, items->value), {},
           [&] { raise_error(cx, PyExc_TypeError, "unbound method " + name + "() needs an argument"); });
    const auto [first, others] = unpacked<2>(unpack(cx, if_alive(cx, items->value), /*count=*/2, /*star=*/1));
    const Kind kind = kind_for(owner_of(method));
    branch(cx, has_kind(cx, first, kind), {}, [&] {
      raise_error(cx, PyExc_TypeError, "descriptor '" + name + "' does not apply to this object");
    });
    return call_builtin_method(
        cx, method, name,
        arguments.without_first().with_first(spread(others)).with_first(if_alive(cx, first)));
  }
  if (as_choice(arguments.positional[kReceiver]) != nullptr) {
    return dispatch_choice(cx, arguments.positional[kReceiver], [&](const Val& one) {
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
  const Val receiver = arguments.positional[kReceiver];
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
  if (searches && kinds.is(Kind::List | Kind::Tuple) && arguments.positional.size() > kKey &&
      has_own_equality(cx, arguments.positional[kKey]) && has_own_equality(cx, receiver)) {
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
  const bool spread = given.has_spread();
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
